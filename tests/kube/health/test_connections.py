"""What `doctor` names when a connection to a pod fails. No sandbox enforces policies: states are written."""

import pytest

from kubectl_olm.doctor.diagnosis import diagnose
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import labels_of
from kubectl_olm.olm.kinds import PACKAGES_API
from kubectl_olm.olm.versions.release import known_facts
from tests.support.operators import Operator, catalog, make, namespace, pod, pod_spec, rolled_out
from tests.support.snapshots import installed, olm_with
from tests.support.stuck_operators import BYSTANDERS, ETCD

PROXY = pod_spec("example/proxy:1", "istio-proxy")["containers"][0]
RESET = {"conditions": [{"type": "Available", "status": "False", "message": "connection reset by peer"}]}
API_DOWN = installed(PACKAGES_API, status=RESET)


def only_finding(*objects):
    running = rolled_out(Operator("vault", "team").deployment())
    (finding,) = diagnose(olm_with([*BYSTANDERS, running, *objects], now=2_000_000_000), known_facts())
    return finding


def policy(place, name="deny", **spec):
    return make(kinds.NETWORK_POLICY, name, place, spec={"podSelector": {}} | spec)


def with_proxy(obj, field="containers", **more):
    return obj | {"spec": obj["spec"] | {field: [*obj["spec"].get(field, ()), PROXY | more]}}


def olm_pods(app):
    return [each for each in olm_with([]).held(kinds.POD, "olm") if labels_of(each).get("app") == app]


@pytest.mark.parametrize(
    ("field", "more", "is_named"),
    [
        ("containers", {}, True),
        ("initContainers", {"restartPolicy": "Always"}, True),
        ("initContainers", {}, False),
    ],
)
def test_a_sidecar_in_packageservers_pods(field, more, is_named):
    finding = only_finding(API_DOWN, *(with_proxy(each, field, **more) for each in olm_pods("packageserver")))
    assert finding.message.count("the sidecar istio-proxy") == is_named
    assert ("sidecar.istio.io/inject" in finding.fix) == is_named


@pytest.mark.parametrize(
    ("spec", "is_named"),
    [
        ({}, True),
        ({"podSelector": {"matchLabels": {"app": "other"}}}, False),
        ({"policyTypes": ["Egress"]}, False),
        ({"ingress": [{}]}, False),
        ({"ingress": [{"ports": [{"port": 5443}]}]}, False),
        ({"ingress": [{"ports": [{"port": 5000, "endPort": 6000}]}]}, False),
        ({"ingress": [{"ports": [{"port": 443}]}]}, True),
        ({"ingress": [{"ports": [{"port": 5443, "protocol": "UDP"}]}]}, True),
        ({"ingress": [{"from": [{"namespaceSelector": {}}]}]}, True),
        ({"ingress": [{"from": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}]}, False),
    ],
)
def test_a_policy_before_packageserver(spec, is_named):
    finding = only_finding(API_DOWN, policy("olm", **spec))
    assert ("NetworkPolicy olm/deny" in finding.message) == is_named
    assert finding.code == ("packages-api-unreachable" if is_named else "packages-api-down")


def test_policies_add_up():
    assert (
        "NetworkPolicy"
        not in only_finding(API_DOWN, policy("olm"), policy("olm", "all", ingress=[{}])).message
    )


def from_namespace(name):
    return [{"from": [{"namespaceSelector": {"matchLabels": {"name": name}}}]}]


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([], None),
        ([policy("team")], "NetworkPolicy team/deny, with no ingress rule"),
        ([policy("team", ingress=[{"from": [{"podSelector": {}}]}])], "NetworkPolicy team/deny"),
        ([policy("team", ingress=from_namespace("other"))], "NetworkPolicy team/deny"),
        ([policy("team", ingress=from_namespace("olm"))], None),
        ([policy("olm", policyTypes=["Egress"])], "NetworkPolicy olm/deny, with no egress rule"),
        (list(map(with_proxy, olm_pods("catalog-operator"))), "pods of Deployment olm/catalog-operator"),
    ],
)
def test_between_catalog_operator_and_a_catalog(objects, named):
    down = [catalog("own", "team", "TRANSIENT_FAILURE"), pod("own-x", "team", {"olm.catalogSource": "own"})]
    down[1]["spec"] |= pod_spec("example/own:1", "registry-server")
    finding = only_finding(namespace("olm", {"name": "olm"}), *down, *objects)
    assert finding.code == "catalog-down"
    assert named in finding.message if named else "In the way" not in finding.message


@pytest.mark.parametrize("obstacle", ["sidecar", "policy", "named port"])
def test_before_a_webhook_that_fails_an_install_plan(obstacle):
    guard = Operator("guard", "team")
    said = 'failed calling webhook "x": Post "https://guard.team.svc:443/validate?timeout=10s": EOF'
    ports = [{"port": 443, "targetPort": 9443}]
    service = make(kinds.SERVICE, "guard", "team", spec={"selector": {"name": "guard"}, "ports": ports})
    server = pod("guard-x", "team", {"name": "guard"})
    server["spec"]["containers"][0]["ports"] = [{"name": "hook", "containerPort": 9443}]
    objects = {
        "sidecar": [with_proxy(server)],
        "policy": [server, policy("team", ingress=[{"ports": [{"port": 443}]}])],
        "named port": [server, policy("team", ingress=[{"ports": [{"port": "hook"}]}])],
    }[obstacle]
    failed = [ETCD.resolved(), ETCD.install_plan("Failed", message=said)]
    message = only_finding(*failed, service, guard.deployment(), *objects).message
    assert ("sidecar istio-proxy" in message) == (obstacle == "sidecar")
    assert ("lets the API server reach port 9443" in message) == (obstacle == "policy")
