"""OLM as people deploy it."""

import copy
import json

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.olm.controllers import own_image
from kubectl_olm.olm.kinds import OLM_GROUP, OPENSHIFT_NAMESPACE
from tests.support import judge
from tests.support.cluster import CATALOG_OPERATOR, OLM_OPERATOR, eventually
from tests.support.custom_releases import container_of, edited, in_namespace
from tests.support.operators import Operator, catalog, group, make, namespace


@pytest.mark.real_releases
def test_minikubes_newer_image_in_older_manifests_is_healthy(cluster, tmp_path):
    images = [
        str(own_image(judge.manifests(cluster.source / tag)[OLM_OPERATOR])) for tag in ("v0.17.0", "v0.18.3")
    ]

    def as_addon(objects):
        objects.update({ref: json.loads(json.dumps(obj).replace(*images)) for ref, obj in objects.items()})

    cluster.install("v0.17.0", source=edited(cluster.source, "v0.17.0", tmp_path, as_addon))
    for command in ("status", "doctor"):
        assert [(each["code"], each["severity"]) for each in cluster.report(command).json["findings"]] == [
            ("version-label", "info")
        ]
    assert "OLM:      v0.18.3 in namespace olm" in cluster.olm("status").out
    cluster.olm("upgrade", "v0.25.0", "--yes")
    judge.assert_fresh(cluster, "v0.25.0", after="v0.17.0")


def test_microshift_has_no_packageserver_and_another_global_namespace(small):
    objects = copy.deepcopy(judge.manifests(small.source / "v0.25.0"))
    in_namespace(objects, OPENSHIFT_NAMESPACE)
    container_of(objects[CATALOG_OPERATOR])["args"] = ["--namespace", "openshift-marketplace"]
    small.kubectl("create", "-f", small.source / "v0.25.0/crds.yaml")
    small.add(*(obj for ref, obj in objects.items() if ref.group != OLM_GROUP and not kinds.CRD.matches(ref)))
    eventually(lambda: small.report("status", expect=None).json["healthy"])
    etcd = Operator("etcd", "team", catalog="shop")
    subscription, *rest = etcd.installed()
    subscription["spec"]["sourceNamespace"] = "openshift-marketplace"
    small.add(*map(namespace, ("openshift-marketplace", "team")), group("team"))
    small.add(catalog("shop", "openshift-marketplace"), subscription, *rest)
    eventually(lambda: small.report("status").json["operators"]["unhealthy"] == [])
    with small.writing_nothing():
        assert small.report("doctor").json == {"findings": []}
        assert small.report("upgrade", "v0.31.0", "--yes", expect=1).codes("error") == ["openshift"]

    # OpenShift proper has this Deployment, and must have packageserver.
    small.add(
        make(kinds.DEPLOYMENT, "package-server-manager", OPENSHIFT_NAMESPACE, spec=etcd.deployment_spec())
    )
    for command in ("status", "doctor"):
        eventually(lambda command=command: small.report(command, expect=None).codes("error"))
        assert "packageserver" in str(small.report(command, expect=1).json["findings"])


@pytest.mark.parametrize("mark", ["manager", "label"])
def test_pulumi_is_an_owner(small, mark):
    labels = {"app.kubernetes.io/managed-by": "pulumi"} if mark == "label" else {"team": "platform"}
    manager = "pulumi-kubernetes-4f2a9c1e" if mark == "manager" else "somebody"
    change = json.dumps({"metadata": {"labels": labels}})
    small.install("v0.28.0").kubectl(
        "patch", "-n", "olm", "deployment/olm-operator", "-p", change, f"--field-manager={manager}"
    )
    assert small.report("status").json["managedBy"] == "Pulumi"
    assert (
        "have Pulumi deploy" in small.report("plan", "v0.31.0", expect=1).finding("managed-elsewhere")["fix"]
    )
