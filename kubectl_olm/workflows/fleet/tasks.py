"""What a child does with its one cluster. Every change is an ordinary command, with a saved plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.catalog_names import unknown_catalogs
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Severity, error, errors, warning
from kubectl_olm.kube.objects import Obj, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.subjects.olm_release.subject import UNHEALTHY_CODES
from kubectl_olm.subjects.runs import interrupted_upgrade
from kubectl_olm.workflows.fleet.report import ClusterState, Report, findings_in, state_after

_LOOKS_AFTER_THE_SOAK, _PAUSE = 4, 3.0  # a pod that restarts just then is no reason to roll back


@dataclass(frozen=True)
class Member:
    context: str
    cluster: ClusterReader
    run: Callable[..., Obj]  # a command on this context; returns its document
    plan_file: Path


Task = Callable[[Member], Report]


@dataclass(frozen=True, kw_only=True)
class Upgrade:
    tag: str
    options: Options
    run_words: tuple[str, ...] = ()  # for each command that changes a cluster
    check_images: bool = True
    roll_back: bool = True
    is_for_real: bool = True  # else it is only shown, and whoever runs it may have other rights


def status(member: Member) -> Report:
    return _of_status(member, member.run("status"))


def _of_status(member: Member, found: Obj) -> Report:
    state = ClusterState.HEALTHY if found["healthy"] else ClusterState.UNHEALTHY
    state = state if "parts" in found else ClusterState.UNREACHABLE
    return Report(context=member.context, state=state, version=found["version"], findings=findings_in(found))


def doctor(member: Member) -> Report:
    if (report := status(member)).state is ClusterState.UNREACHABLE:
        return report
    findings = findings_in(member.run("doctor"))
    return replace(
        report, findings=findings, state=ClusterState.UNHEALTHY if errors(findings) else report.state
    )


def operators(member: Member, places: dict[str, str], namespace: str | None) -> Report:
    """`places` are those of --read-catalog. One cluster may lack a catalog that the others have."""
    if (report := status(member)).state is ClusterState.UNREACHABLE:
        return report
    unknown = frozenset(unknown_catalogs(member.cluster, places, namespace) if places else ())
    words = (f"--read-catalog={name}={place}" for name, place in places.items() if name not in unknown)
    listed = member.run("operator", "list", *words)
    findings = (*errors(report.findings), *findings_in(listed))
    is_well = all(each["healthy"] for each in listed["items"]) and not errors(findings)
    state = report.state if is_well else ClusterState.UNHEALTHY
    return replace(
        report, state=state, findings=findings, operators=listed["items"], unknown_catalogs=unknown
    )


def plan(upgrade: Upgrade, member: Member) -> Report:
    made = member.run("plan", upgrade.tag, f"--out={member.plan_file}", *upgrade.options.words())
    findings = findings_in(made)
    report = Report(context=member.context, state=state_after(made), version=made["from"], findings=findings)
    if "operation" not in made:
        return replace(
            report, state=ClusterState.REFUSED if _was_reached(member) else ClusterState.UNREACHABLE
        )
    if any(each.code is Code.UNFINISHED_RUN for each in errors(findings)) and (
        run := interrupted_upgrade(runs_in(read_history(member.cluster)), upgrade.tag)
    ):
        told = warning(Code.UNFINISHED_RUN, f"{run.activity} is unfinished, and will be resumed")
        left = run.total_steps - len(run.steps)
        return replace(
            report,
            state=ClusterState.PLANNED,
            version=run.from_version,
            findings=(told,),
            steps=left,
            run=run.id,
        )
    if made["operation"] != Operation.UPGRADE and not errors(findings):
        refusal = error(Code.NOT_INSTALLED, "OLM is not installed, so there is nothing to upgrade")
        return replace(report, state=ClusterState.REFUSED, findings=(refusal,))
    # A command makes errors of these once it is to run, and that must be known before the question.
    grave = (Code.PERMISSION_DENIED,) * upgrade.is_for_real if made["steps"] else UNHEALTHY_CODES
    findings = tuple(
        replace(each, severity=Severity.ERROR) if each.code in grave else each for each in findings
    )
    if errors(findings) and report.state.is_good:
        return replace(
            report, findings=findings, state=ClusterState.REFUSED if made["steps"] else ClusterState.UNHEALTHY
        )
    return replace(report, findings=findings, steps=len(made["steps"]))


def _was_reached(member: Member) -> bool:
    try:
        return bool(member.cluster.kubernetes_version())
    except OlmError:
        return False


def carry_out(upgrade: Upgrade, planned: Report, member: Member) -> Report:
    if planned.run is None:
        checking = ["--no-image-check"] * (not upgrade.check_images)
        result = member.run("upgrade", f"--plan={member.plan_file}", *checking, *upgrade.run_words)
        if any(each.code is Code.PLAN_STALE for each in findings_in(result)):
            now = plan(upgrade, replace(member, plan_file=member.plan_file.with_suffix(".again.yaml")))
            if now.state is ClusterState.UP_TO_DATE:  # as when another context has led to this cluster
                return now
    elif (
        run := interrupted_upgrade(runs_in(read_history(member.cluster)), upgrade.tag)
    ) and run.id == planned.run:
        result = member.run("resume", *upgrade.run_words)
    else:
        raise OlmError("another run has acted in the meantime", "run the command again", code=Code.PLAN_STALE)
    return _observed(planned, result, member)


def _observed(before: Report, result: Obj, member: Member) -> Report:
    """The version is what the cluster says now."""
    state, findings = state_after(result), findings_in(result)
    if "run" not in result:
        return replace(before, state=state, findings=findings)
    if state is ClusterState.ROLLED_BACK and not errors(findings):
        findings += (
            error(Code.INTERRUPTED, f"run {result['run']['id']} was rolled back: {result['run']['error']}"),
        )
    now = member.run("status")
    return replace(
        before,
        state=state,
        findings=findings,
        version=now["version"],
        run=result["run"]["id"],
        unwell=_unwell(now),
    )


def _unwell(found: Obj) -> frozenset[str]:
    catalogs = (each["object"] for each in list_at(found, "catalogs") if not each["ready"])
    return frozenset(
        str(Ref.from_document(each)) for each in (*catalogs, *list_at(found, "operators", "unhealthy"))
    )


def check_after_the_soak(upgrade: Upgrade, upgraded: Report, member: Member) -> Report:
    """A canary that has gone bad is rolled back, unless somebody else has changed it since."""
    for look in range(_LOOKS_AFTER_THE_SOAK):
        member.cluster.clock.wait(_PAUSE * bool(look))
        found = member.run("status", f"--for={upgrade.tag}")
        causes = [each.message for each in errors(findings_in(found))]
        causes += (
            [f"{join(sorted(lost))} no longer work"] if (lost := _unwell(found) - upgraded.unwell) else []
        )
        if found["healthy"] and not causes:
            return upgraded
    failure = error(Code.SOAK_FAILED, f"it is not well after the soak: {next(iter(causes), 'not healthy')}")
    failed = replace(upgraded, state=ClusterState.FAILED, findings=(failure,), version=found["version"])
    latest = list_at(member.run("history"), "runs")[-1:]
    if not upgrade.roll_back or [(dig(each, "id"), each["state"]) for each in latest] != [
        (upgraded.run, "succeeded")
    ]:
        return failed
    result = member.run("rollback", *upgrade.run_words)
    undone = _observed(failed, result | {"findings": [failure.document(), *result["findings"]]}, member)
    return undone if undone.state is ClusterState.ROLLED_BACK else replace(undone, state=ClusterState.FAILED)
