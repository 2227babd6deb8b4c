"""A sandbox as a test sees it: the plugin through a real kubectl, direct access, and the audit log."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGES_API
from kubectl_olm.sandbox.kubectl_install import install_with_kubectl, wait_until_olm_is_ready
from kubectl_olm.sandbox.sandbox import running_sandbox
from tests.support.environment import SCRIPTS
from tests.support.proxy import proxied
from tests.support.wipe import wipe

OLM_OPERATOR = kinds.DEPLOYMENT.ref("olm-operator", "olm")
CATALOG_OPERATOR = kinds.DEPLOYMENT.ref("catalog-operator", "olm")
SERVER_CSV = CSV.ref("packageserver", "olm")
SERVER = kinds.DEPLOYMENT.ref("packageserver", "olm")
DEFAULT_CATALOG = CATALOG.ref("operatorhubio-catalog", "olm")
LOCK = kinds.LEASE.ref("lock", "kubectl-olm")
_COVERAGE = "COVERAGE_PROCESS_CONFIG"  # set under `make test`; a process that has it measures itself
_READS = ("get", "list", "watch")


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    def expecting(self, code):
        if "Traceback" in self.err or code not in (None, self.code):
            lines = [
                line
                for line in (self.err + self.out).splitlines()
                if not line.startswith(("  [", "   ", '  "'))
            ]
            messages = [line for line in self.out.splitlines() if '"message": ' in line]
            raise AssertionError("\n".join([f"exit code {self.code}", *messages, *lines[:60]]))
        return self

    def codes(self, *severities):
        return [each["code"] for each in self.json["findings"] if each["severity"] in severities]

    def finding(self, code):
        matching = [each for each in self.json["findings"] if each["code"] == code]
        assert len(matching) == 1, self.json["findings"]
        return matching[0]


def finished(process, expect=0, seconds=360):
    try:
        out, err = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired as problem:
        raise AssertionError(
            f"{problem}. Its last words:\n{(problem.stderr or b'').decode()[-3000:]}"
        ) from None
    finally:
        process.kill()
    return Result(process.returncode, out, err).expecting(expect)


def spawn(words, environment, **settings):
    if environment and _COVERAGE in os.environ:
        environment = environment | {_COVERAGE: os.environ[_COVERAGE]}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(list(map(str, words)), env=environment, text=True, **(streams | settings))


def eventually(condition, seconds=120):
    """Polls until `condition` returns something true, and returns that.

    It rests for as long as a look takes, since one that runs the plugin would take up a whole core.
    """
    deadline, pause, began = time.monotonic() + seconds, 0.05, time.monotonic()
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(max(pause := min(pause * 1.2, 1), min(time.monotonic() - began, 3)))
        began = time.monotonic()
    return found


class Cluster:
    def __init__(self, sandbox, source):
        self.sandbox, self.plane, self.behaviour = sandbox, sandbox.control_plane, sandbox.behaviour
        self.source = source
        self.api = self.plane.api("test")
        self.home = self.new_home()
        self.untouched = None  # what was installed, while no test can have changed it

    def new_home(self):
        return Path(tempfile.mkdtemp(dir=self.plane.folder))

    def environment(self, **more):
        settings = {
            "PATH": f"{SCRIPTS}{os.pathsep}{os.defpath}",
            "HOME": self.home,
            "KUBECONFIG": self.plane.kubeconfig,
            "KUBECTL_OLM_SOURCE": self.source,
            "KUBECTL_OLM_PULL": "false",  # catalogs name images in registries that are not the tests'
        }
        return {name: str(value) for name, value in (settings | more).items() if value is not None}

    def start(self, *words, **variables):
        return spawn([self.plane.programs / "kubectl", "olm", *words], self.environment(**variables))

    def olm(self, *words, expect=0, faults=None, **variables):
        if faults is None:
            return finished(self.start(*words, **variables), expect)
        with proxied(self, faults) as kubeconfig:
            return self.olm(*words, expect=expect, KUBECONFIG=kubeconfig, **variables)

    def kill(self, words, write):
        """Kills the command after the write of that name, and says whether it got that far."""
        from tests.support.interrupting import interrupt

        was_killed = interrupt(self, words, write)
        self.expire_lock()
        return bool(was_killed)

    def report(self, *words, expect=0, **variables):
        return self.olm(*words, "-o", "json", expect=expect, **variables)

    def from_elsewhere(self, *words, expect=0):
        """Runs a command as on another machine: with an empty home folder and no release files."""
        nothing = self.new_home()
        return self.olm(*words, expect=expect, HOME=nothing, KUBECTL_OLM_SOURCE=nothing)

    def kubectl(self, *words, stdin=None):
        result = self.plane.kubectl(*words, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self, tag, method="create", source=None):
        install_with_kubectl(self.sandbox, (source or self.source) / tag, method)
        return self

    def settle(self):
        wait_until_olm_is_ready(self.sandbox)

    def wipe(self):
        self.untouched, self.home = None, self.new_home()
        wipe(self.sandbox, self.api)
        return self

    def get(self, ref):
        return self.api.get(ref)

    def add(self, *objects, manager=None):
        """Creates objects with the status that they are given."""
        api = self.plane.api(manager) if manager else self.api
        for obj in objects:
            made = api.apply({key: value for key, value in obj.items() if key != "status"})
            if "status" in obj:
                made = api.patch(Ref.of(obj), {"status": obj["status"]}, "status")
        return made

    def remove(self, *objects):
        for ref in map(Ref.of, reversed(objects)):
            self.api.delete(ref, gracePeriodSeconds=0)
            if not kinds.NAMESPACE.matches(ref):
                eventually(lambda ref=ref: self.get(ref) is None)

    def break_packages_api(self, status):
        self.behaviour.packages_api_status = status
        eventually(lambda: "FailedDiscoveryCheck" in str(self.get(PACKAGES_API)))

    def expire_lock(self):
        """Expires a killed run's Lease, so that the test need not wait for it."""
        if self.get(LOCK):
            self.api.patch(LOCK, {"spec": {"renewTime": "2000-01-01T00:00:00.000000Z"}})

    def states(self):
        return [run["state"] for run in self.report("history").json["runs"]]

    @contextmanager
    def audited(self):
        """Yields a list that gets the API server's record of the requests made meanwhile."""
        events = []
        with self.plane.audit_log.open() as log:
            log.seek(0, os.SEEK_END)
            yield events
            time.sleep(0.1)  # an event is logged just after its reply
            events += (json.loads(line) for line in log if line.endswith("\n"))

    @contextmanager
    def writing_nothing(self):
        with self.audited() as events:
            yield
        assert events, "the audit log saw no request at all"
        assert [each["requestURI"] for each in writes(events)] == []


def writes(events):
    return [each for each in events if each["verb"] not in _READS and "dryRun=All" not in each["requestURI"]]


@contextmanager
def running_cluster(programs, source):
    with running_sandbox(programs) as sandbox:
        cluster = Cluster(sandbox, source)
        try:
            yield cluster
        finally:
            cluster.api.client.close()
