"""The child process that `fleet` starts for each context. There are many, so it imports little."""

import os
from pathlib import Path
from typing import Any

from kubectl_olm.cli.output.console import err, show_findings
from kubectl_olm.cli.session import Session
from kubectl_olm.kube.live.credentials import LOGINS, Outcome
from kubectl_olm.workflows.fleet.clusters import Member
from kubectl_olm.workflows.fleet.processes import run_as_child
from kubectl_olm.workflows.fleet.report import Report


def member(session: Session) -> int:
    run_as_child()


def connect(flags: dict[str, Any], login: dict[str, Outcome], log: Path | None, context: str) -> Member:
    """From here on, all that this process prints goes to `log`."""
    LOGINS.outcomes, LOGINS.are_unattended = login, True
    opened = os.open(log or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for descriptor in (1, 2):
        os.dup2(opened, descriptor)
    session = Session(flags | {"context": context, "verbose": 0})
    return Member(context, session.cluster, session.namespace, _log)


def _log(report: Report) -> None:
    show_findings(err, report.findings)
    err.line(report.summary, "Cluster:  ")
