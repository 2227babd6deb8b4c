"""Keeps runs in the cluster: the state in a ConfigMap, the checkpoint in Secrets."""

import base64
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.reader import Reader, workers
from kubectl_olm.execution import stored_format
from kubectl_olm.execution.lock import LOCK, OURS, live_holder
from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import Obj, dig, labels_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import Run, State
from kubectl_olm.model.snapshot import Snapshot

KEPT_RUNS = 10
PART_BYTES = 900_000  # a Secret holds 1 MiB
_RUN_LABEL = "kubectl-olm/run"
_COALESCE_SECONDS = 0.25


def read_runs(reader: Reader) -> None:
    reader.items(kinds.CONFIG_MAP, LOCK.namespace, _RUN_LABEL)
    reader.get(LOCK)


def runs_in(snapshot: Snapshot) -> list[Run]:
    """Oldest first. A run that says it is running but holds no lock was interrupted."""
    records = (
        each for each in snapshot.all(kinds.CONFIG_MAP, LOCK.namespace) if _RUN_LABEL in labels_of(each)
    )
    runs = [stored_format.decode_run(dig(each, "data", "run.json"), str(Ref.of(each))) for each in records]
    holder = live_holder(snapshot.get(LOCK), snapshot.now)
    known = snapshot.could_see(kinds.LEASE, LOCK.namespace)
    return [
        replace(run, state=State.INTERRUPTED)
        if known and run.state is State.RUNNING and run.holder != holder
        else run
        for run in sorted(runs, key=lambda run: int(run.id))
    ]


def list_runs(api: Api) -> list[Run]:
    reader = Reader(api)
    read_runs(reader)
    snapshot = reader.snapshot()
    if not snapshot.could_see(kinds.CONFIG_MAP):
        raise OlmError(
            f"cannot read the record of runs: could not {snapshot.unseen[-1]}", code="permission-denied"
        )
    return runs_in(snapshot)


def load_checkpoint(api: Api, run: Run) -> Checkpoint:
    parts = [dig(secret, "data", "part") for secret in workers.map(api.get, _part_refs(run))]
    if not all(parts):
        raise stored_format.damaged_checkpoint(str(run))
    return stored_format.decode_checkpoint(b"".join(map(base64.b64decode, parts)), str(run))


def checkpoint_objects(run: Run, checkpoint: Checkpoint) -> tuple[Run, list[Obj]]:
    """The run with its number of parts, and its objects. The ConfigMap is last: it makes the run exist."""
    data = stored_format.encode_checkpoint(checkpoint)
    parts = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
    run = replace(run, parts=len(parts))
    secrets = [
        _stored(ref, run, {"part": base64.b64encode(part).decode()})
        for ref, part in zip(_part_refs(run), parts, strict=True)
    ]
    return run, [*secrets, _record(run)]


def forget_old(api: Api, earlier: list[Run]) -> None:
    """Makes room for one more."""
    for run in earlier[: -(KEPT_RUNS - 1)]:
        for ref in (*_part_refs(run), Ref.of(_record(run))):
            api.delete(ref)


def _part_refs(run: Run) -> list[Ref]:
    return [kinds.SECRET.ref(f"run-{run.id}-{part}", LOCK.namespace) for part in range(run.parts)]


def _record(run: Run) -> Obj:
    return _stored(
        kinds.CONFIG_MAP.ref(f"run-{run.id}", LOCK.namespace),
        run,
        {"run.json": stored_format.encode_run(run)},
    )


def _stored(ref: Ref, run: Run, data: Obj) -> Obj:
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": OURS | {_RUN_LABEL: run.id}}
    return {"apiVersion": ref.api_version, "kind": ref.kind, "metadata": metadata, "data": data}


class Journal:
    def __init__(self, api: Api, run: Run) -> None:
        self.run = self._saved = run
        self._api = api
        self._timer: threading.Timer | None = None
        self._writing = threading.Lock()

    def save(self, **changes: Any) -> None:
        self.run = replace(self.run, **changes)
        self._flush()

    def step_done(self, step_id: str, seconds: float) -> None:
        """Steps that end together share a write. Losing one is harmless: a step is safe to run twice."""
        field = "rollback_steps" if self.run.rolling_back else "steps"
        done: Obj = {field: getattr(self.run, field) | {step_id: round(seconds, 2)}}
        self.run = replace(self.run, **done)
        if self._timer is None:
            self._timer = threading.Timer(_COALESCE_SECONDS, self._flush_quietly)
            self._timer.daemon = True
            self._timer.start()

    def _flush_quietly(self) -> None:
        self._timer = None
        with suppress(OlmError):
            self._flush()

    def _flush(self) -> None:
        with self._writing:
            if (run := self.run) is not self._saved:
                self._api.apply(_record(run))
                self._saved = run
