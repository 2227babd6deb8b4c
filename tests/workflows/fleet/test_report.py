import io
from contextlib import redirect_stdout
from functools import partial

import pytest

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.cli.output.console import out
from kubectl_olm.cli.output.fleets import show_fleet
from kubectl_olm.kube.finding import error
from kubectl_olm.workflows.fleet.clusters import matching_contexts
from kubectl_olm.workflows.fleet.report import ClusterState, Endpoint, Identity, Report, one_for_each_cluster
from kubectl_olm.workflows.fleet.upgrade import upgrade_order

NAMES = ["prod-1", "prod-2", "test", "odd[1]"]


def test_patterns():
    assert matching_contexts(NAMES, ["prod-*", "odd[1]", "!prod-2"]) == ["odd[1]", "prod-1"]
    for patterns in (["prod-*", "stage-*"], ["*", "!tset"], ["!test"], []):
        with pytest.raises(OlmError):
            matching_contexts(NAMES, patterns)


ONE, ITS_CLONE = Identity("uid", frozenset({"server-1"})), Identity("uid", frozenset({"server-2"}))


@pytest.mark.parametrize(
    ("endpoint", "identity", "is_the_same"),
    [
        (Endpoint("address", "admin"), None, True),
        (Endpoint("address", "reader"), ONE, True),
        (Endpoint("another address", "admin"), ONE, False),
        (Endpoint("address", "by a gateway"), ITS_CLONE, False),
        (Endpoint("address", "by a gateway"), None, False),
    ],
)
def test_two_contexts_count_once_only_where_that_is_certain(endpoint, identity, is_the_same):
    reports = [
        Report(context="a", state=ClusterState.REFUSED, identity=identity),
        Report(context="b", state=ClusterState.HEALTHY, identity=ONE),
    ]
    counted = one_for_each_cluster(reports, {"a": endpoint, "b": Endpoint("address", "admin")})
    assert [each.context for each in counted] == (["b"] if is_the_same else ["a", "b"])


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
    assert upgrade_order([*reports, planned(context="d", state=ClusterState.REFUSED)], "v0.31.0") == [
        "c",
        "b",
        "a",
    ]
