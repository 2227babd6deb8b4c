"""Why a CSV does not succeed."""

import re
import shlex
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.advice import replace_with, stop_deployment, unexplained
from kubectl_olm.doctor.logs import logged_about
from kubectl_olm.doctor.rules.pods import stalled_deployment
from kubectl_olm.doctor.transient import GRACE_SECONDS, as_transient, may_be_transient
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, caution, describe, error, fix_options, info, warning
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.health.rollout import rollout_of
from kubectl_olm.kube.objects import Obj, dig, labels_of, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import per_snapshot
from kubectl_olm.olm.addon import deployment_specs, pod_specs
from kubectl_olm.olm.csvs import (
    deployments_of,
    install_again,
    is_outgoing,
    own_deployments,
    phase_of,
    states_since_success,
)
from kubectl_olm.olm.groups import blames_its_group
from kubectl_olm.olm.health.operators import missing_deployments, unready_deployments
from kubectl_olm.olm.install_plans import step_resources
from kubectl_olm.olm.kinds import COPIED_FROM, CSV
from kubectl_olm.olm.operators import OlmSnapshot

_LOOPS = 3
# No other can be created, and kubectl may take it for a flag.
_ACCOUNT_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")


def changed_selector(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    said = [
        quoted(each) for each in states_since_success(csv) if "field is immutable" in str(each.get("message"))
    ]
    for ref, live in deployments_of(snapshot, csv).items() if said else ():
        if live and dig(live, "spec", "selector") != deployment_specs(csv)[ref.name].get("selector"):
            message = f"{Ref.of(csv)} changes the selector of {ref}, and that field is immutable"
            consequence = "stops the operator until the new version's pods are up"
            fix = caution(consequence, *stop_deployment(snapshot, ref))
            return error(Code.SELECTOR_CHANGED, message, ref, fix, said[-1:])
    return None


def refused_install(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    ref, status = Ref.of(csv), map_at(csv, "status")
    if not str(status.get("reason")).endswith("ComponentFailedNoRetry"):
        return None
    message = f"{ref} has failed, and OLM does not try again: {one_line(status.get('message'))}"
    fix = f"lift what refuses it, then: {install_again(ref)}"
    return error(Code.INSTALL_REFUSED, message, ref, fix, warnings_of(snapshot, ref))


def failing_pods(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    ref = Ref.of(csv)
    for deployment in own_deployments(snapshot, csv):
        if finding := stalled_deployment(snapshot, deployment):
            operator = snapshot.operator_of(ref)
            configured = (
                operator
                and operator.spec.get("config")
                and (
                    f"if spec.config of {operator.ref} is the cause, correct it;"
                    f" OLM replaces pods that are not ready only when told: {install_again(ref)}"
                )
            )
            message = f"{ref} does not run: {finding.message}"
            return replace(finding, message=message, fix=fix_options(finding.fix, configured or None))
    return None


def unmet_requirements(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    ref, required = Ref.of(csv), list_at(csv, "status", "requirementStatus")
    unmet = [each for each in required if each.get("status") not in ("Present", "Satisfied")]
    if not unmet or dig(csv, "status", "reason") not in ("RequirementsNotMet", "RequirementsUnknown"):
        return None
    message = f"{ref} needs: " + "; ".join(map(_requirement, unmet))
    rules = [
        one_line(rule.get("message"))
        for each in unmet
        for rule in list_at(each, "dependents")
        if rule.get("status") != "Satisfied"
    ]
    finding = error(Code.REQUIREMENTS_NOT_MET, message, ref, _how_to_meet(snapshot, ref, unmet), rules[:5])
    planned = _planned_names(snapshot, ref.namespace)
    may_come = all(each.get("name") in planned and each.get("kind") != CSV.name for each in unmet)
    return as_transient(finding, when=may_come and may_be_transient(snapshot, csv))


@per_snapshot
def _planned_names(snapshot: OlmSnapshot, namespace: str) -> set[object]:
    plans = snapshot.in_namespace(namespace).install_plans
    return {each.get("name") for plan in plans for each in step_resources(plan)}


def _requirement(unmet: Obj) -> str:
    if unmet.get("kind") == CSV.name:  # how OLM reports minKubeVersion
        return f"another version of Kubernetes ({one_line(unmet.get('message'))})"
    return one_line(
        f"{unmet.get('kind')} {unmet.get('name')} ({unmet.get('status')}: {unmet.get('message')})"
    )


def _how_to_meet(snapshot: OlmSnapshot, csv: Ref, unmet: list[Obj]) -> str:
    operator, lacking = snapshot.operator_of(csv), {each.get("kind") for each in unmet}
    if CSV.name in lacking:
        return "upgrade Kubernetes, or take a version of the operator that suits it"
    lacks_permissions = lacking == {kinds.SERVICE_ACCOUNT.name} and all(
        each.get("status") != "NotPresent" for each in unmet
    )
    if not operator or not lacks_permissions or phase_of(operator.install_plan) == "Installing":
        return f"provide what is missing; {describe(csv)}"
    return fix_options("restore its roles and bindings as they were", replace_with(operator, csv.name))


def not_succeeded(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    ref, status, states = Ref.of(csv), map_at(csv, "status"), states_since_success(csv)
    has_failed = [each for each in states if each.get("phase") == "Failed"]
    absent = [each.name for each in deployments_of(snapshot, csv) if snapshot.lacks(each)]
    state = f"{ref} is {one_line(status.get('phase') or 'not started')}"
    if may_be_transient(snapshot, csv) or not (
        _is_stalled(snapshot, status) or _loops(snapshot, csv, has_failed)
    ):
        return warning(Code.CSV_NOT_SUCCEEDED, f"{state}, so far: {quoted(status)}", ref, describe(ref))
    message = f"{state}: {quoted([status, *has_failed][-1])}"
    message += f"; it has no Deployment {one_line(join(absent))}" if absent else ""
    history = dict.fromkeys(f"condition: {one_line(each.get('phase'))}, {quoted(each)}" for each in states)
    evidence = [*list(history)[-3:], *warnings_of(snapshot, ref)]
    evidence += logged_about(snapshot, ref.namespace, [ref.name])
    return error(Code.CSV_NOT_SUCCEEDED, message, ref, unexplained(ref), evidence)


def _is_stalled(snapshot: OlmSnapshot, status: Obj) -> bool:
    is_unseen = blames_its_group(status) or status.get("message") == "requirements not yet checked"
    has_stopped = status.get("phase") in ("Pending", "Failed") and not is_unseen
    return has_stopped and snapshot.since(status.get("lastTransitionTime")) > GRACE_SECONDS


def _loops(snapshot: OlmSnapshot, csv: Obj, failures: list[Obj]) -> bool:
    """It has failed repeatedly, or timed out. Pods that are starting have rules of their own."""
    repeats = len({each.get("lastTransitionTime") for each in failures}) >= _LOOPS
    timed_out = any(each.get("reason") == "InstallCheckFailed" for each in failures)
    is_starting = not all(rollout_of(snapshot, each).done for each in own_deployments(snapshot, csv))
    return (repeats or timed_out) and not is_starting


def missing_account(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    """A ServiceAccount of the CSV is gone. OLM takes minutes to notice, and never creates it again."""
    ref, install = Ref.of(csv), map_at(csv, "spec", "install", "spec")
    users = (*pod_specs(csv), *list_at(install, "permissions"), *list_at(install, "clusterPermissions"))
    named = {str(each.get("serviceAccountName") or "default") for each in users} - {"default"}
    names = sorted(filter(_ACCOUNT_NAME.fullmatch, named))
    missing = list(filter(snapshot.lacks, (kinds.SERVICE_ACCOUNT.ref(each, ref.namespace) for each in names)))
    if not missing or is_outgoing(csv) or _is_being_installed(snapshot, ref):
        return None
    message = f"{ref} needs {join(missing)}, which does not exist: its pods cannot start or log in"
    create = ["kubectl", "create", "serviceaccount", "-n", ref.namespace]
    commands = [*(shlex.join([*create, each.name]) for each in missing), install_again(ref)]
    fix = f"OLM does not make it. Create it, then restart any pod that still runs: {' && '.join(commands)}"
    return error(Code.ACCOUNT_MISSING, message, missing[0], fix)


def _is_being_installed(snapshot: OlmSnapshot, csv: Ref) -> bool:
    """An InstallPlan creates the CSV first, and its ServiceAccounts later."""
    plans = snapshot.in_namespace(csv.namespace).plans_for(csv.name)
    phases = {phase_of(plan) for plan in plans if dig(plan, "spec", "approved")}
    return "Installing" in phases or phases == {"Failed"}


def unhealthy_deployment(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    """Why a CSV that has succeeded is not healthy, where none of its pods has failed."""
    if phase_of(csv) != "Succeeded" or is_outgoing(csv) or COPIED_FROM in labels_of(csv):
        return None
    state = f"{Ref.of(csv)} is Succeeded, but"
    for ref in missing_deployments(snapshot, csv):
        fix = "OLM creates it again when it next checks that CSV; if not, read olm-operator's log"
        return warning(Code.NOT_ROLLED_OUT, f"{state} it has no {ref}", ref, fix)
    for ref, rollout in unready_deployments(snapshot, csv).items():
        message = f"{state} {ref} is not rolled out: {rollout.detail}"
        return info(Code.NOT_ROLLED_OUT, message, ref, describe(ref))
    return None
