"""What a namespace knows of its operators, which OLM plans and approves together."""

import json

from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.properties import PROPERTIES
from kubectl_olm.olm.relations import required_by, with_dependencies
from tests.support.operators import Operator, group, make
from tests.support.snapshots import snapshot_of


def waiting(name, plan="joint", **spec):
    old, new = Operator(name, "team"), Operator(name, "team", "1.1.0")
    status = {"installedCSV": old.csv_name, "currentCSV": new.csv_name, "installPlanRef": {"name": plan}}
    return [old.subscription(spec=spec, **status), old.csv()]


def unapproved(name, *csvs):
    spec = {"approved": False, "clusterServiceVersionNames": list(csvs)}
    return make(INSTALL_PLAN, name, "team", spec=spec, status={"phase": "RequiresApproval"})


def names(operators):
    return [each.ref.name for each in operators]


def test_a_namespace_knows_its_pending_plan_and_who_is_in_it():
    csvs = ("pay.v1.1.0", "ship.v1.1.0", "new-dependency.v1.0.0")
    team = snapshot_of(
        [
            *waiting("pay", installPlanApproval="Manual"),
            *waiting("ship"),
            *Operator("tax", "team").installed(),
            *Operator("pay", "elsewhere").installed(),
            *(unapproved("joint", *csvs), unapproved("spare", *csvs), group("team")),
        ]
    ).in_namespace("team")
    (plan,) = team.pending_plans
    assert (name_of(plan), names(team.operators_in(plan))) == ("joint", ["pay", "ship"])
    assert (names(team.operators), names(team.manual_operators)) == (["pay", "ship", "tax"], ["pay"])
    assert (name_of(team.group), team.is_settled) == ("group", False)


def test_two_operator_groups_are_none_that_olm_can_use():
    assert snapshot_of([group("team"), group("team", "second")]).in_namespace("team").group is None


def test_an_operator_has_the_csv_that_is_being_replaced_too():
    old, new = Operator("pay", "team"), Operator("pay", "team", "1.1.0")
    subscription = new.resolved(installedCSV=new.csv_name)
    snapshot = snapshot_of(
        [subscription, old.csv("Replacing"), new.csv("Pending", {"replaces": old.csv_name})]
    )
    operator = snapshot.operator_of(Ref.of(old.csv()))
    assert (operator.version, name_of(operator.incoming_csv)) == ("1.0.0", new.csv_name)
    assert snapshot.unsubscribed_csvs() == []


def test_dependencies_are_followed_by_package_and_by_crd_and_round_a_circle():
    def installed(name, package=None, **crds):
        operator = Operator(name, "team")
        needs = [{"type": "olm.package.required", "value": {"packageName": package}}] * bool(package)
        csv = operator.csv(spec={"customresourcedefinitions": crds})
        csv["metadata"]["annotations"] = {PROPERTIES: json.dumps({"properties": needs})}
        return [operator.installed()[0], csv]

    things = [{"name": "things.example.com"}]
    snapshot = snapshot_of(
        [
            *installed("pay", "ship"),
            *installed("ship", required=things),
            *installed("tax", "pay", owned=things),
            *installed("other", "tax"),
        ]
    )
    operators = snapshot.in_namespace("team").operators_by_name
    assert names(with_dependencies(operators["pay"])) == ["pay", "ship", "tax"]
    assert required_by(operators["tax"]) == [CSV.ref(f"{each}.v1.0.0", "team") for each in ("other", "ship")]
