"""Upgrades, failures, kills, repairs, resumes, rollbacks and outsiders' edits, in any order."""

import itertools
import os
import sys
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from kubectl_olm.base.codes import LOSSES
from kubectl_olm.engine.history.run import latest_in_effect, unfinished_runs
from kubectl_olm.engine.history.store import load_checkpoint, read_history, runs_in
from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.objects import dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from tests.support.cluster import CATALOG_OPERATOR, OLM_OPERATOR
from tests.support.memory.cluster import MemoryCluster
from tests.support.operators import Operator, make

TAGS = ("v0.20.0", "v0.25.0", "v0.46.0")  # the first lacks a field of catalogs, and the last has policies
ALLOWED = st.sets(st.sampled_from(["unfinished-run", "data-loss", "edited-since", "namespace-not-empty"]))
KILL = st.none() | st.integers(1, 45)
LOSING = st.sampled_from([("uninstall",), ("upgrade", TAGS[0], "--allow=downgrade")])
OUTSIDERS = ("secret", "catalog", "policy")
POLICY = kinds.NETWORK_POLICY.ref("default-allow-all", "operators")


def flags(allowed):
    return [f"--allow={code}" for code in sorted(allowed)]


class Story(RuleBasedStateMachine):
    def __init__(self, samples, seen):
        super().__init__()
        self.cluster, self.seen = MemoryCluster(samples).install(TAGS[1]), seen
        self.owned = {}  # what outsiders have written: by object, the field and its value
        self.risked = set()  # what some plan has named, and was then run
        self.found = {}  # the version that each run found
        self.names = (f"mine-{number}" for number in itertools.count())

    def version(self):
        """None while the controllers differ, or one is missing."""
        deployments = [self.cluster.get(ref) for ref in (OLM_OPERATOR, CATALOG_OPERATOR)]
        tags = {
            each and pod_specs(each)[0]["containers"][0]["image"].rpartition(":")[2] for each in deployments
        }
        return tags.pop() if len(tags) == 1 else None

    def runs(self):
        return runs_in(read_history(self.cluster.api))

    def command(self, words, kill=None):
        before = self.version()
        # Only a loss that the admin has both seen and allowed is no surprise.
        if any(flag in words for flag in flags(LOSSES)):
            plan = self.cluster.report(*words, "--dry-run", expect=None)
            for each in plan.json["findings"] if not plan.code else ():
                if f"--allow={each['code']}" in words:
                    self.risked |= {ref for ref in self.owned if str(ref) in each["message"]}
        if kill:
            self.seen["killed"] += self.cluster.kill((*words, "--yes"), kill)
        else:
            result = self.cluster.report(*words, "--yes", expect=None)
            assert "unexpected" not in result.out, result.text
            self.seen.update(result.codes("error") or [words[0]])
            if words[0] == "upgrade" and not result.code:
                assert self.version() == words[1]
        for run in self.runs():
            self.found.setdefault(run.id, before)

    @rule(tag=st.sampled_from(TAGS), allowed=ALLOWED, kill=KILL)
    def upgrade(self, tag, allowed, kill):
        self.command(("upgrade", tag, "--allow=downgrade", *flags(allowed)), kill)

    @rule(tag=st.sampled_from(TAGS), more=st.sampled_from([(), ("--no-rollback",)]), kill=KILL)
    def failing_upgrade(self, tag, more, kill):
        self.cluster.behaviour.crashing = {tag}
        self.command(("upgrade", tag, "--allow=downgrade", "--timeout=3s", *more), kill)
        self.cluster.behaviour.crashing = set()
        self.cluster.settle()

    @rule(allowed=ALLOWED, kill=KILL)
    def uninstall(self, allowed, kill):
        self.command(("uninstall", *flags(allowed)), kill)

    @rule(verb=st.sampled_from(["resume", "rollback"]), allowed=ALLOWED, kill=KILL)
    def recover(self, verb, allowed, kill):
        self.command((verb, *flags(allowed)), kill)

    @rule(kill=KILL)
    def repair(self, kill):
        unfinished = [run.id for run in unfinished_runs(self.runs()) if run.subject == "olm"]
        self.cluster.add(
            Operator("gone").made_by_olm(kinds.API_SERVICE, f"v1.{next(self.names)}.example.com")
        )
        self.command(("doctor", "--fix", "--allow=unfinished-run"), kill)
        assert [run.id for run in unfinished_runs(self.runs()) if run.subject == "olm"] == unfinished

    @rule(words=LOSING, kill=st.integers(4, 12))
    def outsiders_act_before_a_resume(self, words, kill):
        self.command((*words, "--allow=unfinished-run"), kill)
        for what in OUTSIDERS:
            self.outsider(what)
        self.command(("resume",))

    @rule(what=st.sampled_from(OUTSIDERS))
    def outsider(self, what):
        name = next(self.names)
        obj, path = {
            "secret": (make(kinds.SECRET, name, "operators", data={"a": "eA=="}), ("data", "a")),
            "catalog": (
                make(CATALOG, name, "default", spec={"grpcPodConfig": {"a": 1}}),
                ("spec", "grpcPodConfig"),
            ),
            "policy": (
                make(kinds.NETWORK_POLICY, POLICY.name, "operators", {"a": name}),
                ("metadata", "labels", "a"),
            ),
        }[what]
        if what != "policy" or self.cluster.get(POLICY):
            with ignoring(404):
                if value := dig(self.cluster.add(obj), *path):
                    self.owned[Ref.of(obj)] = path, value
                    self.risked.discard(Ref.of(obj))

    @invariant()
    def nothing_unshown_is_lost(self):
        for ref, (path, value) in list(self.owned.items()):
            if dig(self.cluster.get(ref), *path) != value:
                assert ref in self.risked or self.is_in_a_checkpoint(ref, path, value), (
                    f"{ref} has lost {path}"
                )
                del self.owned[ref]

    def is_in_a_checkpoint(self, ref, path, value):
        """A plan lists the release's own objects that it deletes, and a rollback restores their edits."""
        plans = (load_checkpoint(self.cluster.api, run, OLM_RELEASE).plan for run in self.runs())
        return any(ref in plan.deleted and dig(plan.before.get(ref), *path) == value for plan in plans)

    def teardown(self):
        """The run in effect can be undone."""
        runs = self.runs()
        if sys.exc_info()[0] is None and (run := latest_in_effect(unfinished_runs(runs) or runs)):
            self.cluster.olm("rollback", "--yes", *flags(LOSSES))
            assert next(each.state for each in self.runs() if each.id == run.id) == "rolled-back"
            if run.subject == "olm" and self.found[run.id]:
                assert self.version() == self.found[run.id]
            self.seen["undone"] += 1


@pytest.mark.slow
def test_nothing_unshown_is_lost_and_the_run_in_effect_can_be_undone(samples):
    seen, stories = Counter(), int(os.environ.get("STORIES", "8"))
    run_state_machine_as_test(
        lambda: Story(samples, seen), settings=settings(max_examples=stories, stateful_step_count=10)
    )
    assert all(seen[each] for each in ("upgrade", "killed", "undone"))
