import pytest

pytest.register_assert_rewrite("tests.support", "tests.exhaustive", "tests.doctor.real.stuck")
