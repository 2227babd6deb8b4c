"""The planner on objects as OLM's real controllers left them."""

import json

import pytest

from kubectl_olm.diagnosis.installation import installation_of
from kubectl_olm.model import kinds
from kubectl_olm.model.plan import Action, Options
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.planning.planner import plan_toward
from kubectl_olm.planning.release_goal import release_goal
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.releases.source import Source

pytestmark = pytest.mark.shared_material
CAPTURES = {"v0.25.0": "kubectl-create", "v0.31.0": "kubectl-replace"}


def plan_for(source, captured, target):
    file = source.parent / "olm-captures" / f"{captured}-by-{CAPTURES[captured]}.json"
    base, facts = Source(str(source)).load(captured), known_facts()
    # The captures hold no CRDs.
    objects = {ref: obj for ref, obj in base.objects.items() if kinds.CRD.matches(ref)}
    snapshot = Snapshot(objects | {Ref.of(obj): obj for obj in json.loads(file.read_text())["items"]}, "olm")
    installation = installation_of(snapshot, facts)
    goal = release_goal(snapshot, installation, Source(str(source)).load(target), [base], facts, Options())
    return plan_toward(goal, snapshot, Options())


@pytest.mark.parametrize("tag", CAPTURES)
def test_olms_own_rewrites_are_no_drift(source, tag):
    plan = plan_for(source, tag, tag)
    assert (plan.source, plan.findings) == (tag, ())
    assert {step.action for step in plan.steps} == {Action.CONVERT_TO_SSA}
    assert {name for step in plan.steps for name in step.managers} <= set(CAPTURES.values())


def test_an_upgrade_changes_the_csv_and_never_its_deployment(source):
    plan = plan_for(source, "v0.25.0", "v0.31.0")
    rolled = {str(step.ref) for step in plan.steps if step.action is Action.ROLL_DEPLOYMENT}
    assert rolled == {
        "Deployment olm/olm-operator",
        "Deployment olm/catalog-operator",
        "ClusterServiceVersion olm/packageserver",
    }
    assert {finding.code for finding in plan.findings} <= {"crd-narrowed"}


def test_a_downgrade_takes_the_finalizer_off_once_olm_operator_has_rolled(source):
    steps = plan_for(source, "v0.31.0", "v0.25.0").steps
    (removal,) = (step for step in steps if step.action is Action.REMOVE_FINALIZER)
    assert "roll-deployment:Deployment/olm/olm-operator" in removal.needs
