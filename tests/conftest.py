"""One sandbox per worker. A test gets it empty, or shares an install with other tests that only read."""

import gc
import os
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kubectl_olm.sandbox.binaries import binaries
from kubectl_olm.sandbox.processes import ISOLATED, is_isolated, why_no_isolation
from kubectl_olm.sandbox.real.programs import olm_programs
from kubectl_olm.sandbox.samples import write_samples
from tests.support.environment import find_releases, isolate

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

gc.set_threshold(200_000)  # as the plugin does: collecting among modules and schemas only costs time
_STARTING_ENVIRONMENT = dict(os.environ)
# On a busy machine, the longest tests on the real controllers take 15 minutes.
_LONG_TIMEOUT = 30 * 60


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="run OLM's real controllers; needs --numprocesses")
    parser.addoption("--short", action="store_true", help="run only the sample that fits the time of CI")


def _starts_api_server(item):
    """A fixture that a test picks by a parameter is not among its `fixturenames`."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {*item.fixturenames, *(each for each in parameters if isinstance(each, str))}
    return bool(names & {"programs", "cluster", "small", "api-server"})


def _sample(items):
    """Nothing marked thorough. On the simulated controllers, an API server is used sparingly:

    for every third case of a test, and not for one that also runs in memory. Contract tests keep all.
    """
    cases = Counter()
    for item in (each for each in items if not each.get_closest_marker("thorough")):
        is_sampled = _starts_api_server(item) and item.path.parent.name != "contract"
        cases[test := (item.path, item.originalname)] += is_sampled
        if not is_sampled or (cases[test] % 3 == 1 and "either" not in item.fixturenames):
            yield item


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        """The contract tests that take `olm` run on both the real controllers and the stand-ins."""
        return ("olm" in item.fixturenames and item.path.parent.name == "contract") or (
            "real" in item.fixturenames
        ) == config.option.real

    items[:] = filter(belongs, _sample(items) if config.option.short else items)
    for item in items:
        if _starts_api_server(item):
            item.add_marker("control_plane")
        if "real" in item.fixturenames or item.path.parent.name in ("builds", "gitops"):
            item.add_marker(pytest.mark.timeout(_LONG_TIMEOUT))
    # The longest must not start last.
    items.sort(key=lambda item: not any(word in item.nodeid for word in ("stuck_operators", "test_paths")))


def pytest_configure(config):
    scratch = tempfile.TemporaryDirectory(prefix="kubectl-olm-tests-")
    config.add_cleanup(scratch.cleanup)
    config.scratch = Path(scratch.name)
    config.releases = find_releases(config.scratch)


def pytest_xdist_setupnodes(config, specs):
    """Each worker gets namespaces of its own. There is no network in them, so the programs come first."""
    if config.option.real and not why_no_isolation():
        binaries(notify=print)
        olm_programs(print)
        for spec in specs:
            spec.python = shlex.join([*ISOLATED, sys.executable])


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.line(config.releases.note)


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_releases") and not item.config.releases.are_real:
        pytest.skip("needs OLM's real releases")
    if item.get_closest_marker("shared_material") and not item.config.releases.are_shared:
        pytest.skip("needs the whole collection of releases, and the captures")


@pytest.fixture(scope="session", autouse=True)
def _isolated(request):
    isolate(request.config.scratch)


@pytest.fixture(scope="session")
def source(request):
    return request.config.releases.folder


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    return folder


def _installed(install):
    """Installing programs is the one thing that uses the developer's own cache and proxy."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _STARTING_ENVIRONMENT.items():
            patch.setenv(name, value)
        return install()


@pytest.fixture(scope="session")
def programs():
    return _installed(binaries)


@pytest.fixture
def real(request, source):
    """A new, empty cluster, on which OLM's real controllers run once a test has installed them."""
    from tests.support.real_cluster import running_real_cluster

    lack = None if is_isolated() else why_no_isolation() or "the real controllers run under make test-real"
    if lack := lack or (not request.config.releases.are_real and "needs OLM's real releases"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(lack)
    with running_real_cluster(_installed(binaries), _installed(olm_programs), source) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _cluster(programs, source):
    from tests.support.cluster import running_cluster

    with running_cluster(programs, source) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster, source):
    _cluster.source = source
    return _cluster.wipe()


def _registry():
    from tests.support.registries import require_programs, running_registry

    require_programs()
    with running_registry() as registry:
        yield registry


@pytest.fixture(scope="session")
def registry():
    yield from _registry()


@pytest.fixture
def own_registry(real):
    """In the network of the real controllers, which has no loopback before they start."""
    yield from _registry()


@pytest.fixture
def small(cluster, samples):
    """An empty cluster on the sample releases, for tests that do not turn on what the real ones hold."""
    cluster.source = samples
    return cluster


@pytest.fixture
def memory(samples):
    from tests.support.memory.cluster import MemoryCluster

    return MemoryCluster(samples)


@pytest.fixture(params=["memory", "api-server"])
def either(request):
    """An empty cluster on the sample releases: the test runs in memory, and again on a real API server."""
    return request.getfixturevalue("memory" if request.param == "memory" else "small")


@pytest.fixture
def reading(_cluster, source):
    """A healthy v0.25.0 that the test must leave as it is."""
    if _cluster.untouched != "reading":
        _cluster.source = source
        _cluster.wipe().install("v0.25.0").untouched = "reading"
    return _cluster
