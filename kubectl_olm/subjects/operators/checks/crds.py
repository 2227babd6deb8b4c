"""What a bundle's CRDs do to the objects that exist, and whether there is a way back."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube.crds import (
    defined_kind,
    is_converted_by_webhook,
    listed_version,
    schemas,
    served_versions,
    storage_version,
)
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.objects import Obj, list_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read, Snapshot
from kubectl_olm.manifests.crd_safety import crd_findings, narrowings
from kubectl_olm.manifests.crd_safety.versions import is_comparable


def is_one_way(old: Obj, new: Obj) -> bool:
    """The API server notes a storage version at once, and never lets a CRD drop one that it has noted."""
    return is_comparable(old, new) and storage_version(new) not in schemas(old)


def versions_to_migrate(old: Obj, new: Obj) -> list[str]:
    """Stored versions that block the new CRD, if rewriting the objects now would free it of them."""
    stored = list_at(old, "status", "storedVersions")
    can_migrate = is_comparable(old, new) and served_versions(old) and storage_version(old) in schemas(new)
    return [name for name in stored if name not in schemas(new)] if can_migrate else []


def after_writing(old: Obj | None, new: Obj) -> Obj:
    """The CRD as the next hop will find it."""
    stored = [name for name in list_at(old, "status", "storedVersions") if name in schemas(new)]
    return new | {"status": {"storedVersions": list(dict.fromkeys([*stored, storage_version(new)]))}}


def read_objects_at_risk(
    reader: Reader, live: Mapping[str, Obj], old: Mapping[str, Obj], new: Mapping[str, Obj]
) -> None:
    read_custom_resources(
        reader, (live[name] for name in new if name in live and narrowings(old[name], new[name]))
    )


def operator_crd_findings(snapshot: Snapshot, live: Obj | None, old: Obj, new: Obj) -> Iterator[Finding]:
    """`old` is what an earlier hop leaves, or the live CRD. Objects can be read only through the live one."""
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
