"""Starts a control plane, and runs the simulated node and OLM controllers against it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.kinds import CATALOG, CSV, OPERATOR_GROUP
from kubectl_olm.sandbox.control_plane import ControlPlane
from kubectl_olm.sandbox.node import Behaviour, Node, Runtime, node_object
from kubectl_olm.sandbox.node_server import NodeServer, serving
from kubectl_olm.sandbox.simulated_olm import OlmOperator, reconcile_catalog
from kubectl_olm.sandbox.watch_cache import WatchCache

_TICK = 0.05


@dataclass(frozen=True)
class Sandbox:
    control_plane: ControlPlane
    behaviour: Behaviour
    cache: WatchCache
    pause: threading.Lock  # while held, the simulated controllers do nothing


@contextmanager
def running_sandbox(programs: Path, *, for_rehearsal: bool = False) -> Iterator[Sandbox]:
    with ExitStack() as cleanup:
        plane = ControlPlane(programs, for_rehearsal=for_rehearsal)
        cleanup.callback(plane.processes.close)
        plane.start()
        yield attach_node(cleanup, plane, None)


def internal_api(cleanup: ExitStack, plane: ControlPlane, manager: str) -> Api:
    api = plane.api(manager)
    api.retry_seconds = 0  # the next round tries again
    cleanup.callback(api.client.close)
    return api


def attach_node(cleanup: ExitStack, plane: ControlPlane, runtime: Runtime | None) -> Sandbox:
    """Starts the node. Without a runtime to run OLM's controllers, starts the simulated ones too."""
    api, stop, behaviour = partial(internal_api, cleanup, plane), threading.Event(), Behaviour()
    kubelet = api("kubelet")
    sandbox = Sandbox(plane, behaviour, cache := WatchCache(kubelet, stop), threading.Lock())
    server = NodeServer(cache, behaviour, runtime)
    https = serving(("127.0.0.1", 0), plane.serving_files, server.answer, server.forward)
    port = cleanup.enter_context(https)
    kubelet.create(node_object(port))
    node = Node(kubelet, cache, behaviour, runtime)
    reconcilers: dict[kinds.Kind, Callable[[Obj], None]] = {kinds.POD: node.reconcile}
    if runtime is None:
        olm = OlmOperator(api("olm"), cache, behaviour, port, plane.authority)
        reconcilers |= {
            OPERATOR_GROUP: olm.reconcile_group,
            CATALOG: partial(reconcile_catalog, api("catalog"), cache, behaviour),
            CSV: olm.reconcile_csv,
            kinds.API_SERVICE: olm.reconcile_api_service,
        }
    worker = threading.Thread(target=_reconcile_loop, args=(sandbox, node, reconcilers, stop), daemon=True)
    worker.start()
    cleanup.callback(worker.join)
    cleanup.callback(stop.set)
    return sandbox


def _reconcile_loop(
    sandbox: Sandbox, node: Node, reconcilers: dict[kinds.Kind, Callable[[Obj], None]], stop: threading.Event
) -> None:
    cache = sandbox.cache
    while not stop.is_set():
        cache.changed.wait(_TICK)
        cache.changed.clear()
        with sandbox.pause:
            node.stop_force_deleted()
            for kind, reconcile in reconcilers.items():
                for obj in cache.all(kind):
                    try:
                        reconcile(obj)
                    except OlmError as problem:
                        if getattr(problem, "status", None) in (404, 409):  # a missed event
                            with suppress(OlmError):
                                cache.refresh_all()
