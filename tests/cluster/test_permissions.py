"""The roles that docs/permissions.md offers are enough for what it says."""

import re

import yaml

from tests.support import judge
from tests.support.access import grant
from tests.support.environment import ROOT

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
