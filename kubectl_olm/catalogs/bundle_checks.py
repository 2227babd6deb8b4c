"""The checks of a new bundle against the old one that need no cluster. For RBAC, see permissions.py."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.catalogs.bundles import TYPED_KINDS, Bundle
from kubectl_olm.engine.actions.apply import REPLACE_CRD
from kubectl_olm.engine.planning.planner import write_step
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import (
    defined_kind,
    is_converted_by_webhook,
    listed_version,
    schemas,
    served_versions,
    storage_version,
)
from kubectl_olm.kube.finding import Finding, Severity, error, warning
from kubectl_olm.kube.objects import Obj, containers, dig, list_at, map_at, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read, Snapshot
from kubectl_olm.manifests.crd_safety import crd_findings, narrowings
from kubectl_olm.manifests.crd_safety.versions import is_comparable
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.merge import changes
from kubectl_olm.olm.addon import OLM, deployment_specs, pod_specs
from kubectl_olm.olm.groups import modes_needed_by
from kubectl_olm.olm.properties import Gvk


def content_findings(old: Bundle | None, new: Bundle) -> Iterator[Finding]:
    """Reports changed Deployment selectors, new webhooks and new images."""
    for name in changed_selectors(old, new):
        message = (
            f"changes the selector of Deployment {name}, which Kubernetes forbids, so OLM would get stuck"
        )
        yield error(Code.SELECTOR_CHANGED, message, None, "uninstall the operator, then install that version")
    if hooks := sorted(_webhooks(new) - _webhooks(old)):
        yield warning(Code.NEW_WEBHOOKS, f"adds {count(len(hooks), 'webhook')}", evidence=hooks)
    if images := sorted(images_of(new) - images_of(old)):
        yield Finding(
            Code.NEW_IMAGES, Severity.INFO, f"needs {count(len(images), 'new image')}", evidence=tuple(images)
        )


def changed_selectors(old: Bundle | None, new: Bundle) -> list[str]:
    """The Deployments whose selector changes, though it is immutable."""
    before, after = (deployment_specs(each.csv) if each else {} for each in (old, new))
    return sorted(name for name in before.keys() & after if _selector(before[name]) != _selector(after[name]))


def field_changes(old: Bundle, new: Bundle) -> Iterator[tuple[Ref, list[FieldChange]]]:
    """The changed spec fields of the Deployments and CRDs that both bundles have, for --diff."""
    before, after = (
        {Ref.of(obj): obj for obj in (*_deployments(each), *each.crds.values())} for each in (old, new)
    )
    for ref, content in after.items():
        if ref in before and (
            found := [each for each in changes(OLM, before[ref], content) if each.path[0] == "spec"]
        ):
            is_live = kinds.CRD.matches(ref) or uid_of(old.csv)  # then it may have the admin's own values
            shown = [replace(each, public=(each.new,) if is_live else (each.old, each.new)) for each in found]
            yield ref, list(write_step(REPLACE_CRD, content, shown).changes)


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
    """Describes each by its type and targets, since names change between versions."""

    def described(hook: Obj) -> str:
        kind = str(hook.get("type")).removesuffix("Webhook").removesuffix("Admission").lower()
        targets = {
            f"{resource}.{group}".rstrip(".")
            for rule in list_at(hook, "rules")
            for group in list_at(rule, "apiGroups")
            for resource in list_at(rule, "resources")
        }
        return one_line(f"{kind} {join(sorted(targets.union(map(str, list_at(hook, 'conversionCRDs')))))}")

    return {described(map_at(each)) for each in list_at(bundle and bundle.csv, "spec", "webhookdefinitions")}


def images_of(bundle: Bundle | None) -> set[str]:
    if bundle is None:
        return set()
    users = [each for pod in pod_specs(bundle.csv) for each in containers(pod)]
    return {
        one_line(dig(each, "image"))
        for each in users + list_at(bundle.csv, "spec", "relatedImages")
        if dig(each, "image")
    }


def mode_findings(supported: tuple[str, ...], group: Obj | None) -> Iterator[Finding]:
    """Checks a CSV's install modes against an OperatorGroup."""
    if group and not (needed := modes_needed_by(group)) <= set(supported):
        message = f"supports only the install modes {one_line(join(supported)) or 'none'}"
        message += f", and {Ref.of(group)} selects {' and '.join(sorted(needed))}"
        fix = "it needs a namespace whose OperatorGroup suits it"
        yield error(Code.UNSUPPORTED_INSTALL_MODE, message, Ref.of(group), fix)


