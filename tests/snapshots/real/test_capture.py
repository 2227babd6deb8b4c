"""Snapshots and rehearsals of a cluster whose OLM and catalog really run."""

import os

import pytest

from tests.support.bundles import series
from tests.support.cluster import OLM_OPERATOR, eventually
from tests.support.environment import SCRIPTS
from tests.support.operator_commands import add_resource


def with_an_operator(real, tag):
    real.install(tag).team("team").catalog(
        *series("pay", "1.0.0", "1.1.0", "1.2.0", webhook=True), inline=False
    )
    real.subscribe("pay", "team", starting="1.0.0", approval="Manual").approve("pay", "team").running(
        "pay", "1.0.0", "team"
    )
    real.pending_plan("pay", "team")
    add_resource(real, "pays.example.com", size=3)


def test_a_snapshot_has_the_graph_and_the_unpacked_bundle(real, tmp_path):
    with_an_operator(real, "v0.31.0")
    commands = [
        "operator plan pay --diff",
        "operator list",
        "packages -n team",
        "readiness --olm-v1",
        "doctor pay",
    ]

    def answers(*more):
        return [real.report(*words.split(), *more, expect=None).json for words in commands]

    def at_rest():
        before = answers()
        real.olm("snapshot", "--to", tmp_path / "s")
        return answers() == before and before

    live = eventually(at_rest, 300)
    assert [(each["to"], each["reversible"]) for each in live[0]["hops"]] == [
        ("1.1.0", True),
        ("1.2.0", None),
    ]
    assert answers("--snapshot", tmp_path / "s") == live


@pytest.mark.thorough
def test_a_rehearsal_runs_the_real_controllers_but_nothing_of_the_copy(real, programs):
    with_an_operator(real, "v0.25.0")
    # It would be the end of olm-operator, if it were ever passed to it.
    crash = [{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--no-such-flag"}]
    real.api.patch(OLM_OPERATOR, crash)
    result = real.report(
        "rehearse", "v0.31.0", XDG_CACHE_HOME=programs.parents[2], PATH=f"{SCRIPTS}:{os.environ['PATH']}"
    )
    assert [result.json[key] for key in ("controllers", "upgraded", "rolledBack")] == ["real", True, True]
    assert "copy-differs" not in result.codes("warning")
    assert "(1 in all)" in result.finding("operators-back")["message"]
