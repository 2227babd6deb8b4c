"""Recognises the tools that manage OLM or a Subscription, and would undo our changes."""

import re
from collections.abc import Iterable, Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, RefusedError, error
from kubectl_olm.kube.objects import Obj, annotations_of, field_entries, labels_of, owners_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import OPENSHIFT_NAMESPACE

OPENSHIFT = "OpenShift"
OPERATOR_POLICY = "operatorpolicy.policy.open-cluster-management.io/managed"

# Flux and Argo CD come first, since they can deploy a Helm chart.
_MARKS = {
    "Flux": (
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
        "kustomize-controller",
        "helm-controller",
    ),
    "Argo CD": (
        "argocd.argoproj.io/tracking-id",
        "argocd.argoproj.io/instance",
        "argocd-controller",
        "argocd-application-controller",
    ),
    "Helm": ("meta.helm.sh/release-name", "app.kubernetes.io/managed-by=Helm", "helm"),
    "Pulumi": ("app.kubernetes.io/managed-by=pulumi", "pulumi-kubernetes"),
    "Config Sync": ("configmanagement.gke.io/managed", "configsync.gke.io"),
    "kapp": ("kapp.k14s.io/app",),
    "the addon manager": ("addonmanager.kubernetes.io/mode=Reconcile",),
}
GITOPS_TOOLS = ("Flux", "Argo CD")
# Notes that say who made an object, in this cluster. A copy of it in Git, or elsewhere, must not have them.
_OF_ONE_CLUSTER = re.compile(
    r"(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?|argocd\.argoproj\.io/(tracking-id|instance)"
    r"|meta\.helm\.sh/.*|app\.kubernetes\.io/(managed-by|instance)|configmanagement\.gke\.io/.*|kapp\.k14s\.io/.*"
    r"|olm\.generated-by|kubectl-olm/chosen-approval|kubectl\.kubernetes\.io/last-applied-configuration"
)
_PULUMI_HASH = re.compile(r"(?<=^pulumi-kubernetes)-\w+$")


def other_owner(objects: Iterable[Obj]) -> tuple[str, Ref, str] | None:
    """The tool, an object that shows it, and the label, annotation or field manager on that object."""
    marked = {Ref.of(obj): _marks_on(obj) for obj in objects}
    for tool, marks in _MARKS.items():
        for ref, present in sorted(marked.items()):
            if mark := next((each for each in marks if each in present), None):
                return tool, ref, mark
    return None


def subscription_owner(subscription: Obj) -> tuple[str, str] | None:
    """The policy, controller or tool that keeps a Subscription as it is, and what shows that."""
    if is_under_operator_policy(subscription):
        policy = annotations_of(subscription).get(OPERATOR_POLICY, "")
        return f"OperatorPolicy {policy}".strip(), OPERATOR_POLICY
    for owner in sorted(owners_of(subscription), key=lambda each: not each.get("controller")):
        return f"{owner.get('kind')} {owner.get('name')}", "an ownerReference"
    found = other_owner([subscription])
    return found and (found[0], found[2])


def is_under_operator_policy(subscription: Obj) -> bool:
    """Such a policy also decides which versions are approved, and whether one is installed."""
    return OPERATOR_POLICY in _marks_on(subscription)


def without_owner_marks(obj: Obj) -> Obj:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in ("labels", "annotations")}
    for place, marks in (("labels", labels_of(obj)), ("annotations", annotations_of(obj))):
        if kept := {key: value for key, value in marks.items() if not _OF_ONE_CLUSTER.fullmatch(key)}:
            metadata[place] = kept
    return obj | {"metadata": metadata}


def _marks_on(obj: Obj) -> set[str]:
    keys = {key for key in (*labels_of(obj), *annotations_of(obj)) if "/" in key}
    managers = {_PULUMI_HASH.sub("", str(entry.get("manager"))) for entry in field_entries(obj)}
    return keys | managers | {f"{key}={value}" for key, value in labels_of(obj).items()}


_INSTEAD = {
    "Helm": "upgrade the Helm release, so that Helm's record stays true",
    "Argo CD": "commit the output of 'kubectl olm render {tag}' to the repository that Argo CD syncs",
    "Flux": "commit the output of 'kubectl olm render {tag}' to the repository that Flux syncs",
}
_OTHERWISE = "have {tool} deploy the output of 'kubectl olm render {tag}'"


def refuse_openshift(namespace: str | None) -> None:
    if namespace != OPENSHIFT_NAMESPACE:
        return
    message = "this OLM is part of OpenShift, and the platform manages it; no change to it is made here"
    fix = "upgrade the cluster: oc adm upgrade"
    raise RefusedError(error(Code.OPENSHIFT, message, kinds.NAMESPACE.ref(namespace), fix))


def managed_elsewhere(objects: list[Obj], tag: str | None) -> Iterator[Finding]:
    if owner := other_owner(obj for obj in objects if obj["kind"] != kinds.NAMESPACE.name):
        tool, ref, mark = owner
        instead = (
            _INSTEAD.get(tool, _OTHERWISE).format(tool=tool, tag=tag) if tag else f"remove it through {tool}"
        )
        message = f"{tool} manages this OLM ({ref} has {mark}), and would undo or fight the change"
        fix = f"{instead}; or, to take it over, --allow managed-elsewhere"
        yield error(Code.MANAGED_ELSEWHERE, message, ref, fix)
