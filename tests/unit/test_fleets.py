import io
from contextlib import redirect_stdout
from functools import partial

import pytest

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.cli.output.console import out
from kubectl_olm.cli.output.fleets import show_fleet
from kubectl_olm.fleet.contexts import matching
from kubectl_olm.fleet.report import ClusterState, Report, one_for_each_cluster
from kubectl_olm.fleet.waves import in_turn
from kubectl_olm.kube.finding import error

NAMES = ["prod-1", "prod-2", "test", "odd[1]"]


def test_patterns():
    assert matching(NAMES, ["prod-*", "odd[1]", "!prod-2"]) == ["odd[1]", "prod-1"]
    for patterns in (["prod-*", "stage-*"], ["*", "!tset"], ["!test"], []):
        with pytest.raises(OlmError):
            matching(NAMES, patterns)


def test_a_cluster_counts_once_by_the_context_that_works():
    reports = [
        Report(context="a-expired", state=ClusterState.UNREACHABLE),
        Report(context="b-admin", state=ClusterState.HEALTHY, identity="1"),
        Report(context="c-by-vpn", state=ClusterState.HEALTHY, identity="1"),
        Report(context="d-other", state=ClusterState.UNREACHABLE),
    ]
    places = {"a-expired": "x", "b-admin": "x", "c-by-vpn": "y", "d-other": "z"}
    assert [each.context for each in one_for_each_cluster(reports, places)] == ["b-admin", "d-other"]


def test_two_hundred_clusters_fit_a_screen():
    def report(number):
        crash = error(
            Code.CRASH_LOOP,
            f"Pod olm/olm-operator-{number:05} crashes ({number} restarts)",
            None,
            "kubectl logs",
        )
        silence = error(Code.UNREACHABLE, f"cannot reach https://{number}.example: refused")
        state, findings = {
            0: (ClusterState.UNHEALTHY, (crash,)),
            1: (ClusterState.UNREACHABLE, (silence,)),
        }.get(number % 10, (ClusterState.HEALTHY, ()))
        return Report(
            context=f"shop-{number}", state=state, version=f"v0.{28 + number % 3}.0", findings=findings
        )

    with redirect_stdout(screen := io.StringIO()):
        show_fleet(out, list(map(report, range(200))), in_full=False)
    lines = screen.getvalue().splitlines()
    assert (len(lines), max(map(len, lines)) <= 100, "kubectl" in screen.getvalue()) == (15, True, False)


def test_a_half_done_cluster_goes_first_and_one_that_would_prove_nothing_last():
    planned = partial(Report, state=ClusterState.PLANNED, version="v0.28.0")
    reports = [planned(context="a", version="v0.31.0"), planned(context="b"), planned(context="c", run="1")]
    assert in_turn([*reports, planned(context="d", state=ClusterState.REFUSED)], "v0.31.0") == ["c", "b", "a"]
