"""`operator export`: the Subscriptions and OperatorGroups of a cluster, as files for Git."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubectl_olm.base.codes import Code
from kubectl_olm.base.disclosure import chosen, verdicts_in
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import write_atomically
from kubectl_olm.base.text import some, values_are_shown, without_credentials
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, error, info, warning
from kubectl_olm.kube.objects import Obj, annotations_of, dig, grouped, name_of, owners_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.normalize import normalized
from kubectl_olm.manifests.serialize import manifests_text
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.other_owners import is_under_operator_policy, without_owner_marks
from kubectl_olm.olm.subscriptions import command, list_unless_refused, read_subscriptions
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.operators.gitops.files import WITHHELD
from kubectl_olm.subjects.operators.gitops.sync_plan import automatic_findings
from kubectl_olm.subjects.operators.listing import what_is_left_out

_PROVIDED_APIS = "olm.providedAPIs"


@dataclass(frozen=True)
class Export:
    objects: list[Obj]
    findings: tuple[Finding, ...]


def export_operators(cluster: ClusterReader, namespace: str | None) -> Export:
    reader = read_subscriptions(cluster, namespace)
    reader.items(OPERATOR_GROUP, reader.namespace or "")
    snapshot = OlmSnapshot.of(reader.snapshot())
    for kind in (CSV, OPERATOR_GROUP):
        list_unless_refused(snapshot, kind, reader.namespace or "")
    every = snapshot.operators(reader.namespace)
    operators = [each for each in every if not _is_generated(each.subscription)]
    of_olm = {ref.name for ref in known_facts().inventory if OPERATOR_GROUP.matches(ref)}
    objects, findings = list[Obj](), what_is_left_out(reader, namespace)
    for place, own in grouped(operators, lambda each: [each.ref.namespace]).items():
        groups = (each for each in snapshot.held(OPERATOR_GROUP, place) if name_of(each) not in of_olm)
        for manifest in (*map(_group, groups), *map(_subscription, own)):
            objects.append(safe := _safe_for_git(manifest))
            findings += _value_findings(manifest, safe)
    findings += (
        warning(
            Code.NOT_INSTALLED_YET,
            f"{each.ref} is exported as it is, since no version is seen to run",
            each.ref,
            command("doctor", each.ref),
        )
        for each in operators
        if not each.csv
    )
    findings += automatic_findings([each.ref for each in operators if each.needs_hold])
    left_out = {
        "another controller makes their Subscriptions": [each.ref for each in every if each not in operators],
        "they have no Subscription": list(map(Ref.of, snapshot.unsubscribed_csvs(reader.namespace))),
    }
    findings += (
        info(Code.SKIPPED, f"these are left out, since {why}: {some([each.path for each in refs], 10)}")
        for why, refs in left_out.items()
        if refs
    )
    return Export(objects, apply_overrides(findings))


def _is_generated(subscription: Obj) -> bool:
    return bool(owners_of(subscription)) or is_under_operator_policy(subscription)


def _subscription(operator: Operator) -> Obj:
    manifest = without_owner_marks(normalized(OLM, operator.subscription))
    return manifest | {
        "spec": manifest["spec"] | ({"startingCSV": name_of(operator.csv)} if operator.csv else {})
    }


def _group(group: Obj) -> Obj:
    """OLM fills in the provided APIs, unless they are static."""
    manifest = without_owner_marks(normalized(OLM, group))
    if dig(group, "spec", "staticProvidedAPIs") and (apis := annotations_of(group).get(_PROVIDED_APIS)):
        manifest["metadata"]["annotations"] = annotations_of(manifest) | {_PROVIDED_APIS: apis}
    return manifest


def _safe_for_git(manifest: Obj) -> Obj:
    def withhold(name: str, value: Any) -> Any:
        return value if values_are_shown() and verdicts_in(value) is None else WITHHELD  # as in a snapshot

    ordered = {key: manifest[key] for key in ("apiVersion", "kind", "metadata", "spec") if key in manifest}
    return dict(chosen(ordered, withhold))


def _value_findings(manifest: Obj, safe: Obj) -> Iterator[Finding]:
    ref, text = Ref.of(manifest), json.dumps(manifest)
    if safe != manifest:
        message = f"{ref} has values that may be credentials, so they are held back"
        fix = (
            "if they may go into Git, export again from the cluster with --show-values\n"
            "move each credential to a Secret, and refer to that with valueFrom\n"
            "put each in the place of its 'fill-in'; until then the API server refuses that file"
        )
        yield error(Code.VALUE_WITHHELD, message, ref, fix)
    elif without_credentials(text) != text:
        message = f"{ref} seems to hold a credential, and is written as it is"
        yield warning(Code.CREDENTIAL_IN_CHANGE, message, ref, "move it to a Secret before you commit")


def write_export(objects: list[Obj], folder: Path) -> list[Path]:
    """A file for each object, in a folder for each namespace. It overwrites none that differs."""
    files = {}
    for obj in objects:
        ref = Ref.of(obj)
        path = folder / quote(ref.namespace, safe="") / f"{ref.kind.lower()}-{quote(ref.name, safe='')}.yaml"
        files[path] = manifests_text([obj]).encode()
        if not path.resolve().is_relative_to(folder.resolve()):
            raise OlmError(f"the file of {ref} would be outside {folder}")
        if path.exists() and path.read_bytes() != files[path]:
            fix = "export to another folder; 'kubectl olm operator diff -f' shows how the cluster differs"
            raise OlmError(f"{path} exists and differs, so nothing was written", fix)
    for path, data in files.items():
        write_atomically(path, data, 0o600)
    return list(files)
