"""Real operators' bundles, unpacked from their images."""

from contextlib import suppress

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import PACKAGE
from tests.support.cluster import eventually
from tests.support.operator_commands import add_resource, assert_runs, hops_of, operator
from tests.support.operators import namespace

HAWTIO, ARGO = "hawtio-operator", "argocd-operator"
CLUSTER, TOPOLOGY = "rabbitmq-cluster-operator", "rabbitmq-messaging-topology-operator"


def test_hawtio_crosses_a_channel_and_a_one_way_hop_with_its_resources(real):
    versions = ("0.4.0", "0.5.0", "1.0.0", "1.0.1", "1.1.0", "1.1.1", "1.2.0")
    real.install("v0.31.0").catalog(*(real.published(HAWTIO, each) for each in versions))
    operator(real, "install", HAWTIO, "-n=team", "--channel=alpha", "--version=0.4.0")
    assert_runs(real, HAWTIO, "0.4.0")
    mine = add_resource(real, "hawtios.hawt.io", type="Namespace", replicas=2)
    real.pending_plan(HAWTIO, "team")

    with real.writing_nothing():
        elsewhere = operator(real, "plan", HAWTIO, "--to=1.2.0", expect=1).finding("no-upgrade-path")
        jumped = operator(real, "plan", HAWTIO, "--to=1.1.0", "--channel=stable-v1", expect=1)
        refused = operator(real, "upgrade", HAWTIO, "--to=1.2.0", "--channel=stable-v1", expect=1)
    assert "--channel=" in elsewhere["fix"]
    assert [to for to, _ in hops_of(jumped)] == ["0.5.0", "1.0.0", "1.1.0"]
    assert "jump over hawtio-operator.v1.1.0" in jumped.finding("pinned")["message"]
    assert hops_of(refused) == [("0.5.0", True), ("1.0.0", False), ("1.2.0", True)]
    assert refused.codes("error") == ["one-way"]

    done = operator(real, "upgrade", HAWTIO, "--to=1.2.0", "--channel=stable-v1", "--allow=one-way")
    assert [run["to"] for run in done.json["runs"]] == ["0.5.0", None, "1.0.0", "1.2.0"]
    assert_runs(real, HAWTIO, "1.2.0")
    now = real.get(Ref.of(mine))
    assert uid_of(now) == uid_of(mine)
    assert now["spec"].items() >= mine["spec"].items()

    operator(real, "rollback", HAWTIO)
    assert_runs(real, HAWTIO, "1.0.0")
    assert operator(real, "rollback", HAWTIO, expect=1).codes("error") == ["stored-version-dropped"]
    operator(real, "rollback", HAWTIO, "--skip=crd/hawtios.hawt.io")
    assert_runs(real, HAWTIO, "0.5.0")
    assert real.subscription(HAWTIO, "team")["spec"]["channel"] == "alpha"
    assert uid_of(real.get(Ref.of(mine))) == uid_of(mine)


@pytest.mark.thorough
def test_argocd_needs_a_global_group(real):
    real.install("v0.31.0").catalog(
        *(real.published(ARGO, each) for each in ("0.7.0", "0.8.0")), inline=False
    )
    operator(real, "install", ARGO, "-n=team", "--version=0.7.0", "--watch=own")
    real.pending_plan(ARGO, "team")
    with real.writing_nothing():
        refused = operator(real, "upgrade", ARGO, "--to=0.8.0", "--allow=one-way", expect=1)
    assert refused.codes("error") == ["unsupported-install-mode"]

    operator(real, "uninstall", ARGO)
    operator(real, "install", ARGO, "-n=operators", "--version=0.7.0")
    mine = add_resource(real, "argocds.argoproj.io", namespace="operators", version="v2")
    real.pending_plan(ARGO)
    done = operator(real, "upgrade", ARGO, "--to=0.8.0", "--allow=one-way")
    assert done.finding("new-webhooks")["evidence"] == ["conversion argocds.argoproj.io"]
    assert_runs(real, ARGO, "0.8.0", "operators")
    assert real.get(Ref.of(mine))["spec"] == mine["spec"]
    damaging = operator(real, "rollback", ARGO, "--skip=crd/argocds.argoproj.io", expect=1)
    assert damaging.codes("error") == ["one-way"]


@pytest.mark.thorough
def test_topology_brings_its_dependency_and_both_leave_only_what_is_listed(real):
    offered = [(CLUSTER, "2.10.0"), (TOPOLOGY, "1.14.2"), (TOPOLOGY, "1.15.0")]
    real.install("v0.46.0").catalog(*(real.published(*each) for each in offered), inline=False)
    real.add(namespace("team"))
    eventually(lambda: real.get(kinds.SERVICE_ACCOUNT.ref("default", "team")))
    before = everything(real)
    operator(real, "install", TOPOLOGY, "-n=team", "--version=1.14.2")
    queue = add_resource(
        real, "queues.rabbitmq.com", name="orders", rabbitmqClusterReference={"name": "mine"}
    )

    real.pending_plan(TOPOLOGY, "team")
    first = operator(real, "plan", TOPOLOGY).json["findings"][0]
    assert first["message"] == f"OLM also installs {CLUSTER}.v2.10.0, as a new dependency"
    operator(real, "upgrade", TOPOLOGY, "--to=head")
    assert real.phases()[f"{CLUSTER}.v2.10.0"] == "Succeeded"
    assert operator(real, "uninstall", CLUSTER, expect=1).codes("error") == ["other-operators"]
    operator(real, "rollback", TOPOLOGY)
    assert_runs(real, TOPOLOGY, "1.14.2")
    assert f"{CLUSTER}.v2.10.0" not in real.phases()
    real.pending_plan(TOPOLOGY, "team")
    operator(real, "upgrade", TOPOLOGY, "--to=head")
    real.api.patch(Ref.of(queue), {"spec": {"durable": True}}, dry_run=True)  # by its webhook

    assert operator(real, "uninstall", TOPOLOGY, "--delete-crds", expect=1).codes("error") == ["data-loss"]
    operator(real, "uninstall", TOPOLOGY, "--delete-crds", "--delete-operands")
    kept = [each for each in operator(real, "uninstall", CLUSTER).json["findings"] if each["code"] == "kept"]
    crd = kinds.CRD.ref("rabbitmqclusters.rabbitmq.com")
    assert {Ref.from_document(ref) for each in kept for ref in each.get("affects", ())} == {
        crd,
        kinds.NAMESPACE.ref("team"),
    }
    real.api.delete(crd)  # which takes the roles that give access to its objects
    with suppress(AssertionError):  # the next line says what is left
        eventually(lambda: everything(real) <= before, 90)
    assert everything(real) - before == set()


def everything(cluster):
    served = (
        kind
        for version in {*cluster.api.api_versions()} - {PACKAGE.api_version}
        for kind in cluster.api.served(version, "delete")
        if kind.name not in ("Event", "Namespace", "IPAddress")
    )
    return {Ref.of(obj) for kind in served for obj in cluster.api.items(kind, "team", metadata_only=True)}
