"""Small OLM-shaped releases, for when the real ones are not available. Their images do not exist.

They keep what makes upgrades hard: a CRD too big for client-side apply, the change of strategy,
a CatalogSource field that older CRDs lack, Pod Security labels, and objects that come later.
"""

from pathlib import Path

import yaml

from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.kinds import (
    CATALOG,
    CSV,
    INSTALL_PLAN,
    OLM_CONFIG,
    OPERATOR,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    PACKAGE,
    PACKAGESERVER,
    SUBSCRIPTION,
)
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.olm.versions.tags import older

TAGS = ("v0.18.3", "v0.20.0", "v0.25.0", "v0.28.0", "v0.31.0", "v0.46.0")
_ACCOUNT = "olm-operator-serviceaccount"
_ENFORCE = "pod-security.kubernetes.io/enforce"
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_DEFINED = (
    CATALOG,
    CSV,
    INSTALL_PLAN,
    OLM_CONFIG,
    OPERATOR_GROUP,
    SUBSCRIPTION,
    OPERATOR_CONDITION,
    OPERATOR,
)


def write_samples(folder: Path) -> None:
    for tag in TAGS:
        (folder / tag).mkdir(parents=True, exist_ok=True)
        for name, objects in sample_files(tag).items():
            (folder / tag / name).write_text(yaml.dump_all(objects, Dumper=yaml.CSafeDumper))


def sample_files(tag: str) -> dict[str, list[Obj]]:
    defined = (kind for kind in _DEFINED if tag in known_facts().inventory[kinds.CRD.ref(kind.resource)])
    return {"crds.yaml": [_crd(kind, tag) for kind in defined], "olm.yaml": _objects(tag)}


def _object(
    kind: Kind, name: str, namespace: str = "olm", labels: Obj | None = None, **fields: object
) -> Obj:
    ref = kind.ref(name, namespace)
    return (ref.bare_object(labels=labels) if labels else ref.bare_object()) | fields


def _crd(kind: Kind, tag: str) -> Obj:
    spec: Obj = dict(_ANYTHING)
    if kind == CSV:
        spec["description"] = f"Padding of sample {tag}. " * (100 if older(tag, "v0.21.0") else 11_000)
    if kind == CATALOG:
        texts = ("sourceType", "image", "displayName", "publisher")
        fields: Obj = {name: {"type": "string"} for name in texts}
        fields |= {"priority": {"type": "integer"}, "updateStrategy": dict(_ANYTHING)}
        newer = {} if older(tag, "v0.21.0") else {"grpcPodConfig": dict(_ANYTHING)}
        spec = {"type": "object", "properties": fields | newer}
    schema = {"type": "object", "properties": {"spec": spec, "status": dict(_ANYTHING)}}
    version = {
        "name": kind.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
    definition = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [version],
    }
    return _object(kinds.CRD, kind.resource, spec=definition)


def _deployment_spec(name: str, tag: str, program: str, *flags: str) -> Obj:
    container: Obj = {
        "name": name,
        "image": f"registry.example/sample/olm:{tag}",
        "command": [program],
        "args": list(flags),
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"memory": "80Mi"}},
    }
    pod: Obj = {"serviceAccountName": _ACCOUNT, "containers": [container]}
    if not older(tag, "v0.22.0"):
        pod["securityContext"] = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    recreates = name != PACKAGESERVER and not older(tag, "v0.27.0")
    return {
        "replicas": 2 if name == PACKAGESERVER else 1,
        "strategy": {"type": "Recreate" if recreates else "RollingUpdate"},
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }


def _csv(tag: str) -> Obj:
    name = PACKAGESERVER
    server = _deployment_spec(name, tag, "/bin/package-server", "--global-namespace", "olm")
    api = {"group": PACKAGE.group, "version": "v1", "kind": PACKAGE.name, "deploymentName": name}
    spec = {
        "version": tag,
        "installModes": [{"type": "OwnNamespace", "supported": True}],
        "install": {"strategy": "deployment", "spec": {"deployments": [{"name": name, "spec": server}]}},
        "apiservicedefinitions": {"owned": [api]},
    }
    return _object(CSV, name, labels={"olm.version": tag}, spec=spec)


def _objects(tag: str) -> list[Obj]:
    secured = not older(tag, "v0.22.0")
    role = "system:controller:operator-lifecycle-manager"
    util_image = ("--util-image", f"registry.example/sample/olm:{tag}")
    catalog: Obj = {"sourceType": "grpc", "image": "registry.example/sample/catalog:latest"}
    if secured:
        catalog["grpcPodConfig"] = {"securityContextConfig": "restricted"}
    objects = [
        _object(kinds.NAMESPACE, "olm", labels={_ENFORCE: "restricted"} if secured else None),
        _object(kinds.NAMESPACE, "operators", labels={_ENFORCE: "baseline"} if secured else None),
        _object(kinds.SERVICE_ACCOUNT, _ACCOUNT),
        _object(kinds.CLUSTER_ROLE, role, rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
        _object(
            kinds.CLUSTER_ROLE_BINDING,
            "olm-operator-binding-olm",
            roleRef={"apiGroup": kinds.CLUSTER_ROLE.group, "kind": "ClusterRole", "name": role},
            subjects=[{"kind": "ServiceAccount", "name": _ACCOUNT, "namespace": "olm"}],
        ),
    ]
    for name, program, flags in (
        ("olm-operator", "/bin/olm", ()),
        ("catalog-operator", "/bin/catalog", util_image),
    ):
        spec = _deployment_spec(name, tag, program, "--namespace", "olm", *flags)
        objects.append(_object(kinds.DEPLOYMENT, name, labels={"app": name}, spec=spec))
    objects += [
        _object(OPERATOR_GROUP, "global-operators", "operators"),
        _object(OPERATOR_GROUP, "olm-operators", spec={"targetNamespaces": ["olm"]}),
        _csv(tag),
        _object(CATALOG, "operatorhubio-catalog", spec=catalog),
    ]
    if not older(tag, "v0.20.0"):
        objects.append(_object(OLM_CONFIG, "cluster"))
    if not older(tag, "v0.32.0"):
        deny = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
        allow = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "ingress": [{}], "egress": [{}]}
        objects.append(_object(kinds.NETWORK_POLICY, "default-deny-all-traffic", spec=deny))
        objects.append(_object(kinds.NETWORK_POLICY, "olm-operator", spec=allow))
        objects.append(_object(kinds.NETWORK_POLICY, "default-allow-all", "operators", spec=allow))
    return objects
