"""A real control plane with the stand-ins attached."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kubectl_olm.cluster.api import Api
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import Obj
from kubectl_olm.sandbox.backend import Backend
from kubectl_olm.sandbox.behaviour import Behaviour
from kubectl_olm.sandbox.catalog_operator import tend_catalog
from kubectl_olm.sandbox.control_plane import ControlPlane
from kubectl_olm.sandbox.mirror import Mirror
from kubectl_olm.sandbox.node import Node, Runtime, node_object
from kubectl_olm.sandbox.olm_operator import OlmOperator
from kubectl_olm.sandbox.tls_server import serving

_TICK = 0.05


@dataclass(frozen=True)
class Sandbox:
    control_plane: ControlPlane
    behaviour: Behaviour
    mirror: Mirror
    pause: threading.Lock  # while held, the stand-ins do nothing


@contextmanager
def running_sandbox(programs: Path) -> Iterator[Sandbox]:
    with ExitStack() as cleanup:
        plane = ControlPlane(programs)
        cleanup.callback(plane.processes.close)
        plane.start()
        yield attach_node(cleanup, plane, None)


def machinery_api(cleanup: ExitStack, plane: ControlPlane, manager: str) -> Api:
    api = plane.api(manager)
    api.client.patience = 0  # the next round tries again
    cleanup.callback(api.client.close)
    return api


def attach_node(cleanup: ExitStack, plane: ControlPlane, runtime: Runtime | None) -> Sandbox:
    """Where no runtime runs OLM's controllers, their stand-ins are attached as well."""
    api, stop, behaviour = partial(machinery_api, cleanup, plane), threading.Event(), Behaviour()
    kubelet = api("kubelet")
    sandbox = Sandbox(plane, behaviour, mirror := Mirror(kubelet, stop), threading.Lock())
    backend = Backend(mirror, behaviour, runtime)
    port = cleanup.enter_context(serving(("127.0.0.1", 0), plane.serving_files, backend.answer))
    kubelet.create(node_object(port))
    node = Node(kubelet, mirror, behaviour, runtime)
    duties: dict[kinds.Kind, Callable[[Obj], None]] = {kinds.POD: node.tend}
    if runtime is None:
        olm = OlmOperator(api("olm"), mirror, behaviour, port, plane.authority)
        duties |= {
            kinds.OPERATOR_GROUP: olm.tend_group,
            kinds.CATALOG: partial(tend_catalog, api("catalog"), mirror, behaviour),
            kinds.CSV: olm.tend_csv,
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
    mirror = sandbox.mirror
    while not stop.is_set():
        mirror.changed.wait(_TICK)
        mirror.changed.clear()
        with sandbox.pause:
            node.stop_vanished()
            for kind, tend in duties.items():
                for obj in mirror.all(kind):
                    try:
                        tend(obj)
                    except OlmError as problem:
                        if getattr(problem, "status", None) in (404, 409):  # a missed event
                            with suppress(OlmError):
                                mirror.refresh_all()
