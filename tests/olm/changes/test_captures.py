"""The planner on objects as OLM's real controllers left them."""

import json

import pytest

from kubectl_olm.engine.actions.apply import CONVERT_TO_SSA
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.olm.changes.actions import REMOVE_FINALIZER, ROLL_DEPLOYMENT
from kubectl_olm.olm.changes.planning import plan_olm
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.target.goal import release_goal
from tests.support.snapshots import snapshot_of

pytestmark = pytest.mark.shared_material
CAPTURES = {"v0.25.0": "kubectl-create", "v0.31.0": "kubectl-replace"}


def plan_for(source, captured, target):
    file = source.parent / "olm-captures" / f"{captured}-by-{CAPTURES[captured]}.json"
    base, facts = Source(str(source)).load(captured), known_facts()
    # The captures hold no CRDs.
    objects = {ref: obj for ref, obj in base.objects.items() if kinds.CRD.matches(ref)}
    snapshot = snapshot_of([*objects.values(), *json.loads(file.read_text())["items"]])
    installation = installation_of(snapshot, facts)
    goal = release_goal(snapshot, installation, Source(str(source)).load(target), [base], facts, Options())
    return plan_olm(goal, snapshot, Options())


@pytest.mark.parametrize("tag", CAPTURES)
def test_olms_own_rewrites_are_no_drift(source, tag):
    plan = plan_for(source, tag, tag)
    assert (plan.from_version, plan.findings) == (tag, ())
    assert {step.action for step in plan.steps} == {CONVERT_TO_SSA}
    assert {name for step in plan.steps for name in step.managers} <= set(CAPTURES.values())


def test_an_upgrade_changes_the_csv_and_never_its_deployment(source):
    plan = plan_for(source, "v0.25.0", "v0.31.0")
    rolled = {str(step.ref) for step in plan.steps if step.action is ROLL_DEPLOYMENT}
    assert rolled == {
        "Deployment olm/olm-operator",
        "Deployment olm/catalog-operator",
        "ClusterServiceVersion olm/packageserver",
    }
    assert {finding.code for finding in plan.findings} <= {"crd-narrowed"}


def test_a_downgrade_takes_the_finalizer_off_once_olm_operator_has_rolled(source):
    steps = plan_for(source, "v0.31.0", "v0.25.0").steps
    (removal,) = (step for step in steps if step.action is REMOVE_FINALIZER)
    assert "roll-deployment:Deployment/olm/olm-operator" in removal.needs
