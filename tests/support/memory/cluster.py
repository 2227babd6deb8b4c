"""Offers what a test uses of a sandbox's Cluster. Commands run in this process, one step at a time."""

import io
import itertools
from concurrent.futures import Executor, Future
from contextlib import redirect_stderr, redirect_stdout
from functools import cache

import pytest

from kubectl_olm.cli.main import run
from kubectl_olm.cli.session import Session
from kubectl_olm.engine.history.lock import DURATION
from kubectl_olm.engine.running import executor
from kubectl_olm.sandbox.node import Behaviour
from kubectl_olm.sandbox.samples import sample_files
from kubectl_olm.subjects.olm_release.releases.source import Source
from tests.support.cluster import Result
from tests.support.interrupting import Writes
from tests.support.memory.api import MemoryApi
from tests.support.memory.clock import KilledError
from tests.support.memory.controllers import reconcile
from tests.support.memory.store import Store
from tests.support.operators import namespace


class _SerialExecutor(Executor):
    def __init__(self, *settings):
        """A seed then gives the same order of writes every time."""

    def submit(self, task, *arguments):
        future = Future()
        try:
            future.set_result(task(*arguments))
        except BaseException as problem:
            future.set_exception(problem)
        return future


class _Killer(Writes):
    def __init__(self, write):
        super().__init__()
        self._write = write

    def at(self, name, moment):
        is_due = (
            name.endswith(self._write) if isinstance(self._write, str) else len(self.names) == self._write
        )
        if is_due and moment == "after":
            self.killed.set()
            raise KilledError


class _CachedSource(Source):
    load = cache(Source.load)


class MemoryCluster:
    api_type = MemoryApi

    def __init__(self, source):
        self.source, self.store, self.behaviour = source, Store(), Behaviour()
        self.store.controllers = lambda: reconcile(self.store, self.behaviour.crashing)
        self.api = MemoryApi(self.store, "test")
        self.add(namespace("default"), namespace("kube-system"))

    def install(self, tag):
        creator = MemoryApi(self.store, "kubectl-create")
        for obj in itertools.chain(*sample_files(tag).values()):
            creator.create(obj)
        return self

    def get(self, ref):
        return self.api.get(ref)

    def add(self, *objects):
        return [self.api.apply(obj) for obj in objects][-1]

    def api_of(self, manager):
        return MemoryApi(self.store, manager)

    def settle(self):
        self.store.controllers()

    def expire_lock(self):
        self.store.clock.wait(DURATION)

    def olm(self, *words, expect=0, faults=None):
        api, out, err = self.api_type(self.store, faults=faults), io.StringIO(), io.StringIO()
        if isinstance(faults, _Killer):
            faults.killed = api.killed
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.setattr(Session, "cluster", api)
            patch.setattr(Session, "source", _CachedSource(str(self.source)))
            patch.setattr(executor, "ThreadPoolExecutor", _SerialExecutor)
            result = Result(run(list(words)), out.getvalue(), err.getvalue())
        assert expect in (None, result.code), result.err
        return result

    def report(self, *words, **settings):
        return self.olm(*words, "-o", "json", **settings)

    def kill(self, words, write):
        """Kills the command after the write of that name or number, and says whether it got that far."""
        try:
            self.olm(*words, expect=None, faults=_Killer(write))
        except KilledError:
            self.expire_lock()
            return True
        return False

    def states(self):
        return [each["state"] for each in self.report("history").json["runs"]]
