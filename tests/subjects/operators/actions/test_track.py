"""The states that a busy OLM passes through too quickly for a test on its real controllers to catch."""

import json

import pytest

from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.properties import PROPERTIES
from kubectl_olm.subjects.operators.actions.track import TRACK, Tracking
from tests.support.bundles import series
from tests.support.operators import Operator
from tests.support.still_namespaces import StillNamespace

ETCD, NEW_NEIGHBOUR = Operator("etcd", "team", "1.1.0"), Operator("vault", "team")
PLAN = INSTALL_PLAN.ref(ETCD.plan_name, "team")


@pytest.fixture
def team(memory, tmp_path):
    return StillNamespace(memory, tmp_path, series("etcd", "1.0.0", "1.1.0"))


def waiting_for_the_plan(operator, **status):
    plan = {"name": PLAN.name, "namespace": "team"}
    return operator.subscription(
        currentCSV=operator.csv_name, installPlanRef=plan, state="UpgradePending", **status
    )


def plan_with_the_neighbour(team):
    """As OLM leaves it before it has written the neighbour's status."""

    def step(operator, **spec):
        own = {"type": "olm.package", "value": {"packageName": operator.name, "version": operator.version}}
        csv = operator.csv(spec=spec)
        csv["metadata"]["annotations"] = {PROPERTIES: json.dumps({"properties": [own]})}
        source = {"sourceName": operator.catalog, "sourceNamespace": "olm"}
        resource = {"kind": CSV.name, "name": operator.csv_name, "manifest": json.dumps(csv), **source}
        return {"resolving": operator.csv_name, "resource": resource}

    steps = [step(ETCD, replaces="etcd.v1.0.0"), step(NEW_NEIGHBOUR)]
    plan = ETCD.install_plan("RequiresApproval", approved=False, plan=steps)
    plan["spec"]["clusterServiceVersionNames"].append(NEW_NEIGHBOUR.csv_name)
    team.put(plan, waiting_for_the_plan(ETCD, installedCSV="etcd.v1.0.0"), NEW_NEIGHBOUR.subscription())


def tracking(team, *expected):
    """It has made its first reset."""
    ref = SUBSCRIPTION.ref("etcd", "team")
    step = TRACK.step(
        ref, "etcd.v1.0.0", "", resolve_again=True, expected=[each.csv_name for each in expected]
    )
    made = Tracking(team.cluster.api, step)
    assert made.look()
    return made


def test_it_waits_until_a_new_neighbour_knows_of_the_install_plan(team):
    both = tracking(team, ETCD, NEW_NEIGHBOUR)
    plan_with_the_neighbour(team)
    assert both.look()
    team.put(waiting_for_the_plan(NEW_NEIGHBOUR))
    assert both.look() is None
    assert team.cluster.get(PLAN)


def test_the_third_wrong_install_plan_is_left_to_the_checks(team):
    alone, answers = tracking(team, ETCD), []
    for _ in range(3):
        plan_with_the_neighbour(team)
        answers.append((alone.look() is None, bool(team.cluster.get(PLAN))))
    assert answers == [(False, False), (False, False), (True, True)]
