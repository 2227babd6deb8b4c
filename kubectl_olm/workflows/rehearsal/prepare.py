"""`rehearse`: plans on the source cluster, which it only reads, then has a copy upgraded and rolled back."""

import json
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kubectl_olm.base.cache import write_atomically
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.model import Plan
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.recorded.cluster import RecordedCluster
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.sandbox.binaries import binaries, binaries_of
from kubectl_olm.sandbox.processes import why_no_isolation
from kubectl_olm.sandbox.real.programs import installed_programs
from kubectl_olm.snapshots.capture import Scope, capture
from kubectl_olm.snapshots.document import snapshot_document
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release, require_installed
from kubectl_olm.workflows.rehearsal.limits import proof
from kubectl_olm.workflows.rehearsal.order import Order, Result
from kubectl_olm.workflows.rehearsal.process import run_in_a_process

_STAND_INS_SECONDS, _REAL_SECONDS = 30.0, 300.0


@dataclass(frozen=True, kw_only=True)
class Staging:
    stand_ins: bool  # even where the real controllers are installed
    keep: bool
    timeout: float | None
    notify: Callable[[str], None]


class Rehearsal:
    def __init__(self, cluster: ClusterReader, request: ReleaseRequest) -> None:
        if not isinstance(cluster, RecordedCluster):
            cluster = capture(cluster, {}, Scope(namespace=request.namespace, logs=False, catalogs=False))[0]
        self._cluster, self._request = cluster, request
        self.proposal = require_installed(propose_release(cluster, request))
        self.is_real = False

    @property
    def plan(self) -> Plan:
        return self.proposal.plan

    def run(self, staging: Staging) -> Result:
        plan, recording = self.plan, self._cluster.recording
        tags = {self._request.tag, *installation_of(self.proposal.snapshot, known_facts()).versions}
        with tempfile.TemporaryDirectory(prefix="kubectl-olm-rehearsal-") as name:
            folder, pulled = Path(name), set()
            for tag in tags:
                with suppress(OlmError):  # the plan has said so
                    self._request.source.pull(tag, folder / "releases")
                    pulled.add(tag)
            controllers = {} if staging.stand_ins else installed_programs()
            self.is_real = (
                bool(plan.from_version) and tags <= pulled & controllers.keys() and not why_no_isolation()
            )
            copy = snapshot_document(self._cluster, CatalogReader(self._cluster, {}), self._request.source)
            write_atomically(folder / "copy.json", json.dumps(copy).encode(), 0o600)
            minor = recording.kubernetes
            order = Order(
                tag=self._request.tag,
                namespace=plan.namespace,
                options=plan.options,
                steps=tuple(step.id for step in plan.steps),
                snapshot=folder / "copy.json",
                releases=folder / "releases",
                programs=binaries_of(minor, staging.notify) if minor else binaries(notify=staging.notify),
                controllers=controllers if self.is_real else {},
                timeout=staging.timeout or (_REAL_SECONDS if self.is_real else _STAND_INS_SECONDS),
                keep=staging.keep,
            )
            result = run_in_a_process(order)
        return replace(result, findings=[*result.findings, *proof(plan, order, result, recording)])
