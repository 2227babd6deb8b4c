"""The part of a rehearsal that runs in a process of its own: it may need namespaces, and be left running."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.host import own_command
from kubectl_olm.base.text import count, some
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, error, errors, warning
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, is_deleting
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.recorded.snapshot_format import decode_snapshot
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.merge import changes
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.health.status import read_status
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.sandbox.processes import ISOLATED
from kubectl_olm.sandbox.sandbox import Sandbox, running_sandbox
from kubectl_olm.subjects.olm_release.releases.relocate import relocated
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release
from kubectl_olm.workflows.olm_release import upgrade_olm
from kubectl_olm.workflows.recovery import roll_back_olm
from kubectl_olm.workflows.rehearsal.copying import Copy
from kubectl_olm.workflows.rehearsal.vetting import vetted
from kubectl_olm.workflows.run import Invocation, Reporter, RunRequest, User

KEPT_HOURS = 8
_STEADY_LOOKS, _PAUSE = 3, 0.3


@dataclass(frozen=True, kw_only=True)
class SandboxRequest:
    """It is pickled for the process, which is this same program."""

    tag: str
    namespace: str
    options: Options
    steps: tuple[str, ...]  # of the plan for the real cluster
    snapshot: Path
    releases: Path
    programs: Path
    controllers: dict[str, Path]  # empty for the stand-ins
    timeout: float
    keep: bool


@dataclass(frozen=True, kw_only=True)
class RehearsalResult:
    upgraded: bool = False
    rolled_back: bool = False
    findings: list[Finding] = field(default_factory=list)
    copied: int = 0
    is_real: bool = False  # OLM's real controllers ran, not the stand-ins
    kubeconfig: Path | None = None  # of a sandbox that was kept
    process: int | None = None


@dataclass(frozen=True)
class _ProgressOnly(Reporter):
    events: Events

    def progress(self) -> AbstractContextManager[Events]:
        return nullcontext(self.events)


def run_in_a_process(order: SandboxRequest) -> RehearsalResult:
    """It ends, and its sandbox with it, if we do before it has answered."""
    words = [*(ISOLATED if order.controllers else ()), *own_command(), "rehearsal"]
    child = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    assert child.stdin and child.stdout
    with child.stdin, child.stdout:
        child.stdin.write(pickle.dumps(order))
        child.stdin.flush()
        answer = child.stdout.read()
    if not answer:
        raise OlmError(f"the rehearsal's process ended with code {child.wait()}, and gave no result")
    result: RehearsalResult = pickle.loads(answer)
    return result


def run_as_child(events: Events) -> NoReturn:
    order: SandboxRequest = pickle.load(sys.stdin.buffer)
    is_kept = threading.Event()

    def end_with_the_parent() -> None:
        os.read(0, 1)
        if not is_kept.is_set():
            os.kill(os.getpid(), signal.SIGKILL)  # the sandbox has a watchdog of its own

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    with ExitStack() as cleanup:
        try:
            result, sandbox = _rehearse(order, cleanup, events)
        except Exception as problem:
            result = RehearsalResult(findings=[Finding.of(as_error(problem))])
        else:
            if order.keep:
                is_kept.set()
                result = replace(result, kubeconfig=sandbox.control_plane.kubeconfig, process=os.getpid())
        if not is_kept.is_set():
            cleanup.close()
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()
        for descriptor in (1, 2):  # whoever reads these must see their end
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        threading.Event().wait(KEPT_HOURS * 3600 * is_kept.is_set())
    os._exit(0)


def _rehearse(order: SandboxRequest, cleanup: ExitStack, events: Events) -> tuple[RehearsalResult, Sandbox]:
    source = Source(str(order.releases))
    events.phase("Starting a sandbox, and loading the copy")
    sandbox = _start_sandbox(order, source, cleanup)
    recording = decode_snapshot(json.loads(order.snapshot.read_bytes()), "the copy")
    copy = Copy(sandbox, recording, order.namespace, is_real=bool(order.controllers))
    copy.load()
    cluster: ClusterWriter = sandbox.control_plane.api(FIELD_MANAGER)
    csvs = (each for each in recording.held(CSV.ref("")) if not is_pin(each))
    working = {Ref.of(each) for each in csvs if phase_of(each) == "Succeeded"}
    findings = list(_await_healthy(cluster, working, order.timeout))
    copy.guard()
    if copy.refused:
        lines = [f"{ref}: {why}" for ref, why in sorted(copy.refused.items())]
        message = f"the copy lacks {count(len(lines), 'object')}"
        findings.append(warning(Code.COPY_DIFFERS, message, evidence=lines[:10]))
    request = ReleaseRequest(source=source, tag=order.tag, options=order.options, namespace=order.namespace)
    result = _upgrade_and_roll_back(cluster, request, order, copy, events)
    return replace(result, findings=[*result.findings, *findings], copied=len(copy.loaded)), sandbox


def _start_sandbox(order: SandboxRequest, source: Source, cleanup: ExitStack) -> Sandbox:
    if not order.controllers:
        return cleanup.enter_context(running_sandbox(order.programs, for_rehearsal=True))
    from kubectl_olm.sandbox.real.runtime import running_real_sandbox

    releases = {tag: relocated(source.load(tag), order.namespace, ()) for tag in source.local_tags()}
    sandbox = running_real_sandbox(order.programs, order.controllers, partial(vetted, releases))
    return cleanup.enter_context(sandbox)[0]


def _await_healthy(cluster: ClusterWriter, working: set[Ref], seconds: float) -> Iterator[Finding]:
    """A controller restarts once after it was ready, so it must be seen healthy several times."""
    deadline, steady = cluster.clock.monotonic() + seconds, 0
    while steady < _STEADY_LOOKS:
        status, csvs = read_status(cluster, None)[0], cluster.items(CSV, labels="!olm.copiedFrom")
        unready = [part.name for part in status.parts if not part.ready]
        late = (Ref.of(each) for each in csvs if phase_of(each) != "Succeeded")
        unready += [ref.path for ref in late if ref in working]
        steady = 0 if unready else steady + 1
        if unready and cluster.clock.monotonic() > deadline:
            message = f"these did not come up in the copy, so nothing is proved of them: {some(unready, 10)}"
            yield warning(Code.COPY_DIFFERS, message)
            return
        cluster.clock.wait(_PAUSE)


def _upgrade_and_roll_back(
    cluster: ClusterWriter, request: ReleaseRequest, order: SandboxRequest, copy: Copy, events: Events
) -> RehearsalResult:
    plan, findings = propose_release(cluster, request).plan, list[Finding]()
    if differing := sorted({step.id for step in plan.steps} ^ set(order.steps)):
        findings.append(warning(Code.COPY_DIFFERS, f"the copy's plan differs in {some(differing, 5)}"))
    before = _read(cluster, {*plan.before, *plan.written, *copy.custom_resources})
    invocation = Invocation(cluster, RunRequest(timeout=order.timeout), User(), _ProgressOnly(events))
    upgrade = last = upgrade_olm(invocation, request)
    if not upgrade.run:
        return RehearsalResult(findings=[*errors(upgrade.findings), *findings])
    # The stand-ins have no effect on an operator, so that it still works says nothing.
    findings += (
        each for each in upgrade.new_findings if order.controllers or each.code is not Code.OPERATORS_BACK
    )
    if upgrade.has_succeeded:
        last = roll_back_olm(invocation, Options())
        findings += _of_the_rollback(last.new_findings if last.run else last.findings)
    is_back = bool(last.run and last.run.state is State.ROLLED_BACK and last.run.rollback_steps)
    left = _differences(before, _read(cluster, set(before))) if is_back else []
    if left:
        message = "the rollback did not restore everything"
        findings.append(error(Code.NOT_RESTORED, message, evidence=left[:10]))
    return RehearsalResult(
        upgraded=upgrade.has_succeeded, rolled_back=is_back and not left, findings=findings
    )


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
            lines += [f"{ref}: {each}" for each in changes(OLM, old, new) if each.old is not None]
        elif old or (new and not is_deleting(new)):
            lines.append(f"{ref} is {'gone' if old else 'still there'}")
    return lines
