"""Keeps one run's record up to date while its lock is held."""

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.formats import decode_run, encode_run
from kubectl_olm.engine.history.run import Actor, Attempt, AttemptKind, Run, State
from kubectl_olm.engine.history.store import first_record, make_room, record_ref
from kubectl_olm.engine.model import Checkpoint
from kubectl_olm.engine.settings import LockLostError, Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import Loss
from kubectl_olm.kube.objects import Obj, dig

_FLUSH_EVERY = 0.25  # steps that end together share a write
_KEPT_ATTEMPTS = 100


class Journal:
    def __init__(self, cluster: ClusterWriter, run: Run, actor: Actor) -> None:
        self.run = self._saved = run
        self._cluster, self._actor = cluster, actor
        self._writers = {run.holder, actor.holder}  # a record that names another has been taken over
        self._version: str | None = None
        self._writing = threading.Lock()

    @classmethod
    def begin(
        cls, cluster: ClusterWriter, checkpoint: Checkpoint, earlier: list[Run], actor: Actor
    ) -> "Journal":
        run, (*parts, record) = first_record(checkpoint, earlier, actor, cluster.now())
        journal = cls(cluster, run, actor)
        try:
            for part in parts:
                journal._create_part(part)
            with ignoring(409):  # the first reply may have been lost; `_read_version` tells whose it is
                journal._version = cluster.create(record)["metadata"]["resourceVersion"]
            journal._version = journal._version or journal._read_version()
        except OlmError as problem:
            message = f"nothing was changed, since no checkpoint could be written: {problem}"
            raise OlmError(message, code=Code.NO_CHECKPOINT) from problem
        with suppress(OlmError):  # the next run tries again
            make_room(cluster, earlier, run.subject)
        return journal

    def flushing(self) -> AbstractContextManager[None]:
        """Saves the record in the background. A kill may lose the last steps, which are safe to repeat."""
        return self._cluster.clock.every(_FLUSH_EVERY, self._flush)

    def step_done(self, step_id: str, seconds: float) -> None:
        key = "rollback_steps" if self.run.rolling_back else "steps"
        done: Obj = {key: getattr(self.run, key) | {step_id: round(seconds, 2)}}
        self.run = replace(self.run, **done)

    def begin_attempt(
        self,
        what: AttemptKind,
        losses: Iterable[Loss],
        options: Options | None = None,
        cause: str | None = None,
    ) -> None:
        """`cause` is the failure that ends this process's own attempt before it."""
        now, run = timestamp(self._cluster.now()), self.run
        *earlier, last = run.all_attempts
        if cause:
            last = replace(last, state=State.FAILED, ended=now, error=cause)
        new = Attempt(what=what, user=self._actor.user, started=now, reason=self._actor.reason)
        attempts = (*earlier, last, new)[-_KEPT_ATTEMPTS:]
        accepted = tuple(sorted({*(run.accepted or ()), *(loss.digest for loss in losses)}))
        run = replace(
            run, state=State.RUNNING, holder=self._actor.holder, attempts=attempts, accepted=accepted
        )
        if options is None:
            self.run = replace(run, ended=None, error=None)
        else:
            self.run = replace(
                run, rolling_back=True, rollback_options=options.document(), error=cause or run.error
            )
        self._flush()

    def end_attempt(self, state: State, cause: str | None) -> None:
        """A later rollback leaves the run's own end and its own error as they were."""
        now, run = timestamp(self._cluster.now()), self.run
        *earlier, last = run.all_attempts
        attempts = (*earlier, replace(last, state=state, ended=now, error=cause))
        own = [each.error for each in attempts if each.what is not AttemptKind.ROLLBACK][-1:] or [None]
        failure = own[0] or (None if state is State.ROLLED_BACK else cause)
        self.run = replace(run, state=state, ended=run.ended or now, error=failure, attempts=attempts)
        self._flush()

    def _create_part(self, part: Obj) -> None:
        try:
            self._cluster.create(part)
        except ApiError as problem:
            # With no record it is a dead run's, or ours after a lost reply.
            if problem.status != 409 or self._read_record():
                raise
            self._cluster.apply(part)

    def _read_record(self) -> Obj | None:
        """Reads it by a list, since the user needs that RBAC permission anyway."""
        ref = record_ref(self.run)
        found = self._cluster.items(kinds.CONFIG_MAP, ref.namespace, fields=f"metadata.name={ref.name}")
        return next(found, None)

    def _read_version(self) -> str:
        record, ref = self._read_record(), record_ref(self.run)
        if record is None:
            raise OlmError(f"{ref} is gone")
        if decode_run(dig(record, "data", "run.json"), str(ref)).holder not in self._writers:
            raise LockLostError(f"another run has written {ref}", code=Code.LOCK_LOST)
        return str(record["metadata"]["resourceVersion"])

    def _flush(self) -> None:
        def attempt() -> None:
            version, self._version = self._version or self._read_version(), None
            patch = {"metadata": {"resourceVersion": version}, "data": {"run.json": encode_run(run)}}
            self._version = self._cluster.patch(record_ref(run), patch)["metadata"]["resourceVersion"]

        with self._writing:
            if (run := self.run) is not self._saved:
                on_conflict(self._cluster, attempt)
                self._saved = run
