"""Where runs are kept: the record in a ConfigMap, the checkpoint in Secrets."""

import base64
from dataclasses import replace

from kubectl_olm.base.clock import timestamp
from kubectl_olm.engine.history.formats import (
    FIRST_SUBJECT,
    UnreadableRunError,
    decode_checkpoint,
    decode_run,
    encode_checkpoint,
    encode_run,
)
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE, LOCK, MANAGED_BY_LABELS, live_holder
from kubectl_olm.engine.history.run import (
    Actor,
    Attempt,
    AttemptKind,
    Run,
    State,
    latest_in_effect,
    unfinished_runs,
)
from kubectl_olm.engine.model import Checkpoint, Subject
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.finding import fix_options
from kubectl_olm.kube.objects import Obj, dig, labels_of
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, UnknownError

KEPT_RUNS = 10  # of each subject
PART_BYTES = 900_000  # a Secret holds 1 MiB


def read_runs(reader: Reader) -> None:
    reader.items(kinds.CONFIG_MAP, HISTORY_NAMESPACE)
    reader.get(LOCK)


def runs_in(snapshot: Snapshot) -> list[Run]:
    """Oldest first. A run that says it is running but holds no lock was interrupted."""
    try:
        records = snapshot.strict().all(kinds.CONFIG_MAP, HISTORY_NAMESPACE)
    except UnknownError as problem:
        raise UnknownError(f"cannot read the record of runs: {problem}", code=problem.code) from problem
    runs = [
        decode_run(dig(each, "data", "run.json"), str(Ref.of(each)))
        for each in records
        if labels_of(each).keys() & {"kubectl-olm/run", "kubectl-olm/change"}
    ]
    holder = live_holder(snapshot.lenient().get(LOCK), snapshot.now)
    return [
        replace(run, state=State.INTERRUPTED)
        if run.state is State.RUNNING and run.holder != holder and not snapshot.why_unknown(LOCK)
        else run
        for run in sorted(runs, key=lambda run: int(run.id))
    ]


def known_unfinished_runs(snapshot: Snapshot) -> list[Run]:
    """Empty if the records cannot be read: a plan may be made without that permission, but no run."""
    return unfinished_runs(runs_in(snapshot)) if snapshot.knows(kinds.CONFIG_MAP, HISTORY_NAMESPACE) else []


def read_history(cluster: ClusterReader) -> Snapshot:
    reader = Reader(cluster)
    read_runs(reader)
    return reader.snapshot()


def load_checkpoint(cluster: ClusterReader, run: Run, subject: Subject) -> Checkpoint:
    parts = [dig(secret, "data", "part") for secret in workers.map(cluster.get, _part_refs(run))]
    try:  # a missing part makes the archive a damaged one
        return decode_checkpoint(b"".join(base64.b64decode(part or "") for part in parts), str(run), subject)
    except UnreadableRunError as problem:
        fix = problem.fix or _without_checkpoint(run, subject)
        raise UnreadableRunError(problem.message, fix, code=problem.code) from problem


def _without_checkpoint(run: Run, subject: Subject) -> str:
    if run.subject == FIRST_SUBJECT:
        return "go to a release directly: kubectl olm upgrade VERSION --allow unfinished-run"
    stored = f"configmaps,secrets -n {HISTORY_NAMESPACE} -l kubectl-olm/{_record_type(run)}={int(run.id)}"
    forget = f"then give that run up: kubectl delete {stored}"
    return fix_options(subject.where_to_look, forget if run.unfinished else None)


def first_record(
    checkpoint: Checkpoint, earlier: list[Run], actor: Actor, now: float
) -> tuple[Run, list[Obj]]:
    """A new run, and its objects. The ConfigMap is last: it makes the run exist."""
    plan, data = checkpoint.plan, encode_checkpoint(checkpoint)
    parts = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
    first = Attempt(what=AttemptKind.RUN, user=actor.user, started=timestamp(now), reason=actor.reason)
    run = Run(
        id=str(int(earlier[-1].id) + 1 if earlier else 1),
        subject=plan.subject.key,
        companions=plan.subject.companions(checkpoint),
        operation=plan.operation,
        from_version=plan.from_version,
        to_version=plan.to_version,
        state=State.RUNNING,
        user=actor.user,
        holder=actor.holder,
        started=timestamp(now),
        total_steps=len(plan.steps),
        parts=len(parts),
        attempts=(first,),
        accepted=tuple(sorted(loss.digest for loss in plan.losses)),
    )
    secrets = [
        _stored(ref, run, {"part": base64.b64encode(part).decode()})
        for ref, part in zip(_part_refs(run), parts, strict=True)
    ]
    return run, [*secrets, _stored(record_ref(run), run, {"run.json": encode_run(run)})]


def make_room(cluster: ClusterWriter, earlier: list[Run], subject: str) -> None:
    """Deletes a subject's oldest runs, but never the one that a rollback would undo."""
    own = [run for run in earlier if run.subject == subject]
    spare = [run for run in own if run is not latest_in_effect(own)]
    for run in spare[: max(0, len(own) + 1 - KEPT_RUNS)]:
        for ref in (*_part_refs(run), record_ref(run)):
            cluster.delete(ref)


def record_ref(run: Run) -> Ref:
    return kinds.CONFIG_MAP.ref(f"{_record_type(run)}-{run.id}", HISTORY_NAMESPACE)


def _part_refs(run: Run) -> list[Ref]:
    name = record_ref(run).name
    return [kinds.SECRET.ref(f"{name}-{part}", HISTORY_NAMESPACE) for part in range(run.parts)]


def _record_type(run: Run) -> str:
    """Names a run's objects and label. The first release takes each kubectl-olm/run for a run of OLM."""
    return "run" if run.subject == FIRST_SUBJECT else "change"


def _stored(ref: Ref, run: Run, data: Obj) -> Obj:
    labels = MANAGED_BY_LABELS | {f"kubectl-olm/{_record_type(run)}": run.id}
    return ref.bare_object(labels=labels) | {"data": data}
