"""Moves a release to the namespace where the cluster has its OLM."""

import copy
from collections.abc import Container
from dataclasses import replace

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, containers, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.versions.release import Release


def possible_refs(ref: Ref, original: str, namespace: str) -> list[Ref]:
    """What `ref` may be called once OLM is moved from the namespace `original` to `namespace`.

    The Helm chart names its ClusterRoleBinding after the namespace; kustomize leaves the name alone.
    """
    if kinds.NAMESPACE.matches(ref) and ref.name == original:
        return [replace(ref, name=namespace)]
    if kinds.CLUSTER_ROLE_BINDING.matches(ref) and ref.name.endswith(f"-{original}"):
        return list(dict.fromkeys([replace(ref, name=ref.name.removesuffix(original) + namespace), ref]))
    return [replace(ref, namespace=namespace) if ref.namespace == original else ref]


def relocated(release: Release, namespace: str, live: Container[Ref]) -> Release:
    """The release as it would be installed in `namespace`, under the names that `live` already uses."""
    original = release.namespace
    if original == namespace:
        return release
    objects = {}
    for ref, obj in release.objects.items():
        choices = possible_refs(ref, original, namespace)
        moved = next((choice for choice in choices if choice in live), choices[0])
        objects[moved] = obj if kinds.CRD.matches(ref) else _moved(obj, moved, original, namespace)
    return replace(release, objects=objects)


def _moved(obj: Obj, ref: Ref, original: str, namespace: str) -> Obj:
    obj = copy.deepcopy(obj)
    obj["metadata"] |= {"name": ref.name} | ({"namespace": ref.namespace} if ref.namespace else {})
    for subject in list_at(obj, "subjects"):
        if subject.get("namespace") == original:
            subject["namespace"] = namespace
    lists = [list_at(obj, "spec", "targetNamespaces")]
    for container in (each for pod in pod_specs(obj) for each in containers(pod)):
        lists += [list_at(container, "command"), list_at(container, "args")]
    for values in lists:
        values[:] = [namespace if value == original else value for value in values]
    return obj
