"""Pins: CSVs of ours that run nothing, and make OLM's resolver choose one version of a package.

The resolver must keep a CSV that has no Subscription, and so must meet what that CSV requires. No vendor
documents this use. A pin that outlived its operator would have OLM install the package again, so its
Subscription owns it.
"""

import json
from dataclasses import dataclass

from kubectl_olm.engine.history.lock import MANAGED_BY_LABELS
from kubectl_olm.kube.objects import Obj, checksum, dig, labels_of, uid_of
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.properties import PROPERTIES, BundleProperties, PackageRange
from kubectl_olm.olm.subscriptions import command

PIN_LABEL = "kubectl-olm/pin"
LASTING, TEMPORARY = "lasting", "temporary"
_INSTALL_MODES = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
_LONGEST_NAME = 63  # OLM puts a CSV's name into labels


def is_pin(csv: Obj | None) -> bool:
    return PIN_LABEL in labels_of(csv)


@dataclass(frozen=True, kw_only=True)
class Pin:
    ref: Ref
    subscription: Ref | None  # its owner
    package: str
    version: str
    is_lasting: bool  # else it holds only while one hop is made

    @classmethod
    def of(cls, csv: Obj) -> "Pin":
        required = BundleProperties.of_text(dig(csv, "metadata", "annotations", PROPERTIES)).requires
        wanted = next((each for each in required if isinstance(each, PackageRange)), PackageRange("", ""))
        return cls(
            ref=Ref.of(csv),
            subscription=next(filter(SUBSCRIPTION.matches, owner_refs(csv)), None),
            package=wanted.package,
            version=wanted.versions,
            is_lasting=labels_of(csv).get(PIN_LABEL) == LASTING,
        )


def pin_ref(subscription: Ref, *, is_lasting: bool) -> Ref:
    name = f"kubectl-olm-{'pin' if is_lasting else 'temporary-pin'}.{subscription.name}"
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9].rstrip('.-')}-{checksum(name)[:8]}"
    return CSV.ref(name, subscription.namespace)


def pin_manifest(subscription: Obj, version: str, *, is_lasting: bool) -> Obj:
    """The version is exact, since OLM's releases differ in what they make of a range."""
    owner, package = Ref.of(subscription), str(dig(subscription, "spec", "name"))
    pin = pin_ref(owner, is_lasting=is_lasting).bare_object()
    required = {"type": "olm.package.required", "value": {"packageName": package, "versionRange": version}}
    link = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
    pin["metadata"] |= {
        "labels": MANAGED_BY_LABELS | {PIN_LABEL: LASTING if is_lasting else TEMPORARY},
        "annotations": {PROPERTIES: json.dumps({"properties": [required]})},
        "ownerReferences": [link | {"uid": uid_of(subscription)}],
    }
    how_long = "until it is removed" if is_lasting else "while kubectl olm upgrades an operator here"
    return pin | {
        "spec": {
            "displayName": f"Pin of {package} (not an operator)",
            "description": f"This runs nothing. It makes OLM choose {package} {version}, {how_long}."
            f" To remove it: {command('operator unpin', owner)}",
            "version": version,
            "installModes": [{"type": mode, "supported": True} for mode in _INSTALL_MODES],
            "install": {"strategy": "deployment", "spec": {"deployments": []}},
        }
    }
