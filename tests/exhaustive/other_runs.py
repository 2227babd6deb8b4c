"""Kills an install, an uninstall, a rollback or a repair, and has an outsider add an object meanwhile."""

from dataclasses import dataclass

from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import PACKAGES_API
from tests.support import judge
from tests.support.interrupting import Writes
from tests.support.operators import Operator, make

OLD, NEW = "v0.25.0", "v0.46.0"
AS_BEFORE = "equal to the starting state"
COMMANDS = {
    "install": ("install", NEW, "--yes"),
    "uninstall": ("uninstall", "--yes"),
    "rollback": ("rollback", "--yes"),
    "repair": ("doctor", "--fix", "--yes"),
}
OUTSIDERS_SECRET = make(kinds.SECRET, "theirs", "operators", data={"key": "eA=="})
_SERVICE = {"version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": True}
_DEAD = [
    Operator("gone").made_by_olm(
        kinds.API_SERVICE,
        f"v1.{group}",
        spec=_SERVICE | {"group": group, "service": {"name": "gone", "namespace": "default"}},
    )
    for group in ("a.example.com", "b.example.com")
]


def starting_state(cluster, command):
    """Prepares the cluster for the command, and returns the state that a rollback must restore."""
    cluster.wipe()
    if command != "install":
        cluster.install(OLD if command == "rollback" else NEW)
    before = judge.state(cluster, OLD, NEW)
    if command == "rollback":
        cluster.olm("upgrade", NEW, "--yes")
    elif command == "repair":
        cluster.add(*_DEAD)
    return before


def writes_of(cluster, command):
    """The writes to kill at. Repeated writes of the run record and the Lease depend on timing."""
    starting_state(cluster, command)
    cluster.olm(*COMMANDS[command], faults=(recorder := Writes()))
    return sorted(name for name in recorder.names if "/kubectl-olm/" not in name or name.endswith("#1"))


@dataclass(frozen=True)
class Kill:
    command: str
    write: str
    recovery: str

    @property
    def group(self):
        return f"{self.command} killed after a write, then `{self.recovery}`"

    def __call__(self, cluster):
        before = starting_state(cluster, self.command)
        if not cluster.kill(COMMANDS[self.command], self.write):
            return "not killed: that write did not recur"
        run = (cluster.report("history").json["runs"] or [{}])[-1]
        added = None
        with ignoring(403, 404):  # its namespace is going, or is not there
            added = cluster.add(OUTSIDERS_SECRET)
        if not run or (self.command == "rollback" and run["state"] == "succeeded"):
            assert "Nothing to resume" in cluster.from_elsewhere("resume", "--yes").out
            return "killed before its run was on record"
        is_over = run["state"] == "rolled-back" or (run["state"], self.recovery) == ("succeeded", "resume")
        result = cluster.from_elsewhere("resume" if is_over else self.recovery, "--yes", expect=None)
        assert not added or cluster.get(Ref.of(OUTSIDERS_SECRET)), "the outsider's object is lost"
        if result.code:
            assert (self.command, self.recovery) == ("uninstall", "resume"), result.text
            assert f"would delete {Ref.of(OUTSIDERS_SECRET)}" in result.out, result.text
            cluster.from_elsewhere("resume", "--yes", "--allow=namespace-not-empty")
        return self._check_outcome(cluster, before) + (
            ", once the outsider's object was named and allowed" * result.code
        )

    def _check_outcome(self, cluster, before):
        is_undone = "rollback" in (self.command, self.recovery)
        assert cluster.states()[-1] == ("rolled-back" if is_undone else "succeeded")
        if self.command == "repair":
            assert [bool(cluster.get(Ref.of(each))) for each in _DEAD] == [is_undone] * len(_DEAD)
            return AS_BEFORE if is_undone else "repaired"
        if self.command == ("install" if is_undone else "uninstall"):
            # A namespace stays for the outsider's object.
            spared = {"Namespace operators"} if cluster.get(Ref.of(OUTSIDERS_SECRET)) else set()
            assert judge.state(cluster, NEW).keys() == spared
            assert cluster.get(PACKAGES_API) is None
            return AS_BEFORE if is_undone else "removed"
        if is_undone:
            judge.assert_restored(cluster, before, OLD, NEW)
            return AS_BEFORE
        judge.assert_fresh(cluster, NEW)
        return "equal to a fresh install"


def kills(cluster):
    return [
        Kill(command, write, recovery)
        for command in COMMANDS
        for write in writes_of(cluster, command)
        for recovery in (("resume",) if command == "rollback" else ("resume", "rollback"))
    ]
