import pytest

from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.planning.planner import Goal, plan_toward
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.ref import Ref
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from kubectl_olm.subjects.olm_release.target.old_kubernetes import fit_to_server
from tests.support.operators import crd
from tests.support.snapshots import snapshot_of

PLAIN = crd("Thing", "example.com", {"x": {"type": "string"}})
RULED = crd("Thing", "example.com", {"x": {"type": "string", "x-kubernetes-validations": [{"rule": "true"}]}})


@pytest.mark.parametrize(
    ("kubernetes", "live", "wanted", "written", "noted"),
    [
        pytest.param((1, 24), None, RULED, [PLAIN], True, id="an install leaves them out"),
        pytest.param((1, 24), PLAIN, RULED, [], True, id="and has then converged"),
        pytest.param((1, 24), RULED, RULED, [], False, id="the feature gate is on"),
        pytest.param((1, 24), PLAIN, PLAIN, [], False, id="the release has none"),
        pytest.param((1, 25), PLAIN, RULED, [RULED], False, id="a newer server gets them"),
        pytest.param(None, PLAIN, RULED, [RULED], False, id="so does an unknown one"),
    ],
)
def test_cel_rules_are_planned_only_where_they_can_be_stored(kubernetes, live, wanted, written, noted):
    ref = Ref.of(wanted)
    snapshot = snapshot_of([live] if live else [], kubernetes=kubernetes)
    goal = Goal(
        subject=OLM_RELEASE,
        operation=Operation.UPGRADE,
        from_version=None,
        to_version=None,
        namespace="olm",
        contents={ref: wanted},
    )
    fit_to_server(goal, snapshot)
    plan = plan_toward(goal, snapshot, Options())
    assert [step.content for step in plan.steps] == written
    assert ("crd-rules-dropped" in [each.code for each in plan.findings]) == noted
