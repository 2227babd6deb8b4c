"""`rehearse`: plans on the cluster, which it only reads, then has a copy upgraded and rolled back."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import write_atomically
from kubectl_olm.base.text import count, some
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.model import Plan
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.objects import dig, name_of
from kubectl_olm.kube.recorded.cluster import RecordedCluster
from kubectl_olm.kube.recorded.recording import Recording
from kubectl_olm.kube.snapshot import Read
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.sandbox.binaries import binaries, binaries_of
from kubectl_olm.sandbox.processes import why_no_isolation
from kubectl_olm.sandbox.real.programs import installed_programs
from kubectl_olm.snapshots.capture import Scope, capture
from kubectl_olm.snapshots.document import snapshot_document
from kubectl_olm.snapshots.masking import is_operand
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release, require_installed
from kubectl_olm.workflows.rehearsal.in_sandbox import RehearsalResult, SandboxRequest, run_in_a_process

_STAND_INS_SECONDS, _REAL_SECONDS = 30.0, 300.0
_GUARDS = {
    kinds.RESOURCE_QUOTA: "quotas",
    kinds.LIMIT_RANGE: "limit ranges",
    kinds.ADMISSION_POLICY: "admission policies",
    kinds.VALIDATING_WEBHOOK: "webhooks",
}


@dataclass(frozen=True, kw_only=True)
class SandboxOptions:
    stand_ins: bool  # even where the real controllers are installed
    keep: bool
    timeout: float | None
    notify: Callable[[str], None]


def rehearse_upgrade(
    cluster: ClusterReader, request: ReleaseRequest, options: SandboxOptions, show: Callable[[Proposal], None]
) -> tuple[Plan, RehearsalResult]:
    if not isinstance(cluster, RecordedCluster):
        cluster = capture(cluster, {}, Scope(namespace=request.namespace, logs=False, catalogs=False))[0]
    show(proposal := require_installed(propose_release(cluster, request)))
    if (plan := proposal.plan).blocked or not plan.steps:
        return plan, RehearsalResult()
    with tempfile.TemporaryDirectory(prefix="kubectl-olm-rehearsal-") as folder:
        order = _prepare(Path(folder), cluster, request, proposal, options)
        result = run_in_a_process(order)
    findings = [*result.findings, *_what_is_proved(plan, order, result, cluster.recording)]
    return plan, replace(result, findings=findings, is_real=bool(order.controllers))


def _prepare(
    folder: Path,
    cluster: RecordedCluster,
    request: ReleaseRequest,
    proposal: Proposal,
    options: SandboxOptions,
) -> SandboxRequest:
    """Writes the releases and the copy to `folder`, and installs the sandbox's programs."""
    plan, minor, pulled = proposal.plan, cluster.recording.kubernetes, set()
    tags = {request.tag, *installation_of(proposal.snapshot, known_facts()).versions}
    for tag in tags:
        with suppress(OlmError):  # the plan has said so
            request.source.pull(tag, folder / "releases")
            pulled.add(tag)
    controllers = {} if options.stand_ins else installed_programs()
    is_real = bool(plan.from_version) and tags <= pulled & controllers.keys() and not why_no_isolation()
    copy = snapshot_document(cluster, CatalogReader(cluster, {}), request.source)
    write_atomically(folder / "copy.json", json.dumps(copy).encode(), 0o600)
    return SandboxRequest(
        tag=request.tag,
        namespace=plan.namespace,
        options=plan.options,
        steps=tuple(step.id for step in plan.steps),
        snapshot=folder / "copy.json",
        releases=folder / "releases",
        programs=binaries_of(minor, options.notify) if minor else binaries(notify=options.notify),
        controllers=controllers if is_real else {},
        timeout=options.timeout or (_REAL_SECONDS if is_real else _STAND_INS_SECONDS),
        keep=options.keep,
    )


def _what_is_proved(
    plan: Plan, order: SandboxRequest, result: RehearsalResult, recording: Recording
) -> Iterator[Finding]:
    if result.upgraded:
        server = "Kubernetes {}.{}".format(*recording.kubernetes) if recording.kubernetes else "Kubernetes"
        lines = [f"{server} took all {len(plan.steps)} steps, on a copy of {count(result.copied, 'object')}"]
        lines += [f"OLM's real controllers of {plan.to_version} came up healthy"] * bool(order.controllers)
        if result.rolled_back:
            lines.append("the rollback restored OLM's objects, and no custom resource lost a field")
        yield Finding(Code.REHEARSED, Severity.INFO, "this is proved:", evidence=tuple(lines))
    limits = tuple(_limits(order, recording))
    yield Finding(Code.NOT_REHEARSED, Severity.INFO, "this is not:", evidence=limits)


def _limits(order: SandboxRequest, recording: Recording) -> Iterator[str]:
    if order.controllers:
        yield "OLM with your own flags and variables: its programs ran with the release's"
        yield "operators' and catalogs' own programs: their pods were simulated"
    else:
        yield "that OLM's own programs work: its controllers and all pods were stand-ins"
    yield "image pulls, scheduling, the network, and your own permissions: it ran as an admin"
    hooks = [
        *recording.held(kinds.VALIDATING_WEBHOOK.ref("")),
        *recording.held(kinds.MUTATING_WEBHOOK.ref("")),
        *recording.held(kinds.MUTATING_POLICY.ref("")),
        *(each for each in recording.held(kinds.CRD.ref("")) if dig(each, "spec", "conversion", "webhook")),
    ]
    if hooks:
        names = some(list(map(name_of, hooks)), 6)
        yield f"these webhooks, conversions and mutating policies, which were left out: {names}"
    served = {kind for each in (recording.apis or {}).values() if isinstance(each, list) for kind in each}
    operands = filter(is_operand, map(defined_kind, recording.held(kinds.CRD.ref(""))))
    unread = {
        name: None
        for kind, name in (*_GUARDS.items(), *((kind, "custom resources") for kind in operands))
        if (recording.apis is None or kind in served)
        and not recording.covers(Read(kind.ref("", order.namespace)))
    }
    if unread:
        yield f"the cluster's {some(list(unread), 6)}, which could not be read"
    if not recording.kubernetes:
        yield "the cluster's version of Kubernetes, which a dump does not tell"
