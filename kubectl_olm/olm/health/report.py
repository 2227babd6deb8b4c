"""Reads what `status` shows, which is also where every plan starts."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.run import (
    Run,
    unfinished_finding,
    unfinished_runs,
)
from kubectl_olm.engine.history.store import read_runs, runs_in
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, Severity, warning
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_evidence
from kubectl_olm.olm.health.components import failures_of, status_of
from kubectl_olm.olm.health.installation import crd_refs
from kubectl_olm.olm.health.operators import count_operators, read_operators
from kubectl_olm.olm.health.packages_api import read_why_down
from kubectl_olm.olm.health.status import Status
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.locate import locate
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.reads import read_health
from kubectl_olm.olm.v1 import V1_CRD
from kubectl_olm.olm.versions.facts import known_facts


def read_olm(reader: Reader, hint: str | None) -> None:
    reader.get(*crd_refs(known_facts()))
    if namespace := locate(reader, hint):
        read_health(reader, namespace)
    else:
        reader.get(V1_CRD, record_failure=False)


def read_status(cluster: ClusterReader, hint: str | None) -> tuple[Status, Run | None, list[Finding]]:
    """OLM's status, the newest unfinished run, and findings about runs."""
    reader, history = Reader(cluster, lenient=True), Reader(cluster)
    read_runs(history)
    reader.items(CATALOG)
    read_operators(reader)
    read_olm(reader, hint)
    read_why_down(reader, reader.snapshot())
    read_evidence(reader, reader.answer(failures_of).values())
    status = reader.answer(lambda snapshot: status_of(snapshot, known_facts()))
    status = replace(status, operators=count_operators(OlmSnapshot.of(reader.snapshot())))
    try:
        runs = unfinished_runs(runs_in(history.snapshot()))
    except OlmError as problem:
        return status, None, [warning(Code.CANNOT_READ, problem.message, None, problem.fix)]
    findings = [replace(unfinished_finding(run), severity=Severity.WARNING) for run in runs]
    return status, runs[-1] if runs else None, findings
