import pytest

from scripts.check_lock import mismatches

PYPROJECT = """
[project]
name = "plugin"
dependencies = ["PyYAML>=6"]
optional-dependencies = { dev = ["plugin[other]"] }
"""


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        (["pyyaml==6.1"], []),
        ([], ["PyYAML>=6 is not pinned"]),
        (["pyyaml==5.0 ; sys_platform == 'darwin'", "pyyaml==6.1"], ["PyYAML>=6 is pinned at 5.0"]),
        (["pyyaml==6.1", "rich==15.0"], ["rich is pinned, but no longer required"]),
    ],
)
def test_a_lock_file_must_pin_exactly_what_is_required(pins, expected):
    lock = "".join(f"{pin}  # via plugin (pyproject.toml)\n" for pin in pins) + "idna==3.0  # via other\n"
    assert list(mismatches(PYPROJECT, lock)) == expected
