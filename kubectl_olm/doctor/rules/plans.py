"""Why an InstallPlan does not bring its operator: it waits, has failed, or is gone."""

import re
import shlex
from collections.abc import Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.advice import reinstall, resolve_again, run_again
from kubectl_olm.doctor.rules.webhooks import broken_conversion
from kubectl_olm.doctor.transient import GRACE_SECONDS, as_transient
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, error, patch, warning
from kubectl_olm.kube.health.evidence import events_of, quoted
from kubectl_olm.kube.objects import Obj, condition, dig, list_at, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.install_plans import csv_names_in
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.subscriptions import command

_DATA_LOSS = re.compile(r'risk of data loss updating \\?"?([\w.-]*\w)\W*new CRD removes version (\w+)')
_INVALID_RESOURCE = re.compile(
    r"error validating (?:custom resource against new schema for |\S+, Kind=)(\w+) \W*([\w./-]+)\W*: (.*)",
    re.DOTALL,
)
_RETRYING = "retrying execution due to error"


def awaiting_approval(operator: Operator) -> Finding | None:
    plan = operator.unfinished_plan
    return _approval_finding(operator.snapshot, Ref.of(plan)) if plan and operator.awaits_approval else None


@per_snapshot
def _approval_finding(snapshot: OlmSnapshot, ref: Ref) -> Finding:
    plan, namespace = snapshot.objects[ref], snapshot.in_namespace(ref.namespace)
    names, waiting = (
        csv_names_in(plan),
        [each for each in namespace.operators_in(plan) if each.awaits_approval]
        or [each for each in namespace.operators if each.unfinished_plan is plan],
    )
    message = f"{ref} waits for approval to install {one_line(join(names))}"
    manual = [each.ref for each in namespace.manual_operators]
    if not manual:
        message += ". It was made while a Subscription here was Manual, and a plan keeps that"
    elif any(each.is_automatic for each in waiting):
        message += f". {join(manual)} is Manual, which makes every plan in this namespace Manual"
    fix = f"to check and approve {'all of ' * (len(waiting) > 1)}that: {_approval(waiting)}"
    removed = [name for name in names if _was_removed(snapshot, CSV.ref(name, ref.namespace))]
    if removed and any(each.csvs for each in waiting):  # with nothing running, it is a plain reinstall
        message += f". {one_line(join(removed))} was installed before, and has been removed"
        fix = "leave it unapproved, unless what was wrong with that version is fixed"
    return warning(Code.APPROVAL_PENDING, message, ref, fix)


def _approval(waiting: list[Operator]) -> str:
    """`operator upgrade` checks and checkpoints first, and holds those that it is not told to move."""
    targets = {
        each.ref: one_line(each.pending.properties.version) if each.pending else ""
        for each in sorted(waiting, key=lambda each: each.ref)
    }
    (first, version), *others = targets.items()
    if not others:
        return command("operator upgrade", first, *(["--to", version] if version else []))
    words = (f"{ref.name}={to}" if to else ref.name for ref, to in targets.items())
    return shlex.join(["kubectl", "olm", "operator", "upgrade", *words, "-n", first.namespace])


def _was_removed(snapshot: OlmSnapshot, csv: Ref) -> bool:
    plans = snapshot.in_namespace(csv.namespace).plans_for(csv.name)
    was_installed = any(phase_of(each) == "Complete" for each in plans) or bool(events_of(snapshot, csv))
    return snapshot.lacks(csv) and was_installed


def plan_failure(operator: Operator) -> str:
    """OLM's message on why its InstallPlan has failed. Empty if it has not."""
    plan, reported = operator.install_plan, operator.failed_condition("InstallPlanFailed")
    if plan:
        return _failure_of(plan)
    return quoted(reported) if reported and not operator.is_installed else ""


def _failure_of(plan: Obj) -> str:
    """Also while OLM retries, which is for a minute, or for ever if it lacks RBAC permissions."""
    if phase_of(plan) == "Failed":
        return quoted(condition(plan, "Installed") or map_at(plan, "status"))
    is_retrying = phase_of(plan) == "Installing" and _RETRYING in str(dig(plan, "status", "message"))
    return one_line(dig(plan, "status", "message")) if is_retrying else ""


def failed_plan(operator: Operator) -> Finding | None:
    plan, said = operator.install_plan, plan_failure(operator)
    if not said:
        return None
    retry = (
        run_again(Ref.of(plan)) if plan else resolve_again(operator, next(map(name_of, operator.csvs), None))
    )
    return _explained(operator.snapshot, plan or operator.subscription, said, retry)


