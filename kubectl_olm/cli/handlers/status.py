"""`status`. It has a module of its own, since scripts call it often and it needs few imports."""

import math

from kubectl_olm.cli.output.console import out, show_findings
from kubectl_olm.cli.output.plans import show_cluster
from kubectl_olm.cli.output.progress import Lines
from kubectl_olm.cli.output.status import show_status, status_document
from kubectl_olm.cli.session import Session
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.kube.finding import errors
from kubectl_olm.olm.health.status import wait_for_status


def status(session: Session, version: str | None, timeout: float, *, wait: bool) -> int:
    session.keys_on_error = {"installed": None, "version": None, "namespace": None, "healthy": False}
    if wait:
        session.refuse_snapshot()
    seconds = (timeout or math.inf) if wait else 0
    found, unfinished, more = wait_for_status(session.readable, session.namespace, version, seconds, Lines())
    findings = (*found.findings, *more)
    if session.is_text:
        show_cluster(out, cluster_of(session.readable))
        show_status(out, found)
        show_findings(out, findings)
    return session.finish(status_document(found, unfinished, findings), not found.healthy or errors(more))
