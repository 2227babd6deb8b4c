"""The record of runs: nothing overwrites it, evicts what matters, or hides a run."""

import itertools
import json
import math

from kubectl_olm.engine.history.lock import DURATION
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from tests.support.cluster import LOCK, OLM_OPERATOR
from tests.support.interrupting import Writes
from tests.support.operators import Operator
from tests.support.proxy import Faults

OLD, NEW = "v0.25.0", "v0.28.0"
UPGRADE = ("upgrade", NEW, "--yes")
RECORD = kinds.CONFIG_MAP.ref("run-1", "kubectl-olm")
ROLLING = "deployments/olm-operator #2"


class Answering(Faults):
    """Answers some requests in the server's place."""

    def __init__(self, status, method, path, skipping=0, times=math.inf):
        self._status, self._request, self._turns = status, (method, path), (skipping, skipping + times)
        self._seen = itertools.count()

    def before(self, request):
        if request.method == self._request[0] and request.path.endswith(self._request[1]):
            return self._status if self._turns[0] <= next(self._seen) < self._turns[1] else None
        return None


def kept(cluster):
    stored = (cluster.api.items(kind, RECORD.namespace) for kind in (kinds.CONFIG_MAP, kinds.SECRET))
    return {name_of(each): each["data"] for each in itertools.chain(*stored) if "run-" in name_of(each)}


def test_a_record_that_cannot_be_read_or_seen_is_never_overwritten(either):
    either.install(OLD).olm(*UPGRADE)
    before, words = kept(either), ("upgrade", "v0.31.0", "--yes")

    unread = either.report(*words, faults=Answering(403, "GET", "kubectl-olm/configmaps"), expect=1)
    either.api.patch(RECORD, {"metadata": {"labels": None}})
    unseen = either.report(*words, expect=1)

    assert (unread.codes("error"), unseen.codes("error")) == (["permission-denied"], ["no-checkpoint"])
    assert kept(either) == before


def test_attempts_that_changed_nothing_do_not_evict_the_run_in_effect(memory, monkeypatch):
    monkeypatch.setattr("kubectl_olm.engine.history.store.KEPT_RUNS", 2)
    memory.install(OLD).olm(*UPGRADE)
    for _ in range(3):
        memory.olm("upgrade", "v0.31.0", "--yes", faults=Answering(403, "POST", "olm/pods"), expect=1)

    assert memory.states() == ["succeeded", "rolled-back"]
    assert f"OLM is at {OLD} again" in memory.olm("rollback", "--yes").out


def test_a_repair_hides_no_unfinished_run(either):
    assert either.install(OLD).kill(UPGRADE, ROLLING)
    spec = {"group": "gone.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"name": "gone", "namespace": "default"}, "insecureSkipTLSVerify": True}
    dead = Ref.of(
        either.add(Operator("gone").made_by_olm(kinds.API_SERVICE, "v1.gone.example.com", spec=spec))
    )

    either.olm("doctor", "--fix", "--yes", "--allow=unfinished-run", expect=None)

    assert either.get(dead) is None
    assert either.report("status", expect=None).json["unfinishedRun"]["id"] == "1"
    assert "unfinished-run" in either.report("upgrade", "v0.31.0", "--yes", expect=1).codes("error")
    assert either.report("rollback", "--dry-run").json["to"] == OLD
    either.olm("resume", "--yes")
    runs = either.report("history").json["runs"]
    assert [(each["subject"], each["state"]) for each in runs] == [
        ("olm", "succeeded"),
        ("repair", "succeeded"),
    ]
    # Releases that know one subject list by this label.
    assert list(map(name_of, either.api.items(kinds.CONFIG_MAP, RECORD.namespace, "kubectl-olm/run"))) == [
        "run-1"
    ]


def test_a_record_that_another_run_has_taken_over_is_left_alone(either):
    taken = {}

    class TakingOver(Faults):
        def before(self, request):
            if request.method == "PATCH" and request.path.endswith("/run-1") and not taken:
                stored = json.loads(either.get(RECORD)["data"]["run.json"]) | {"holder": "another"}
                taken.update(either.api.patch(RECORD, {"data": {"run.json": json.dumps(stored)}})["data"])

    result = either.install(OLD).report(*UPGRADE, faults=TakingOver(), expect=1)

    assert "not-recorded" in result.codes("error")
    assert either.get(RECORD)["data"] == taken


def test_nothing_is_written_once_the_lock_is_lost(memory):
    class Usurper(Writes):
        def at(self, name, moment):
            if name.endswith(ROLLING) and moment == "after":
                memory.api.patch(LOCK, {"spec": {"holderIdentity": "another"}})
                self.until_then = list(self.names)
                memory.store.clock._now += DURATION

    result = memory.install(OLD).report(*UPGRADE, faults=(usurper := Usurper()), expect=1)

    assert result.codes("error") == ["lock-lost"]
    assert [name for name in usurper.names[len(usurper.until_then) :] if "/leases/" not in name] == []


def test_a_fault_of_our_own_is_handled_as_any_failure(either):
    nonsense = Answering(200, "PATCH", "clusterserviceversions/packageserver", skipping=1, times=1)

    result = either.install(OLD).report(*UPGRADE, faults=nonsense, expect=1)

    assert "unexpected KeyError" in result.finding("step-failed")["message"]
    assert either.states() == ["rolled-back"]
    assert either.report("status").json["version"] == OLD


def test_a_timeout_of_zero_is_no_limit(memory):
    class Slow(Faults):
        def before(self, request):
            if request.path.endswith("olm/pods") and memory.behaviour.crashing:
                memory.store.clock.wait(5)
                if memory.store.clock.monotonic() > 600:
                    memory.behaviour.crashing.clear()
                    memory.settle()

    memory.install(OLD).behaviour.crashing.add(OLD)
    memory.api.patch(OLM_OPERATOR, {"spec": {"minReadySeconds": 1}})

    memory.olm("upgrade", OLD, "--yes", "--reset", "--no-rollback", faults=Slow(), expect=1)
    memory.olm("resume", "--yes", "--timeout=0", faults=Slow())

    assert memory.store.clock.monotonic() > 600


def test_each_attempt_stays_on_record(either):
    def only_run():
        (run,) = either.report("history").json["runs"]
        return run

    either.install(OLD).olm(*UPGRADE)
    upgraded = only_run()
    either.olm("rollback", "--yes", faults=Answering(403, "PATCH", "deployments/olm-operator"), expect=1)
    assert either.kill(("rollback", "--yes"), "configmaps/run-1 #1")
    hint = either.report("status", expect=None).finding("unfinished-run")["fix"]
    either.olm("resume", "--yes")

    run = only_run()
    assert "'kubectl olm resume' finishes the rollback" in hint
    assert "undoes" not in hint
    assert (run["state"], run["ended"], run["error"]) == ("rolled-back", upgraded["ended"], None)
    assert [(each["what"], each["state"], bool(each["ended"])) for each in run["attempts"]] == [
        ("run", "succeeded", True),
        ("rollback", "failed", True),
        ("rollback", "interrupted", False),
        ("rollback", "rolled-back", True),
    ]
    assert "injected" in run["attempts"][1]["error"]
    assert {each["user"] for each in run["attempts"]} == {run["user"]}
    assert "interrupted" in either.olm("history", "1").out
