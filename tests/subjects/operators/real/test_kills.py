import pytest

from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support import judge
from tests.support.bundles import bundle, catalog_text, series
from tests.support.interrupting import interrupt
from tests.support.operator_commands import add_resource, assert_runs, operator, with_rbac
from tests.support.shared_namespaces import SharedNamespace, needing, skipping

HOP = ("operator", "upgrade", "pay", "--to=1.1.0", "--yes", "--soak=0s")


def before_a_hop(cluster, release):
    bundles = (each.edited(with_rbac) for each in series("pay", "1.0.0", "1.1.0"))
    cluster.install(release).catalog(*bundles).team("team")
    cluster.subscribe("pay", "team", starting="1.0.0", approval="Manual").approve("pay", "team").running(
        "pay", namespace="team"
    )
    return add_resource(cluster, "pays.example.com", size="big")


def strike(cluster, words, number, moment, recovery, mine):
    """Says whether the command made that many writes."""
    if words == HOP:  # the proxy forwards no port, so only the waiting InstallPlan tells of the hop
        cluster.pending_plan("pay", "team")
    struck = interrupt(cluster, words, number, moment)
    cluster.expire_lock()
    if recovery == "resume":
        cluster.from_elsewhere("resume", "--yes")
    else:
        result = operator(cluster, "rollback", "pay", expect=None)
        assert result.codes("error") in ([], ["no-run"]), result.text
    runs = cluster.report("history", "--all").json["runs"]
    assert {run["state"] for run in runs} <= {"succeeded", "rolled-back"}
    has_hopped = any(run["state"] == "succeeded" and run["subject"] != "repair" for run in runs)
    assert_runs(cluster, "pay", "1.1.0" if has_hopped else "1.0.0")
    assert cluster.get(Ref.of(mine)) == mine
    if has_hopped:
        operator(cluster, "rollback", "pay")
    return bool(struck)


_EVERY_WAY = [
    pytest.param(*each, marks=[pytest.mark.thorough] * (each != ("after", "rollback", "v0.25.0")))
    for each in zip(
        ("after", "before", "after", "before"),
        ("rollback", "rollback", "resume", "resume"),
        (*RELEASES, "v0.31.0"),
        strict=True,
    )
]


@pytest.mark.parametrize(("moment", "recovery", "release"), _EVERY_WAY)
def test_a_hop_that_is_killed_at_any_write_ends_with_one_healthy_version(
    real, pytestconfig, moment, recovery, release
):
    mine, number = before_a_hop(real, release), 1
    stride = 3 if pytestconfig.option.short else 1
    while strike(real, HOP, number, moment, recovery, mine):
        number += stride
    assert number - stride >= 6  # the last write that it was killed at


@pytest.mark.thorough
def test_a_rollback_that_is_killed_at_any_write_resumes(real):
    mine, number, struck = before_a_hop(real, "v0.31.0"), 2, True
    while struck:
        real.olm(*HOP)
        struck = strike(real, ("operator", "rollback", "pay", "--yes"), number, "after", "resume", mine)
        number += 1
    assert number > 12


@pytest.mark.thorough
def test_olms_own_rollback_is_there_after_operators_runs(real):
    real.install("v0.25.0").catalog(bundle("pay", channels=("stable", "fast"))).team("team")
    before = judge.state(real, "v0.25.0", "v0.31.0")
    real.olm("upgrade", "v0.31.0", "--yes")
    operator(real, "install", "pay", "-n=team")
    for number in range(50):
        operator(real, "upgrade", "pay", "--to=head", f"--channel={('fast', 'stable')[number % 2]}")
    assert len(real.report("history").json["runs"]) == 1
    assert real.report("history", "--all").json["runs"][-1]["subject"] == "operator/team/pay"

    loud = real.report("rollback", "--yes").finding("about-olm")
    assert loud["fix"].endswith("kubectl olm operator rollback pay -n team")
    judge.assert_restored(real, before, "v0.25.0", "v0.31.0")
    assert_runs(real, "pay", "1.0.0")


def _pinned(cluster):
    """`pay` stops where OLM would jump over, and `ship` stays. It takes a pin for each, and a hold."""
    *first, last = series("pay", "1.0.0", "1.1.0", "1.2.0")
    bundles = [*first, skipping(last, "<1.2.0"), *series("ship", "1.0.0", "1.1.0")]
    team = SharedNamespace(cluster, "team", bundles, ["pay", "ship"], automatic=["pay"])
    return team, ["pay=1.1.0"], {"pay": "1.1.0", "ship": "1.0.0"}


def _joint(cluster):
    """`pay` and `ship` must move together, and `stock` stays."""
    old, new = series("pay", "1.0.0", "1.1.0")
    bundles = [needing(old, "ship", "1.0.0"), needing(new, "ship", "1.1.0")]
    bundles += (*series("ship", "1.0.0", "1.1.0"), *series("stock", "1.0.0", "1.1.0"))
    team = SharedNamespace(cluster, "team", bundles, ["ship", "pay", "stock"], automatic=["ship"])
    return team, ["pay=1.1.0", "ship=1.1.0"], {"pay": "1.1.0", "ship": "1.1.0", "stock": "1.0.0"}


@pytest.mark.thorough
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("scene", [_pinned, _joint])
def test_a_shared_namespace_is_sound_after_a_kill_at_any_write(real, tmp_path, scene, release):
    """`resume` and a rollback take turns, and swap them from one release to the next."""
    team, names, upgraded = scene(real.install(release))
    real.pending_plan("pay", "team")
    (file := tmp_path / "catalog.json").write_text(catalog_text(team.bundles, inline=True))
    words = ("operator", "upgrade", *names, "-n=team", "--yes", "--soak=0s", f"--read-catalog=team={file}")
    before, approvals, number = team.versions(), team.approvals(), 1
    while interrupt(real, words, number):
        real.expire_lock()
        if (number + list(RELEASES).index(release)) % 2:
            real.from_elsewhere("resume", "--yes")
        else:
            assert team.run("rollback", "pay", expect=None).codes("error") in ([], ["no-run"]), number
        assert team.versions() in (before, upgraded), number
        assert (team.pins(), team.approvals()) == ([], approvals), number
        if team.versions() == upgraded:
            team.run("rollback", "pay")
        number += 1
    assert (team.versions(), number > 12) == (upgraded, True)
    team.assert_sound()
