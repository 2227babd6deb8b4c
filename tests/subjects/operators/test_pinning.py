"""`operator pin` in a namespace that is written, not installed. real/ has OLM's side."""

from kubectl_olm.kube.objects import dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import INSTALL_PLAN
from tests.support.operators import Operator, group, make, namespace, rolled_out
from tests.support.proxy import Faults


def test_a_neighbour_that_olm_points_late_at_the_deleted_install_plan_is_freed(memory):
    """OLM writes the Subscriptions of an InstallPlan one after another."""
    pay, cart = Operator("pay", "team"), Operator("cart", "team")
    spec = {"approved": False, "clusterServiceVersionNames": ["pay.v1.1.0", "cart.v1.1.0"]}
    joint = make(INSTALL_PLAN, "joint", "team", spec=spec, status={"phase": "RequiresApproval"})
    memory.install("v0.31.0").add(namespace("team"), group("team"), joint)
    for each in (pay, cart):
        memory.add(*each.installed(), rolled_out(each.deployment()))

    def wait_for_it(operator):
        status = {"currentCSV": f"{operator.name}.v1.1.0", "installPlanRef": {"name": "joint"}}
        memory.api.patch(Ref.of(operator.subscription()), {"status": status}, "status")

    class LateOlm(Faults):
        def after(self, request):
            if request.method == "DELETE" and request.target.endswith("/joint"):
                wait_for_it(cart)

    wait_for_it(pay)
    memory.olm("operator", "pin", "pay", "--yes", faults=LateOlm())
    status = memory.api.get(Ref.of(cart.subscription()))["status"]
    assert (memory.api.get(Ref.of(joint)), dig(status, "installPlanRef")) == (None, None)
    assert status["currentCSV"] == cart.csv_name
