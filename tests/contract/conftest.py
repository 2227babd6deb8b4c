import pytest


@pytest.fixture
def olm(request):
    """An empty cluster: with the stand-ins in make test, with the real controllers in make test-real."""
    return request.getfixturevalue("real" if request.config.option.real else "cluster")
