"""An upgrade as the cure of a broken version, on OLM's real controllers."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of, dig
from kubectl_olm.olm.kinds import OPERATOR_GROUP
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support.advice import commands_in
from tests.support.bundles import series
from tests.support.operator_commands import assert_runs, hops_of
from tests.support.operators import LONG_AGO
from tests.support.teams import Team, real_teams, run_stories

CURE = "--allow=csv-not-succeeded"
VERSIONS = ("1.0.0", "1.1.0", "1.2.0")


def broken_at_first(real, name, edit=lambda bundle: bundle):
    """1.0.0 never starts, and OLM has planned 1.1.0."""
    first, second = series(name, *VERSIONS[:2])
    real.team(name).catalog(edit(first), second, name=name, namespace=name)
    real.subscribe(name, name, starting="1.0.0", approval="Manual", source=name, sourceNamespace=name)
    real.approve(name, name)
    team = Team(real, name, name)
    team.eventually(lambda: team.versions().get("1.0.0") and team.waiting_plan())
    return team


def refused_as_broken(team):
    """Returns the command that the refusal suggests, once the pod's failure shows."""

    def cure():
        fix = team.run("plan", expect=1).finding("csv-not-succeeded")["fix"]
        return next((words for words, _ in commands_in(fix) if CURE in words), None)

    return team.eventually(cure)


def installing(real):
    """The cure fails too, and then it works."""
    real.behaviour.unpullable |= {"example/installing:1.0.0", "example/installing:1.1.0"}
    team = broken_at_first(real, "installing")
    yield
    assert "--to=1.1.0" in refused_as_broken(team)
    with real.writing_nothing():
        assert team.run("upgrade", "--to=head", expect=1).codes("error") == ["csv-not-succeeded"]
        assert team.run("pin", CURE, expect=1).codes("error") == ["csv-not-succeeded"]
    failed = team.run("upgrade", "--to=head", CURE, expect=1)
    assert (failed.json["run"]["state"], list(team.versions())) == ("rolled-back", ["1.0.0"])
    assert image_of(team) == "example/installing:1.0.0"

    real.behaviour.unpullable.remove("example/installing:1.1.0")
    team.run("upgrade", "--to=head", CURE)
    assert_runs(real, "installing", "1.1.0", "installing")


def image_of(team):
    (deployment,) = team.api.items(kinds.DEPLOYMENT, team.name)
    return deployment["spec"]["template"]["spec"]["containers"][0]["image"]


def pending(real):
    """Its requirements are not met. For five minutes that counts as under way."""
    needs_more = lambda bundle: bundle.edited(lambda csv, _: csv["spec"].update(minKubeVersion="9.0.0"))  # noqa: E731
    team = broken_at_first(real, "pending", needs_more)
    yield
    team.eventually(lambda: dig(real.get(team.csv("1.0.0")), "status", "reason") == "RequirementsNotMet")
    with real.writing_nothing():
        assert team.run("upgrade", "--to=head", CURE, expect=1).codes("error") == ["csv-not-succeeded"]
    history = real.get(team.csv("1.0.0"))["status"]["conditions"]
    aged = [each | {"lastTransitionTime": LONG_AGO} for each in history]
    real.api.patch(team.csv("1.0.0"), {"status": {"conditions": aged}}, "status")
    team.run("upgrade", "--to=head", CURE)
    assert_runs(real, "pending", "1.1.0", "pending")


def _past_deadline(csv, _):
    """So that OLM calls it Failed after seconds, not minutes."""
    csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["progressDeadlineSeconds"] = 5


def failed(real):
    real.behaviour.unpullable.add("example/failed:1.0.0")
    team = broken_at_first(real, "failed", lambda bundle: bundle.edited(_past_deadline))
    team.eventually(lambda: team.versions() == {"1.0.0": "Failed"})
    yield
    team.run("upgrade", "--to=head", CURE)
    assert_runs(real, "failed", "1.1.0", "failed")
    team.run("rollback")
    assert (list(team.versions()), image_of(team)) == (["1.0.0"], "example/failed:1.0.0")


def stuck_in_a_hop(real, name, phase, **group):
    """OLM has gone from 1.0.0 to 1.1.0, which never starts. Then the catalog gains 1.2.0."""
    first, second, third = series(name, *VERSIONS)
    second = second.edited(_past_deadline) if phase == "Failed" else second
    real.behaviour.unpullable |= {f"example/{name}:1.1.0", f"example/{name}:1.2.0"}
    team = real_teams(real)(name, first, second)
    real.api.patch(team.ref(OPERATOR_GROUP, "group"), {"spec": group})
    real.approve(name, name)
    team.eventually(lambda: team.versions() == {"1.0.0": "Replacing", "1.1.0": phase})
    real.catalog(first, second, third, name=name, namespace=name)
    return team


def cured_at_the_second_try(real, team):
    assert "--to=1.2.0" in refused_as_broken(team)
    planned = team.run("plan", CURE)
    assert (planned.json["from"], hops_of(planned)[0][0]) == ("1.1.0", "1.2.0")
    before = annotations_of(real.get(team.csv("1.0.0")))
    claim = team.own(kinds.VOLUME_CLAIM, "data", team.csv("1.0.0"))

    failed = team.run("upgrade", "--to=head", CURE, expect=1)
    assert (failed.json["run"]["state"], list(team.versions())) == ("rolled-back", ["1.0.0", "1.1.0"])
    assert annotations_of(real.get(team.csv("1.0.0"))) == before
    assert image_of(team) == f"example/{team.name}:1.1.0"

    real.behaviour.unpullable.remove(f"example/{team.name}:1.2.0")
    refused_as_broken(team)
    team.run("upgrade", "--to=head", CURE)
    assert_runs(real, team.name, "1.2.0", team.name)
    assert team.survivors(claim) == [claim]


def stuck(real):
    team = stuck_in_a_hop(real, "stuck", "Installing")
    yield
    cured_at_the_second_try(real, team)


def forward(real):
    """OLM itself plans the hop after a Failed CSV."""
    team = stuck_in_a_hop(real, "forward", "Failed", upgradeStrategy="TechPreviewUnsafeFailForward")
    assert team.waiting_plan()["spec"]["clusterServiceVersionNames"] == ["forward.v1.2.0"]
    yield

    def restarts():
        pods = real.api.items(kinds.POD, "olm", "app=olm-operator")
        return [each["restartCount"] for pod in pods for each in pod["status"]["containerStatuses"]]

    before = restarts()
    cured_at_the_second_try(real, team)
    assert restarts() == before


_GROUPS = {"one": (failed,), "more": (installing, pending, stuck, forward)}
_CASES = [
    pytest.param(group, release, marks=[pytest.mark.thorough] * ((group, release) != ("one", "v0.46.0")))
    for group in _GROUPS
    for release in RELEASES
]


@pytest.mark.parametrize(("group", "release"), _CASES)
def test_stories(real, subtests, group, release):
    run_stories(subtests, _GROUPS[group], real.install(release))
