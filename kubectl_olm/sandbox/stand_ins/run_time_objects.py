"""What the real olm-operator makes for packageserver and for OperatorGroups."""

import base64
import copy

from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of, checksum, name_of, namespace_of
from kubectl_olm.kube.workloads import deployment_specs
from kubectl_olm.olm.kinds import PACKAGE, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.sandbox.pki import KeyPair

SPEC_HASH = "olm.deployment-spec-hash"
SERVICE = "packageserver-service"


def _owned(owner: Obj, kind: Kind, name: str, namespace: str = "", **fields: object) -> Obj:
    labels = {
        "olm.owner": name_of(owner),
        "olm.owner.kind": owner["kind"],
        "olm.owner.namespace": namespace_of(owner),
    }
    metadata: Obj = {"name": name, "labels": labels} | ({"namespace": namespace} if namespace else {})
    if namespace == namespace_of(owner):
        identity = {key: owner[key] for key in ("apiVersion", "kind")}
        metadata["ownerReferences"] = [identity | {"name": name_of(owner), "uid": owner["metadata"]["uid"]}]
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def deployment(csv: Obj) -> Obj:
    spec = copy.deepcopy(deployment_specs(csv)[PACKAGESERVER])
    spec["template"]["metadata"].pop("creationTimestamp", None)
    spec["template"]["metadata"]["annotations"] = annotations_of(spec["template"]) | annotations_of(csv)
    made = _owned(csv, kinds.DEPLOYMENT, PACKAGESERVER, namespace_of(csv), spec=spec)
    made["metadata"]["labels"][SPEC_HASH] = checksum(spec)[:16]
    pod = spec["template"]["spec"]
    pod.setdefault("volumes", []).append(
        {"name": "apiservice-cert", "secret": {"secretName": f"{SERVICE}-cert"}}
    )
    for container in pod["containers"]:
        container.setdefault("env", []).append({"name": "OPERATOR_CONDITION_NAME", "value": name_of(csv)})
    return made


def serving_objects(csv: Obj, port: int, serving: KeyPair, authority: KeyPair, version: str) -> list[Obj]:
    """The Service points at loopback, where the real one selects the pods."""
    namespace = namespace_of(csv)
    subjects = [{"kind": "ServiceAccount", "name": "olm-operator-serviceaccount", "namespace": namespace}]
    pems = {
        "tls.crt": serving.certificate_pem,
        "tls.key": serving.key_pem,
        "olmCAKey": authority.certificate_pem,
    }
    data = {key: base64.b64encode(value).decode() for key, value in pems.items()}
    api = {
        "group": PACKAGE.group,
        "version": "v1",
        "groupPriorityMinimum": 2000,
        "versionPriority": 15,
        "insecureSkipTLSVerify": True,
        "service": {"name": SERVICE, "namespace": namespace, "port": port},
    }

    def binding(kind: Kind, name: str, role: str, where: str = "") -> Obj:
        role_ref = {"apiGroup": kind.group, "kind": kind.name.removesuffix("Binding"), "name": role}
        return _owned(csv, kind, f"{SERVICE}-{name}", where, roleRef=role_ref, subjects=subjects)

    reader = binding(
        kinds.ROLE_BINDING, "auth-reader", "extension-apiserver-authentication-reader", "kube-system"
    )
    if not older(version, "v0.28.0"):
        reader["metadata"]["labels"] = {"olm.managed": "true"}
    return [
        _owned(
            csv, kinds.SERVICE, SERVICE, namespace, spec={"type": "ExternalName", "externalName": "localhost"}
        ),
        _owned(csv, kinds.SECRET, f"{SERVICE}-cert", namespace, type="kubernetes.io/tls", data=data),
        reader,
        binding(kinds.CLUSTER_ROLE_BINDING, "system:auth-delegator", "system:auth-delegator"),
        _owned(csv, kinds.API_SERVICE, PACKAGES_API.name, spec=api),
    ]


def group_roles(group: Obj) -> list[Obj]:
    return [
        _owned(group, kinds.CLUSTER_ROLE, f"{name_of(group)}-{level}") for level in ("admin", "edit", "view")
    ]
