"""Why a chosen bundle is not installed: unpacking, approval, and the InstallPlan."""

import re
from dataclasses import replace

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube import kinds
from kubectl_olm.kube.commands import kubectl
from kubectl_olm.kube.finding import Finding, Severity, error, warning
from kubectl_olm.kube.health.evidence import log_of, quoted, warnings_of
from kubectl_olm.kube.health.pods import failure_of
from kubectl_olm.kube.objects import condition, dig, is_true, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.chain import Chain, pods_of_job
from kubectl_olm.olm.kinds import CSV

_DATA_LOSS = re.compile(r'risk of data loss updating \\?"?([\w.-]*\w)\W*new CRD removes version (\w+)')
_EXPLAINED_ELSEWHERE = (
    "CatalogSourcesUnhealthy",
    "InstallPlanPending",
    "BundleUnpacking",
    "InstallPlanMissing",
)
_PATIENCE_SECONDS = 300


def unpack_failure(chain: Chain) -> Finding | None:
    complaint, snapshot = chain.unpack_complaint, chain.snapshot
    if not complaint or (chain.is_installed and not chain.complaint("BundleUnpackFailed")):
        return None
    for job in sorted(chain.unpack_jobs, key=lambda job: not is_true(job, "Failed")):
        ref, pods = Ref.of(job), pods_of_job(snapshot, job)
        failure = next((found for pod in pods if (found := failure_of(snapshot, pod))), None)
        cause = f"{failure.ref} {failure.summary}" if failure else quoted(condition(job, "Failed"))
        about = [ref, *map(Ref.of, pods)]
        evidence = (
            quoted(complaint),
            *(line for each in about for line in warnings_of(snapshot, each) + log_of(snapshot, each)),
        )
        if is_true(job, "Failed"):
            message = f"{ref} failed to unpack a bundle, and fails every retry while it exists: {cause}"
            return Finding(
                Code.UNPACK_FAILED,
                Severity.ERROR,
                message,
                ref,
                "mend that cause, then: kubectl olm doctor --fix",
                evidence,
            )
        if failure:
            return Finding(
                Code.UNPACK_STUCK,
                Severity.ERROR,
                f"{ref} cannot unpack a bundle: {cause}",
                ref,
                failure.advice,
                evidence,
            )
    if "Failed" not in complaint["type"]:
        return None
    return error(
        Code.UNPACK_FAILED,
        f"a bundle could not be unpacked: {quoted(complaint)}",
        chain.ref,
        kubectl("describe", chain.ref),
    )


def awaiting_approval(chain: Chain) -> Finding | None:
    plan = chain.install_plan
    if not plan or dig(plan, "status", "phase") != "RequiresApproval" or dig(plan, "spec", "approved"):
        return None
    ref = Ref.of(plan)
    message = (
        f"{ref} waits for approval to install {join(list_at(plan, 'spec', 'clusterServiceVersionNames'))}"
    )
    return warning(
        Code.APPROVAL_PENDING,
        message,
        ref,
        kubectl("patch", ref, "--type=merge", "-p", '{"spec":{"approved":true}}'),
    )


def failed_plan(chain: Chain) -> Finding | None:
    plan = chain.install_plan
    complaint = chain.complaint("InstallPlanFailed")
    if chain.is_installed or not (complaint or dig(plan, "status", "phase") == "Failed"):
        return None
    ref = Ref.of(plan) if plan else chain.ref
    said = quoted(condition(plan, "Installed") or complaint or map_at(plan, "status"))
    retry = f"{kubectl('delete', ref)}, so that OLM tries again" if plan else _subscribe_again(chain)
    if loss := _DATA_LOSS.search(f"{said} {complaint.get('message')}"):
        crd = kinds.CRD.ref(loss[1])
        message = (
            f"{ref} failed: the new bundle drops version {loss[2]} of {crd},"
            " which status.storedVersions still lists"
        )
        fix = (
            f"rewrite its objects in the storage version, take {loss[2]} out of status.storedVersions"
            f" ({kubectl('edit', crd, '--subresource=status')}), and have OLM retry; the CRD itself must stay"
        )
        return Finding(Code.CRD_STORED_VERSION, Severity.ERROR, message, crd, fix, (said,))
    return error(Code.INSTALL_PLAN_FAILED, f"{ref} failed: {said}", ref, f"mend that cause, then {retry}")


def missing_plan(chain: Chain) -> Finding | None:
    """OLM collects old InstallPlans, so one is missed only while there is no CSV."""
    complaint = chain.complaint("InstallPlanMissing")
    if not complaint or chain.csvs or not chain.snapshot.knows(CSV, chain.ref.namespace):
        return None
    message = f"{chain.ref} waits for an InstallPlan that no longer exists ({quoted(complaint)})"
    return error(Code.INSTALL_PLAN_MISSING, message, chain.ref, _subscribe_again(chain))


def _subscribe_again(chain: Chain) -> str:
    return f"save the Subscription, {kubectl('delete', chain.ref)}, and create it again"


def missing_csv(chain: Chain) -> Finding | None:
    name = chain.status.get("installedCSV")
    if not name or chain.csvs or not chain.snapshot.lacks(CSV.ref(name, chain.ref.namespace)):
        return None
    message = f"{chain.ref} has installed {CSV.ref(name, chain.ref.namespace)}, which no longer exists"
    return error(Code.CSV_MISSING, message, chain.ref, _subscribe_again(chain))


def anything_else(chain: Chain) -> Finding | None:
    """What no rule knows is still reported, in OLM's own words."""
    for state in list_at(chain.subscription, "status", "conditions"):
        if state.get("status") == "True" and state.get("type") not in _EXPLAINED_ELSEWHERE:
            report = warning if "Deprecated" in state["type"] or chain.is_installed else error
            return report(
                Code.SUBSCRIPTION_CONDITION,
                f"{chain.ref} reports {state['type']}: {quoted(state)}",
                chain.ref,
                kubectl("describe", chain.ref),
            )
    if chain.is_installed or not chain.snapshot.knows(CSV, chain.ref.namespace):
        return None
    plan = chain.install_plan
    said = [
        each for each in list_at(chain.subscription, "status", "conditions") if each.get("status") == "True"
    ]
    said += [each for each in list_at(plan, "status", "conditions") if each.get("status") == "False"]
    said += [map_at(plan, "status")] if dig(plan, "status", "message") else []
    age = chain.snapshot.now - seconds_of(dig(chain.subscription, "metadata", "creationTimestamp"))
    message = (
        f"{chain.ref} has not installed its operator yet (state {chain.status.get('state') or 'not set'})"
    )
    message += "".join(f"; {quoted(each)}" for each in said)
    severity = Severity.WARNING if said or age > _PATIENCE_SECONDS else Severity.INFO
    return replace(
        Finding(Code.NOT_INSTALLED_YET, severity, message, chain.ref, kubectl("describe", chain.ref)),
        evidence=chain.log_lines,
    )
