"""A real control plane with the stand-ins attached."""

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
from kubectl_olm.sandbox.node_server import Backend, serving
from kubectl_olm.sandbox.simulated_olm import OlmOperator, tend_catalog
from kubectl_olm.sandbox.watch_cache import WatchCache

_TICK = 0.05


@dataclass(frozen=True)
class Sandbox:
    control_plane: ControlPlane
    behaviour: Behaviour
    cache: WatchCache
    pause: threading.Lock  # while held, the stand-ins do nothing


@contextmanager
def running_sandbox(programs: Path, *, for_rehearsal: bool = False) -> Iterator[Sandbox]:
    with ExitStack() as cleanup:
        plane = ControlPlane(programs, for_rehearsal=for_rehearsal)
        cleanup.callback(plane.processes.close)
        plane.start()
        yield attach_node(cleanup, plane, None)


def machinery_api(cleanup: ExitStack, plane: ControlPlane, manager: str) -> Api:
    api = plane.api(manager)
    api.retry_seconds = 0  # the next round tries again
    cleanup.callback(api.client.close)
    return api


def attach_node(cleanup: ExitStack, plane: ControlPlane, runtime: Runtime | None) -> Sandbox:
    """Where no runtime runs OLM's controllers, their stand-ins are attached as well."""
    api, stop, behaviour = partial(machinery_api, cleanup, plane), threading.Event(), Behaviour()
    kubelet = api("kubelet")
    sandbox = Sandbox(plane, behaviour, cache := WatchCache(kubelet, stop), threading.Lock())
    backend = Backend(cache, behaviour, runtime)
    port = cleanup.enter_context(
        serving(("127.0.0.1", 0), plane.serving_files, backend.answer, backend.forward)
    )
    kubelet.create(node_object(port))
    node = Node(kubelet, cache, behaviour, runtime)
    duties: dict[kinds.Kind, Callable[[Obj], None]] = {kinds.POD: node.tend}
    if runtime is None:
        olm = OlmOperator(api("olm"), cache, behaviour, port, plane.authority)
        duties |= {
            OPERATOR_GROUP: olm.tend_group,
            CATALOG: partial(tend_catalog, api("catalog"), cache, behaviour),
            CSV: olm.tend_csv,
            kinds.API_SERVICE: olm.tend_api_service,
        }
    worker = threading.Thread(target=_reconcile, args=(sandbox, node, duties, stop), daemon=True)
    worker.start()
    cleanup.callback(worker.join)
    cleanup.callback(stop.set)
    return sandbox


def _reconcile(
    sandbox: Sandbox, node: Node, duties: dict[kinds.Kind, Callable[[Obj], None]], stop: threading.Event
) -> None:
    cache = sandbox.cache
    while not stop.is_set():
        cache.changed.wait(_TICK)
        cache.changed.clear()
        with sandbox.pause:
            node.stop_vanished()
            for kind, tend in duties.items():
                for obj in cache.all(kind):
                    try:
                        tend(obj)
                    except OlmError as problem:
                        if getattr(problem, "status", None) in (404, 409):  # a missed event
                            with suppress(OlmError):
                                cache.refresh_all()
