import socket
import sys
import threading
from pathlib import Path

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.watch_cache import WatchCache
from tests.support import judge
from tests.support.cluster import eventually, finished, spawn
from tests.support.offline import olm
from tests.support.operators import Operator, namespace

_HOLDER = """
import pathlib, sys, time
from kubectl_olm.sandbox.sandbox import running_sandbox
with running_sandbox(pathlib.Path(sys.argv[1])) as sandbox:
    print(sandbox.control_plane.folder, sandbox.control_plane.port, flush=True)
    time.sleep(120)
"""


def test_it_cleans_up_even_when_killed(programs):
    holder = spawn([sys.executable, "-c", _HOLDER, programs], None)
    folder, port = holder.stdout.readline().split()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(port))) == 0

    assert listens()
    holder.kill()
    finished(holder, None)
    eventually(lambda: not Path(folder).exists() and not listens())


def test_incomplete_assets_are_a_clear_error(tmp_path):
    assert "lacks etcd, kube-apiserver" in olm("demo", expect=1, KUBEBUILDER_ASSETS=tmp_path).err


def test_the_mirror_keeps_what_is_created_while_it_lists(small, monkeypatch):
    small.add(namespace("operators"))
    api, stop, late = small.plane.api("test"), threading.Event(), Operator("late").deployment()
    cache, real_items = WatchCache(api, stop), api.items

    def overtaken(kind, **query):
        listed = list(real_items(kind, **query))
        if threading.current_thread() is threading.main_thread():
            small.add(late)
            eventually(lambda: cache.all(kinds.DEPLOYMENT))
            stop.set()  # no later event may make up for a loss
        return listed

    monkeypatch.setattr(api, "items", overtaken)
    try:
        cache.refresh(kinds.DEPLOYMENT)
        assert list(map(Ref.of, cache.all(kinds.DEPLOYMENT))) == [Ref.of(late)]
    finally:
        stop.set()
        api.client.close()


def test_the_judge_excuses_a_clean_restart_and_no_crash(small):
    small.install("v0.31.0")
    (pod,) = small.sandbox.cache.running("olm-operator")

    def restart(exit_code):
        last = {"ready": False, "lastState": {"terminated": {"exitCode": exit_code}}}
        states = [each | last for each in pod["status"]["containerStatuses"]]
        status = {"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": states}
        small.api.patch(Ref.of(pod), {"status": status}, "status")

    restart(0)
    judge.assert_running(small)
    restart(2)
    with pytest.raises(AssertionError, match="a pod of olm-operator is not ready"):
        judge.assert_running(small)