def kubernetes_findings(
    bundle: Bundle, kubernetes: tuple[int, int] | None, is_served: Callable[[Ref], bool]
) -> Iterator[Finding]:
    """Checks minKubeVersion, and that the APIs which the bundle uses are served."""
    if least := dig(bundle.csv, "spec", "minKubeVersion"):
        parts = re.match(r"v?([0-9]+)\.([0-9]+)\.[0-9]+", str(least))
        if not parts:
            yield error(
                Code.REQUIREMENTS_NOT_MET, f"has the minKubeVersion {one_line(least)}, which OLM cannot read"
            )
        elif kubernetes and (int(parts[1]), int(parts[2])) > kubernetes:
            message = f"needs Kubernetes {one_line(least)}, and this is {kubernetes[0]}.{kubernetes[1]}"
            yield error(Code.REQUIREMENTS_NOT_MET, message, None, "upgrade Kubernetes first")
    used = [Ref.of(obj) for obj in bundle.objects if obj["kind"] not in TYPED_KINDS]
    native = (Gvk.of(map_at(each)) for each in list_at(bundle.csv, "spec", "nativeAPIs"))
    used += (Ref(each.kind, "", "", each.group, each.version) for each in native)
    by_api = {f"{ref.kind} in {ref.api_version}": ref for ref in used}
    if missing := sorted(api for api, ref in by_api.items() if not is_served(ref)):
        message = one_line(f"needs APIs that the cluster does not serve: {join(missing)}")
        yield error(
            Code.KIND_NOT_SERVED, message, None, "install what provides them first, or choose another version"
        )


def is_one_way(old: Obj, new: Obj) -> bool:
    """Whether the old CRD cannot come back: it lacks a version that will be in status.storedVersions."""
    return is_comparable(old, new) and storage_version(new) not in schemas(old)


def versions_to_migrate(old: Obj, new: Obj) -> list[str]:
    """The stored versions that the new CRD drops, if a storage migration beforehand would allow that."""
    stored = list_at(old, "status", "storedVersions")
    can_migrate = is_comparable(old, new) and served_versions(old) and storage_version(old) in schemas(new)
    return [name for name in stored if name not in schemas(new)] if can_migrate else []


def after_writing(old: Obj | None, new: Obj) -> Obj:
    """The CRD as the next hop will find it."""
    stored = [name for name in list_at(old, "status", "storedVersions") if name in schemas(new)]
    return new | {"status": {"storedVersions": list(dict.fromkeys([*stored, storage_version(new)]))}}


def crd_change_findings(snapshot: Snapshot, live: Obj | None, old: Obj, new: Obj) -> Iterator[Finding]:
    """Checks a CRD change against the custom resources in a snapshot.

    `old` is the live CRD, or what an earlier hop leaves. The objects were read through `live`.
    """
    ref = Ref.of(old)
    if not is_comparable(old, new):  # the cluster serves no other, which is an error of its own
        return
    if migrated := versions_to_migrate(old, new):
        message = f"drops the stored version {join(migrated)} of {ref.name}, so every object of it is first"
        yield warning(Code.STORAGE_MIGRATION, f"{message} written again as {storage_version(old)}", ref)
        old = old | {"status": {"storedVersions": [storage_version(old)]}}
    if live is None or (is_converted_by_webhook(old) and listed_version(old) != listed_version(live)):
        if live and narrowings(old, new):
            message = f"changes {ref.name}, whose objects can be checked only once the earlier hops are done"
            yield warning(Code.CRD_CHANGE_UNCHECKED, message, ref)
        snapshot = Snapshot(objects={}, reads={Read(defined_kind(old).ref("")): None})
    for finding in crd_findings(snapshot, old, new, {}):
        if finding.code is Code.ROLLBACK_LIMITED:
            message = f"cannot be undone: {ref.name} starts to store {storage_version(new)}"
            message += ", which its old CRD lacks"
            yield error(Code.ONE_WAY, message, ref, "back its objects up, then --allow one-way")
        elif finding.code is Code.STORED_VERSION_DROPPED:
            yield replace(finding, fix="it needs a version in between, whose CRD has both")
        elif finding.code is not Code.CRD_NARROWED or snapshot.objects:
            yield finding
