"""The engine, with a subject that has nothing to do with OLM."""

import re
from functools import partial
from typing import ClassVar

import pytest

from kubectl_olm.engine.actions.apply import APPLY, RESTORE_OWNERSHIP
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.store import load_checkpoint, read_history, runs_in
from kubectl_olm.engine.model import Operation, Step, Subject
from kubectl_olm.engine.planning.planner import Goal, plan_toward
from kubectl_olm.engine.planning.undo import undo_goal
from kubectl_olm.engine.proposal import proposal_from, read_for_proposal
from kubectl_olm.engine.recovery import propose_resume, propose_rollback
from kubectl_olm.engine.running.execute import execute
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.engine.settings import Options, RunSettings
from kubectl_olm.kube import kinds
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import OLM
from tests.support.environment import ROOT
from tests.support.memory.api import MemoryApi
from tests.support.operators import crd, make

REQUEST, ANSWER = (kinds.CONFIG_MAP.ref(name, "default") for name in ("request", "answer"))


def answered(step, context):
    return Wait(step.ref, lambda snapshot: None if snapshot.get(step.ref) else Pending("no answer yet"))


class Errand(Subject):
    key = "errand/default"
    addon = OLM
    actions = (APPLY, RESTORE_OWNERSHIP, PRUNE, WAIT)
    conditions: ClassVar = {"answered": answered}

    def propose_undo(self, cluster, checkpoint, options):
        reader = Reader(cluster, checkpoint.plan.namespace, lenient=True)
        goal = undo_goal(cluster, reader, checkpoint.plan, options)
        return reader.answer(lambda snapshot: plan_toward(goal, snapshot, options))

    def final_summary(self, snapshot, run):
        return f"the request is {'there' if snapshot.get(REQUEST) else 'gone'}."


ERRAND = Errand()


def propose(api, objects, steps=()):
    goal = Goal(
        subject=ERRAND, operation=Operation.INSTALL, from_version=None, to_version=None, namespace="default"
    )
    goal.contents, goal.steps = {Ref.of(each): each for each in objects}, list(steps)
    read_for_proposal(reader := Reader(api))
    return reader.answer(
        lambda snapshot: proposal_from(api, plan_toward(goal, snapshot, Options()), {}, snapshot)
    )


def carry_out(api, proposer, **settings):
    return execute(api, proposer(), proposer, RunSettings(**settings), Events())


@pytest.fixture
def asking(memory):
    api, request = MemoryApi(memory.store), make(kinds.CONFIG_MAP, REQUEST.name, "default", data={"a": "1"})
    wait = WAIT.step(ANSWER, "answered", "somebody must answer", Step(APPLY, REQUEST, ""))
    return api, partial(propose, api, [request], [wait])


def test_a_wait_that_runs_out_is_rolled_back(asking):
    outcome = carry_out(*asking, timeout=30)

    assert [each.code for each in outcome.findings] == ["timed-out"]
    assert outcome.verdict == "run 1 (install default) was rolled back; the request is gone."


def test_a_wait_is_stored_and_resumed_like_any_step(memory, asking):
    api, _ = asking
    assert list(carry_out(*asking, timeout=30, roll_back=False).run.steps) == [
        "apply:ConfigMap/default/request"
    ]
    memory.add(make(kinds.CONFIG_MAP, ANSWER.name, "default"))

    def resume():
        history = read_history(api)
        return propose_resume(api, history, runs_in(history)[-1], ERRAND, ())

    assert "this version does not know" in memory.olm("resume", "--yes", expect=1).err
    assert carry_out(api, resume).verdict == "the request is there."
    assert memory.states() == []
    assert [each["subject"] for each in memory.report("history", "--all").json["runs"]] == [ERRAND.key]


def test_a_rollback_waits_for_controllers_when_it_runs_and_not_when_it_is_planned(asking, monkeypatch):
    api, _ = asking
    run = carry_out(*asking, timeout=30, roll_back=False).run
    monkeypatch.setattr(ERRAND, "still_changing", lambda cluster, checkpoint: "busy")

    def rollback():
        return propose_rollback(api, read_history(api), run, ERRAND, Options())

    started = api.clock.monotonic()
    assert rollback().plan.steps
    assert api.clock.monotonic() == started
    assert carry_out(api, rollback).succeeded
    assert 60 <= api.clock.monotonic() - started < 62


def test_an_automatic_rollback_waits_for_controllers_too(asking, monkeypatch):
    answers = [None, "busy", "busy"]
    monkeypatch.setattr(ERRAND, "still_changing", lambda cluster, checkpoint: answers.pop())
    assert carry_out(*asking, timeout=30).run.state == "rolled-back"
    assert answers == []


def test_two_kinds_of_one_name_each_get_their_step(memory):
    api, groups = MemoryApi(memory.store), ("a.example.com", "b.example.com")
    memory.add(*(crd("Thing", each) for each in groups))
    things = [
        make(kinds.Kind(f"{each}/v1", "Thing", "things"), "x", "default", spec={"a": 1}) for each in groups
    ]

    run = carry_out(api, partial(propose, api, things)).run

    assert set(run.steps) == {f"apply:Thing.{each}/default/x" for each in groups}
    assert {step.id for step in load_checkpoint(api, run, ERRAND).plan.steps} == set(run.steps)
    assert all(memory.get(Ref.of(each)) for each in things)


def test_the_lower_layers_name_nothing_of_olm():
    files = [
        path
        for layer in ("engine", "manifests", "kube")
        for path in (ROOT / "kubectl_olm" / layer).rglob("*.py")
    ]
    names = re.compile(
        r"packageserver|operators\.coreos\.com|ClusterServiceVersion|CatalogSource", re.IGNORECASE
    )
    assert len(files) > 50
    assert [str(path) for path in files if names.search(path.read_text())] == []
