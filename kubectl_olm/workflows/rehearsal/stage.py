"""The rehearsal itself, in a process of its own: it may need namespaces, and may be left running."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, some
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.running.execute import execute
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.engine.settings import Options, RunSettings
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, error, errors, warning
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, is_deleting
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.recorded.snapshot_format import decode_snapshot
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.merge import changes
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.health.status import read_status
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.sandbox.sandbox import Sandbox, running_sandbox
from kubectl_olm.subjects.olm_release.releases.relocate import relocated
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release
from kubectl_olm.subjects.runs import rollback_proposal
from kubectl_olm.workflows.rehearsal.copying import Copy
from kubectl_olm.workflows.rehearsal.order import Order, Result
from kubectl_olm.workflows.rehearsal.vetting import vetted

_STEADY_LOOKS, _PAUSE = 3, 0.3


def rehearse(order: Order, cleanup: ExitStack, events: Events) -> tuple[Result, Sandbox]:
    source = Source(str(order.releases))
    events.phase("Starting a sandbox, and loading the copy")
    sandbox = _started(order, source, cleanup)
    recording = decode_snapshot(json.loads(order.snapshot.read_bytes()), "the copy")
    copy = Copy(sandbox, recording, order.namespace, is_real=bool(order.controllers))
    copy.load()
    cluster: ClusterWriter = sandbox.control_plane.api(FIELD_MANAGER)
    working = {Ref.of(each) for each in recording.held(CSV.ref("")) if phase_of(each) == "Succeeded"}
    findings = list(_settled(cluster, working, order.timeout))
    copy.guard()
    if copy.refused:
        lines = [f"{ref}: {why}" for ref, why in sorted(copy.refused.items())]
        findings.append(
            warning(Code.COPY_DIFFERS, f"the copy lacks {count(len(lines), 'object')}", evidence=lines[:10])
        )
    request = ReleaseRequest(source=source, tag=order.tag, options=order.options, namespace=order.namespace)
    result = _there_and_back(cluster, request, order, copy, events)
    return replace(result, findings=[*result.findings, *findings], copied=len(copy.loaded)), sandbox


def _started(order: Order, source: Source, cleanup: ExitStack) -> Sandbox:
    if not order.controllers:
        return cleanup.enter_context(running_sandbox(order.programs, for_rehearsal=True))
    from kubectl_olm.sandbox.real.runtime import running_real_sandbox

    releases = {tag: relocated(source.load(tag), order.namespace, ()) for tag in source.local_tags()}
    sandbox = running_real_sandbox(order.programs, order.controllers, partial(vetted, releases))
    return cleanup.enter_context(sandbox)[0]


def _settled(cluster: ClusterWriter, working: set[Ref], seconds: float) -> Iterator[Finding]:
    """A controller restarts once after it was ready, so it must be seen well several times."""
    deadline, steady = cluster.clock.monotonic() + seconds, 0
    while steady < _STEADY_LOOKS:
        status, csvs = read_status(cluster, None)[0], cluster.items(CSV, labels="!olm.copiedFrom")
        late = [each for each in csvs if Ref.of(each) in working and phase_of(each) != "Succeeded"]
        amiss = [part.name for part in status.parts if not part.ready] + [Ref.of(each).path for each in late]
        steady = 0 if amiss else steady + 1
        if amiss and cluster.clock.monotonic() > deadline:
            message = f"these did not come up in the copy, so nothing is proved of them: {some(amiss, 10)}"
            yield warning(Code.COPY_DIFFERS, message)
            return
        cluster.clock.wait(_PAUSE)


def _there_and_back(
    cluster: ClusterWriter, request: ReleaseRequest, order: Order, copy: Copy, events: Events
) -> Result:
    settings, propose = RunSettings(timeout=order.timeout), partial(propose_release, cluster, request)
    upgrade, findings = propose(), list[Finding]()
    if differing := sorted({step.id for step in upgrade.plan.steps} ^ set(order.steps)):
        findings.append(warning(Code.COPY_DIFFERS, f"the copy's plan differs in {some(differing, 5)}"))
    if upgrade.plan.blocked:
        return Result(findings=[*errors(upgrade.plan.findings), *findings])
    before = _read(cluster, {*upgrade.plan.before, *upgrade.plan.written, *copy.custom_resources})
    there = back = execute(cluster, upgrade, propose, settings, events)
    # The stand-ins have no effect on an operator, so that it still works says nothing.
    findings += (each for each in there.findings if order.controllers or each.code is not Code.OPERATORS_BACK)
    if there.succeeded:
        undo = partial(rollback_proposal, cluster, Options())
        if (rollback := undo()).plan.blocked:
            return Result(upgraded=True, findings=[*_of_the_rollback(rollback.plan.findings), *findings])
        back = execute(cluster, rollback, undo, settings, events)
        findings += _of_the_rollback(back.findings)
    is_back = back.run.state is State.ROLLED_BACK and bool(back.run.rollback_steps)
    left = _differences(before, _read(cluster, set(before))) if is_back else []
    if left:
        findings.append(
            error(Code.NOT_RESTORED, "the rollback did not restore everything", evidence=left[:10])
        )
    return Result(upgraded=there.succeeded, rolled_back=is_back and not left, findings=findings)


def _of_the_rollback(findings: tuple[Finding, ...]) -> list[Finding]:
    return [
        replace(each, message=f"in the rollback: {each.message}", fix=None)
        for each in findings
        if each.code is not Code.OPERATORS_BACK
    ]


def _read(cluster: ClusterWriter, refs: set[Ref]) -> dict[Ref, Obj | None]:
    reader = Reader(cluster)
    snapshot = reader.snapshot(reader.get(*refs))
    return {ref: snapshot.get(ref) for ref in sorted(refs)}


def _differences(before: dict[Ref, Obj | None], after: dict[Ref, Obj | None]) -> list[str]:
    """What was added does not count: a newer schema's defaults, or what a controller has noted."""
    lines = []
    for ref, old in before.items():
        new = after[ref]
        if old and new:
            lines += [f"{ref}: {each}" for each in changes(old, new) if each.old is not None]
        elif old or (new and not is_deleting(new)):
            lines.append(f"{ref} is {'gone' if old else 'still there'}")
    return lines
