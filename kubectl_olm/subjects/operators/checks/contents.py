"""What else differs between two versions' manifests."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.engine.actions.apply import REPLACE_CRD
from kubectl_olm.engine.planning.planner import write_step
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity, error, warning
from kubectl_olm.kube.objects import Obj, containers, dig, list_at, map_at, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.merge import changes
from kubectl_olm.olm.addon import OLM, deployment_specs, pod_specs


def content_findings(old: Bundle | None, new: Bundle) -> Iterator[Finding]:
    for name in changed_selectors(old, new):
        message = (
            f"changes the selector of Deployment {name}, which Kubernetes forbids, so OLM would get stuck"
        )
        yield error(Code.SELECTOR_CHANGED, message, None, "uninstall the operator, then install that version")
    if hooks := sorted(_webhooks(new) - _webhooks(old)):
        yield warning(Code.NEW_WEBHOOKS, f"adds {count(len(hooks), 'webhook')}", evidence=hooks)
    if images := sorted(_images(new) - _images(old)):
        yield Finding(
            Code.NEW_IMAGES, Severity.INFO, f"needs {count(len(images), 'new image')}", evidence=tuple(images)
        )


def changed_selectors(old: Bundle | None, new: Bundle) -> list[str]:
    """This much is known without asking the API server."""
    before, after = (deployment_specs(each.csv) if each else {} for each in (old, new))
    return sorted(name for name in before.keys() & after if _selector(before[name]) != _selector(after[name]))


def field_changes(old: Bundle, new: Bundle) -> Iterator[tuple[Ref, list[FieldChange]]]:
    """Of the Deployments and CRDs that both have."""
    before, after = (
        {Ref.of(obj): obj for obj in (*_deployments(each), *each.crds.values())} for each in (old, new)
    )
    for ref, content in after.items():
        if ref in before and (
            found := [each for each in changes(OLM, before[ref], content) if each.path[0] == "spec"]
        ):
            is_live = kinds.CRD.matches(ref) or uid_of(old.csv)  # then it may have the admin's own values
            told = [replace(each, public=(each.new,) if is_live else (each.old, each.new)) for each in found]
            yield ref, list(write_step(REPLACE_CRD, content, told).changes)


def _deployments(bundle: Bundle) -> Iterator[Obj]:
    for name, spec in deployment_specs(bundle.csv).items():
        yield {
            "apiVersion": "apps/v1",
            "kind": kinds.DEPLOYMENT.name,
            "metadata": {"name": name},
            "spec": spec,
        }


def _selector(deployment: Obj) -> Obj:
    return {key: value for key, value in map_at(deployment, "selector").items() if value}


def _webhooks(bundle: Bundle | None) -> set[str]:
    """By what they do, since their names come and go."""

    def worded(hook: Obj) -> str:
        kind = str(hook.get("type")).removesuffix("Webhook").removesuffix("Admission").lower()
        targets = {
            f"{resource}.{group}".rstrip(".")
            for rule in list_at(hook, "rules")
            for group in list_at(rule, "apiGroups")
            for resource in list_at(rule, "resources")
        }
        return one_line(f"{kind} {join(sorted(targets.union(map(str, list_at(hook, 'conversionCRDs')))))}")

    return {worded(map_at(each)) for each in list_at(bundle and bundle.csv, "spec", "webhookdefinitions")}


def _images(bundle: Bundle | None) -> set[str]:
    if bundle is None:
        return set()
    users = [each for pod in pod_specs(bundle.csv) for each in containers(pod)]
    return {
        one_line(dig(each, "image"))
        for each in users + list_at(bundle.csv, "spec", "relatedImages")
        if dig(each, "image")
    }
