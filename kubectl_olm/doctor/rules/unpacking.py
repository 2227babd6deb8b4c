"""Why a chosen bundle is not unpacked."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.advice import REPAIR
from kubectl_olm.doctor.transient import GRACE_SECONDS, as_transient
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, describe, error, warning
from kubectl_olm.kube.health.evidence import events_of, log_of, quoted, warnings_of
from kubectl_olm.kube.health.pods import failure_of
from kubectl_olm.kube.objects import Obj, condition, dig, is_true, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.install_plans import pods_of_job, unfinished_unpack_jobs
from kubectl_olm.olm.operators import OlmSnapshot, Operator


def unpack_condition(operator: Operator) -> Obj:
    """The condition about unpacking: on the Subscription from v0.25.0, and on the InstallPlan before."""
    plan = operator.install_plan
    lookups = list_at(plan, "status", "bundleLookups")
    said = [
        each for lookup in lookups for each in list_at(lookup, "conditions") if each.get("status") == "True"
    ]
    said += map(operator.failed_condition, ("BundleUnpackFailed", "BundleLookupFailed", "BundleUnpacking"))
    return max(filter(None, said), key=lambda each: "Failed" in each["type"], default={})


def unpack_jobs(operator: Operator) -> dict[str, Obj]:
    """By bundle image. Nothing ties a Job to a Subscription, so they are matched as closely as can be."""
    lookups = list_at(operator.install_plan, "status", "bundleLookups")
    places = frozenset(filter(None, (dig(each, "catalogSourceRef", "namespace") for each in lookups)))
    jobs, likely = _unfinished_jobs(operator.snapshot, operator.ref.namespace, places)
    images = {each.get("path") for each in lookups} & jobs.keys()
    return {image: jobs[image] for image in sorted(images) or likely}


@per_snapshot
def _unfinished_jobs(
    snapshot: OlmSnapshot, namespace: str, more_places: frozenset[str]
) -> tuple[dict[str, Obj], list[str]]:
    """The Jobs beside a namespace's catalogs, and those of their images that are likely to be its own."""
    operators = snapshot.in_namespace(namespace).operators
    places = sorted(more_places.union(each.catalog_ref.namespace for each in operators))
    jobs = {image: job for place in places for image, job in unfinished_unpack_jobs(snapshot, place).items()}
    packages = {each.package_name for each in operators}
    if named := [image for image in jobs if any(name in image for name in packages)]:
        return jobs, named
    return jobs, [image for image in jobs if not _names_a_subscribed_package(snapshot, image)]


@per_snapshot
def _names_a_subscribed_package(snapshot: OlmSnapshot, image: str) -> bool:
    return any(each.package_name in image for each in snapshot.operators())


def unpack_failure(operator: Operator) -> Finding | None:
    reported, snapshot = unpack_condition(operator), operator.snapshot
    has_failed = "Failed" in reported.get("type", "")
    jobs = unpack_jobs(operator) if reported else {}
    for image, job in jobs.items():
        if finding := _job_finding(snapshot, one_line(image), job):
            return replace(finding, evidence=(quoted(reported), *finding.evidence))
    if not has_failed or jobs or phase_of(operator.install_plan) == "Failed":
        return None
    knows_jobs = snapshot.knows(kinds.JOB, operator.catalog_ref.namespace)
    if reported.get("reason") in ("ErrorPreventedUnpacking", "EnsureInstallPlanFailed") or not knows_jobs:
        message = f"a bundle could not be unpacked: {quoted(reported)}"
        return error(Code.UNPACK_FAILED, message, operator.ref, describe(operator.ref))
    message = (
        f"a bundle for namespace {operator.ref.namespace} failed to unpack, but that Job is gone,"
        " and OLM tries again within 15 minutes"
    )
    return warning(Code.UNPACK_WAITING, message, operator.ref, f"to try now: {REPAIR}", [quoted(reported)])


def _job_finding(snapshot: Snapshot, image: str, job: Obj) -> Finding | None:
    ref, pods = Ref.of(job), pods_of_job(snapshot, job)
    failure = next(filter(None, (failure_of(snapshot, pod) for pod in pods)), None)
    # A Job that runs out of time deletes its pods. Their events stay for an hour.
    involved = {
        str(dig(each, "involvedObject", "name")) for each in snapshot.held(kinds.EVENT, ref.namespace)
    }
    past = [kinds.POD.ref(name, ref.namespace) for name in sorted(involved) if name.startswith(ref.name[:58])]
    about = dict.fromkeys([*map(Ref.of, pods), *past, ref])
    evidence = [line for each in about for line in warnings_of(snapshot, each) + log_of(snapshot, each)]
    if is_true(job, "Failed"):
        reported = next(iter(evidence), quoted(condition(job, "Failed")))
        cause = f"{failure.ref} {failure.summary}" if failure else reported
        message = f"{ref} failed to unpack {image}, and fails every retry while it exists: {cause}"
        return error(Code.UNPACK_FAILED, message, ref, f"fix that cause, then: {REPAIR}", evidence)
    if failure:
        message = f"{ref} cannot unpack {image}: {failure.ref} {failure.summary}"
        fix = f"{failure.advice}; {describe(failure.ref)}"
        finding = error(Code.UNPACK_STUCK, message, ref, fix, evidence)
        return as_transient(finding, when=failure.may_pass and snapshot.age_of(job) < GRACE_SECONDS)
    refusals = [each for each in events_of(snapshot, ref) if each.get("reason") == "FailedCreate"]
    if refusals and not pods:
        message = f"{ref} gets no pod to unpack {image}: {quoted(refusals[-1])}"
        return error(Code.UNPACK_STUCK, message, ref, "lift the quota or policy that the message names")
    return None
