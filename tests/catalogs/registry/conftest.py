import pytest

from tests.support.bundles import bundle


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """With an empty cache, no login, and a registries.conf that hides this machine's."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    (tmp_path / ".config/containers").mkdir(parents=True)
    (tmp_path / ".config/containers/registries.conf").touch()
    return tmp_path


@pytest.fixture(scope="session")
def etcd(registry):
    return registry.publish(bundle("etcd"))
