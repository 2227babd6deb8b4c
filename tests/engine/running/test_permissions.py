"""The roles of docs/permissions.md are enough, and with fewer rights nothing unseen is called absent."""

import re

import pytest
import yaml

from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from tests.support import judge
from tests.support.access import grant, rule
from tests.support.cluster import eventually
from tests.support.environment import ROOT
from tests.support.operators import Operator

READ, CHANGE = (
    yaml.safe_load(text)["rules"]
    for text in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/permissions.md").read_text(), re.DOTALL)
)


def test_the_documented_roles_are_enough(cluster):
    before = judge.state(cluster.install("v0.20.0", "apply"), "v0.20.0", "v0.46.0")
    limited = {"KUBECONFIG": grant(cluster, *READ)}
    for command in ("status", "doctor", "packages"):
        assert cluster.report(command, **limited).json["findings"] == []
    plan = cluster.report("plan", "v0.46.0", **limited)
    assert plan.json["steps"] == cluster.report("plan", "v0.46.0").json["steps"]
    assert set(plan.codes("warning")) == {"permission-denied"}

    grant(cluster, *READ, *CHANGE)
    cluster.olm("upgrade", "v0.46.0", "--yes", **limited)
    cluster.olm("rollback", "--yes", **limited)
    judge.assert_restored(cluster, before, "v0.20.0", "v0.46.0")


@pytest.mark.thorough
def test_no_missing_permission_makes_a_healthy_olm_look_broken(small, subtests):
    small.install("v0.31.0").add(*Operator("etcd").installed())
    eventually(lambda: small.report("status").json["operators"]["unhealthy"] == [])
    own = (CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION)
    resources = {*READ[-1]["resources"], *(kind.plural for kind in own)}
    for hidden in sorted(resources):
        kubeconfig = grant(small, rule(["get", "list"], resources - {hidden}))
        with subtests.test(hidden):
            report = small.report("doctor", expect=None, KUBECONFIG=kubeconfig)
            assert set(report.codes("error", "warning", "info")) <= {"cannot-read"}


@pytest.mark.parametrize(("namespace", "installed"), [("operators", None), ("olm", True)])
def test_a_user_of_one_namespace_is_not_told_that_olm_is_missing(small, namespace, installed):
    kubeconfig = grant(small.install("v0.31.0"), rule(["get", "list"]), namespace=namespace)
    report = small.report("status", "-n", namespace, expect=1, KUBECONFIG=kubeconfig)
    assert report.json["installed"] is installed
    assert set(report.codes("error", "warning")) == {"cannot-read"}
