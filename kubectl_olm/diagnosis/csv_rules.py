"""Why a CSV does not succeed: OperatorGroups, install modes, requirements, and its pods."""

import json
from dataclasses import replace

from kubectl_olm.diagnosis.evidence import quoted, warnings_of
from kubectl_olm.diagnosis.rollout import rollout_of
from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, error, warning
from kubectl_olm.model.objects import Obj, dig, is_deleting, listed, mapped, name_of, namespace_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import count, join, kubectl, one_line
from kubectl_olm.model.workloads import deployment_specs


def group_finding(snapshot: Snapshot, namespace: str) -> Finding | None:
    """Counted, since OLM often says nothing about it."""
    groups = [Ref.of(group) for group in snapshot.all(kinds.OPERATOR_GROUP, namespace)]
    if len(groups) == 1 or not snapshot.could_see(kinds.OPERATOR_GROUP, namespace):
        return None
    ref = kinds.NAMESPACE.ref(namespace)
    found = f"namespace {namespace} has {count(len(groups), 'OperatorGroup')}"
    if groups:
        message = (
            f"{found} ({join(each.name for each in groups)}),"
            " and OLM installs operators only where there is one"
        )
        return error(
            "too-many-operator-groups",
            message,
            ref,
            f"keep one, for example: {kubectl('delete', groups[-1])}",
        )
    manifest = {"apiVersion": kinds.OPERATOR_GROUP.api_version, "kind": kinds.OPERATOR_GROUP.name}
    group = json.dumps(manifest | {"metadata": {"name": "default"}}, separators=(",", ":"))
    fix = f"for operators that watch all namespaces: echo '{group}' | kubectl create -n {namespace} -f -"
    return error(
        "no-operator-group", f"{found}, and OLM installs operators only where there is one", ref, fix
    )


def deployments_of(snapshot: Snapshot, csv: Obj) -> dict[Ref, Obj | None]:
    refs = (kinds.DEPLOYMENT.ref(name, namespace_of(csv)) for name in deployment_specs(csv))
    return {ref: snapshot.get(ref) for ref in refs}


def pods_in_trouble(snapshot: Snapshot, csv: Obj) -> Finding | None:
    for deployment in filter(None, deployments_of(snapshot, csv).values()):
        if trouble := rollout_of(snapshot, deployment).trouble:
            finding = trouble.finding(snapshot)
            return replace(finding, message=f"{Ref.of(csv)} does not run: {finding.message}")
    return None


def unsupported_mode(snapshot: Snapshot, csv: Obj) -> Finding | None:
    ref, groups = Ref.of(csv), snapshot.all(kinds.OPERATOR_GROUP, namespace_of(csv))
    supported = [mode.get("type") for mode in listed(csv, "spec", "installModes") if mode.get("supported")]
    if not _is_stuck(csv) or len(groups) != 1 or not supported:
        return None
    mode = _mode_of(groups[0])
    if mode in supported and dig(csv, "status", "reason") != "UnsupportedOperatorGroup":
        return None
    group = Ref.of(groups[0])
    message = f"{group} selects {mode}, but {ref} supports only the install modes {join(supported)}"
    finding = error(
        "unsupported-install-mode", message, group, f"change spec.targetNamespaces: {kubectl('edit', group)}"
    )
    return replace(finding, evidence=(quoted(mapped(csv, "status")),))


def _mode_of(group: Obj) -> str:
    targets = listed(group, "spec", "targetNamespaces") or listed(group, "status", "namespaces")
    if not targets and dig(group, "spec", "selector"):
        return "no namespace"
    if targets in ([], [""]):
        return "AllNamespaces"
    if len(targets) > 1:
        return "MultiNamespace"
    return "OwnNamespace" if targets == [namespace_of(group)] else "SingleNamespace"


def unmet_requirements(snapshot: Snapshot, csv: Obj) -> Finding | None:
    unmet = [
        each
        for each in listed(csv, "status", "requirementStatus")
        if each.get("status") not in ("Present", "Satisfied")
    ]
    if not _is_stuck(csv) or not unmet:
        return None
    ref = Ref.of(csv)
    message = f"{ref} needs: " + "; ".join(
        one_line(f"{each.get('kind')} {each.get('name')} ({each.get('status')}: {each.get('message')})")
        for each in unmet
    )
    rules = [
        one_line(rule.get("message"))
        for each in unmet
        for rule in listed(each, "dependents")
        if rule.get("status") != "Satisfied"
    ]
    finding = error(
        "requirements-not-met", message, ref, f"provide what is missing; see: {kubectl('describe', ref)}"
    )
    return replace(finding, evidence=tuple(rules[:5]))


def not_succeeded(snapshot: Snapshot, csv: Obj) -> Finding | None:
    if not _is_stuck(csv):
        return None
    ref, status = Ref.of(csv), mapped(csv, "status")
    absent = [
        each.name
        for each in deployments_of(snapshot, csv)
        if snapshot.lacks(kinds.DEPLOYMENT, each.name, each.namespace)
    ]
    message = f"{ref} is {one_line(status.get('phase') or 'not started')}: {quoted(status)}"
    message += f"; it has no Deployment {join(absent)}" if absent else ""
    waits = (
        status.get("phase") in (None, "InstallReady", "Installing")
        or status.get("reason") == "OperatorConditionNotUpgradeable"
    )
    finding = (warning if waits else error)("csv-not-succeeded", message, ref, kubectl("describe", ref))
    return replace(finding, evidence=warnings_of(snapshot, ref))


def _is_stuck(csv: Obj) -> bool:
    """One that is being replaced leaves the reporting to its successor."""
    settled = dig(csv, "status", "phase") in ("Succeeded", "Replacing", "Deleting")
    return not (settled or is_deleting(csv) or name_of(csv) == kinds.PACKAGESERVER)