def failed_without_subscription(snapshot: OlmSnapshot, namespace: str | None) -> Iterator[Finding]:
    """Failed InstallPlans whose Subscriptions were not read, as in a dump, unless a later one succeeded."""
    for plan in snapshot.held(INSTALL_PLAN, namespace):
        ref, said, names = Ref.of(plan), _failure_of(plan), set(csv_names_in(plan))
        if not said or snapshot.knows(SUBSCRIPTION, ref.namespace):
            continue
        named = _named_by_subscriptions(snapshot, ref.namespace)
        has_subscription = ref.name in named or not named.isdisjoint(names)
        is_done = any(
            phase_of(each) == "Complete" and names <= set(csv_names_in(each))
            for name in csv_names_in(plan)[:1]
            for each in snapshot.in_namespace(ref.namespace).plans_for(name)
        )
        if not has_subscription and not is_done:
            yield _explained(snapshot, plan, said, run_again(ref))


@per_snapshot
def _named_by_subscriptions(snapshot: Snapshot, namespace: str) -> set[object]:
    """The InstallPlans and installed CSVs of those Subscriptions that were read."""
    statuses = (map_at(each, "status") for each in snapshot.held(SUBSCRIPTION, namespace))
    return {
        name for each in statuses for name in (dig(each, "installPlanRef", "name"), each.get("installedCSV"))
    }


def _explained(snapshot: Snapshot, failed: Obj, said: str, retry: str) -> Finding:
    """`failed` is an InstallPlan, or the Subscription that reports its failure."""
    ref = Ref.of(failed)
    if loss := _DATA_LOSS.search(said):
        return _stored_version(snapshot, ref, kinds.CRD.ref(loss[1]), loss[2], retry, said)
    if conversion := broken_conversion(snapshot, failed, said, retry):
        return conversion
    if invalid := _INVALID_RESOURCE.search(said):
        message = f"{ref} failed: {invalid[1]} {invalid[2]} does not fit the new version's CRD: {invalid[3]}"
        fix = f"correct that {invalid[1]}, and any like it, then: {retry}"
        return error(Code.INSTALL_PLAN_FAILED, message, ref, fix, [said])
    finding = error(Code.INSTALL_PLAN_FAILED, f"{ref} failed: {said}", ref, f"fix that cause, then: {retry}")
    is_young = snapshot.since(dig(failed, "status", "startTime")) < GRACE_SECONDS
    return as_transient(finding, when=phase_of(failed) == "Installing" and is_young)


def _stored_version(snapshot: Snapshot, plan: Ref, ref: Ref, dropped: str, retry: str, said: str) -> Finding:
    message = f"{plan} failed: the new bundle drops version {dropped} of {ref}"
    message += ", which status.storedVersions still lists"
    versions = list_at(snapshot.get(ref), "spec", "versions")
    storage = next((each.get("name") for each in versions if each.get("storage")), dropped)
    fix = f"the CRD itself must stay. Go by way of a bundle that has {dropped}, but stores another version"
    if storage != dropped:
        mark = f"kubectl-olm/stored-as={storage}"
        rewrite = ["kubectl", "annotate", ref.name, "--all", "-A", "--overwrite", mark]
        trim = patch(ref, status={"storedVersions": [storage]})
        fix = f"the CRD itself must stay. Store its objects as {storage}, and retry: "
        fix += " && ".join([shlex.join(rewrite), trim, retry])
    return error(Code.CRD_STORED_VERSION, message, ref, fix, [said])


def missing_csv(operator: Operator) -> Finding | None:
    name = operator.status.get("installedCSV")
    ref = CSV.ref(str(name), operator.ref.namespace)
    if not name or operator.csvs or not operator.snapshot.lacks(ref):
        return None
    message = f"{operator.ref} has installed {one_line(ref)}, which no longer exists"
    starting, channel = operator.spec.get("startingCSV"), operator.channel
    if channel and starting != name and starting in channel.csvs[:1]:
        # A move to the head whose change of status OLM overwrote. The catalog may lack the old version.
        fix = f"have OLM install its startingCSV, {one_line(starting)}: {reinstall(operator, starting)}"
    else:
        fix = f"have OLM install that version again: {reinstall(operator, name)}"
    return error(Code.CSV_MISSING, message, operator.ref, fix)


def missing_plan(operator: Operator) -> Finding | None:
    """OLM deletes old InstallPlans, so a missing one matters only while its CSV does not exist."""
    name, namespace = dig(operator.status, "installPlanRef", "name"), operator.ref.namespace
    awaited = (
        INSTALL_PLAN.ref(str(name), namespace),
        *(CSV.ref(each, namespace) for each in operator.csv_names[:1]),
    )
    if not name or not all(map(operator.snapshot.lacks, awaited)):
        return None
    message = f"{operator.ref} waits for InstallPlan {one_line(name)}, which no longer exists"
    fix = f"have OLM make another: {resolve_again(operator, next(map(name_of, operator.csvs), None))}"
    if operator.failed_condition("InstallPlanMissing"):
        return error(Code.INSTALL_PLAN_MISSING, message, operator.ref, fix)
    return warning(Code.INSTALL_PLAN_MISSING, f"{message}. OLM has not noticed that yet", operator.ref, fix)
