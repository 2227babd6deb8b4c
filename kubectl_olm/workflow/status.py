"""Reads what `status` shows, which is also where every plan starts."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.locate import locate
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import CLUSTER_IDENTITY, read_events, read_health
from kubectl_olm.diagnosis.health import status_of, troubles_of
from kubectl_olm.diagnosis.installation import crd_refs
from kubectl_olm.diagnosis.pods import Trouble
from kubectl_olm.execution.journal import read_runs, runs_in
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.finding import Finding, Severity, error, warning
from kubectl_olm.model.objects import Obj, uid_of
from kubectl_olm.model.run import WAYS_ON, Run, State, last_standing
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.status import Status
from kubectl_olm.model.text import redact
from kubectl_olm.releases.facts import known_facts


def read_olm(reader: Reader, hint: str | None) -> None:
    reader.get(*crd_refs(known_facts()))
    if namespace := locate(reader, hint):
        read_health(reader, namespace)


def read_evidence(reader: Reader, troubles: Iterable[Trouble]) -> None:
    for trouble in troubles:
        read_events(reader, trouble.ref)
        if trouble.container:
            reader.log(trouble.ref, trouble.container, trouble.restarted)


def read_status(api: Api, hint: str | None) -> tuple[Status, Run | None, list[Finding]]:
    """OLM's status, the unfinished run if there is one, and findings about that."""
    reader, journal = Reader(api), Reader(api)
    read_runs(journal)
    reader.items(kinds.CATALOG)
    read_olm(reader, hint)
    read_evidence(reader, troubles_of(reader.snapshot()).values())
    status = status_of(reader.snapshot(), known_facts())
    try:
        run = unfinished_run(journal.snapshot())
    except OlmError as problem:
        return status, None, [warning("cannot-read", problem.message, None, problem.fix)]
    if run:
        return status, run, [replace(unfinished_finding(run), severity=Severity.WARNING)]
    gaps = journal.snapshot().unseen[:1]
    return status, None, [warning("cannot-read", f"runs are unknown; could not {gap}") for gap in gaps]


def unfinished_run(snapshot: Snapshot) -> Run | None:
    run = last_standing(runs_in(snapshot))
    return run if run and run.unfinished else None


def unfinished_finding(run: Run) -> Finding:
    what = f"{'the rollback of ' if run.rolling_back else ''}{run}"
    if run.state is State.RUNNING:
        return error(
            "unfinished-run",
            f"{what} is under way, held by {run.holder}",
            None,
            f"wait for it; if it has died, {WAYS_ON}",
        )
    fix = f"{WAYS_ON}; another change needs --allow unfinished-run"
    return error("unfinished-run", f"{what} is unfinished ({run.state})", None, fix)


def cluster_of(api: Api, snapshot: Snapshot | None = None) -> Obj:
    server = redact(api.client.connection.server)
    identity = uid_of(snapshot.get(CLUSTER_IDENTITY)) if snapshot else None
    return {"id": identity or server, "server": server, "context": api.client.connection.context}
