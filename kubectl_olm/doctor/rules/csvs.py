"""Why a CSV does not succeed: OperatorGroups, install modes, requirements, and its pods."""

import json
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.commands import kubectl
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.health.rollout import rollout_of
from kubectl_olm.kube.objects import Obj, dig, is_deleting, list_at, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.chain import deployments_of
from kubectl_olm.olm.kinds import OPERATOR_GROUP, PACKAGESERVER


def group_finding(snapshot: Snapshot, namespace: str) -> Finding | None:
    """Counted, since OLM often says nothing about it."""
    groups = [Ref.of(group) for group in snapshot.all(OPERATOR_GROUP, namespace)]
    if len(groups) == 1 or not snapshot.knows(OPERATOR_GROUP, namespace):
        return None
    ref = kinds.NAMESPACE.ref(namespace)
    found = f"namespace {namespace} has {count(len(groups), 'OperatorGroup')}"
    if groups:
        message = (
            f"{found} ({join(each.name for each in groups)}),"
            " and OLM installs operators only where there is one"
        )
        return error(
            Code.TOO_MANY_OPERATOR_GROUPS,
            message,
            ref,
            f"keep one, for example: {kubectl('delete', groups[-1])}",
        )
    manifest = {"apiVersion": OPERATOR_GROUP.api_version, "kind": OPERATOR_GROUP.name}
    group = json.dumps(manifest | {"metadata": {"name": "default"}}, separators=(",", ":"))
    fix = f"for operators that watch all namespaces: echo '{group}' | kubectl create -n {namespace} -f -"
    return error(
        Code.NO_OPERATOR_GROUP, f"{found}, and OLM installs operators only where there is one", ref, fix
    )


def failing_pods(snapshot: Snapshot, csv: Obj) -> Finding | None:
    for deployment in filter(None, deployments_of(snapshot, csv).values()):
        if failure := rollout_of(snapshot, deployment).failure:
            finding = failure.finding(snapshot)
            return replace(finding, message=f"{Ref.of(csv)} does not run: {finding.message}")
    return None


def unsupported_mode(snapshot: Snapshot, csv: Obj) -> Finding | None:
    ref, groups = Ref.of(csv), snapshot.all(OPERATOR_GROUP, namespace_of(csv))
    supported = [mode.get("type") for mode in list_at(csv, "spec", "installModes") if mode.get("supported")]
    if not _is_stuck(csv) or len(groups) != 1 or not supported:
        return None
    mode = _mode_of(groups[0])
    if mode in supported and dig(csv, "status", "reason") != "UnsupportedOperatorGroup":
        return None
    group = Ref.of(groups[0])
    message = f"{group} selects {mode}, but {ref} supports only the install modes {join(supported)}"
    finding = error(
        Code.UNSUPPORTED_INSTALL_MODE,
        message,
        group,
        f"change spec.targetNamespaces: {kubectl('edit', group)}",
    )
    return replace(finding, evidence=(quoted(map_at(csv, "status")),))


def _mode_of(group: Obj) -> str:
    targets = list_at(group, "spec", "targetNamespaces") or list_at(group, "status", "namespaces")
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
        for each in list_at(csv, "status", "requirementStatus")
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
        for rule in list_at(each, "dependents")
        if rule.get("status") != "Satisfied"
    ]
    finding = error(
        Code.REQUIREMENTS_NOT_MET, message, ref, f"provide what is missing; see: {kubectl('describe', ref)}"
    )
    return replace(finding, evidence=tuple(rules[:5]))


def not_succeeded(snapshot: Snapshot, csv: Obj) -> Finding | None:
    if not _is_stuck(csv):
        return None
    ref, status = Ref.of(csv), map_at(csv, "status")
    absent = [each.name for each in deployments_of(snapshot, csv) if snapshot.lacks(each)]
    message = f"{ref} is {one_line(status.get('phase') or 'not started')}: {quoted(status)}"
    message += f"; it has no Deployment {join(absent)}" if absent else ""
    waits = (
        status.get("phase") in (None, "InstallReady", "Installing")
        or status.get("reason") == "OperatorConditionNotUpgradeable"
    )
    finding = (warning if waits else error)(Code.CSV_NOT_SUCCEEDED, message, ref, kubectl("describe", ref))
    return replace(finding, evidence=warnings_of(snapshot, ref))


def _is_stuck(csv: Obj) -> bool:
    """One that is being replaced leaves the reporting to its successor."""
    settled = dig(csv, "status", "phase") in ("Succeeded", "Replacing", "Deleting")
    return not (settled or is_deleting(csv) or name_of(csv) == PACKAGESERVER)
