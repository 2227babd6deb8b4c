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
from kubectl_olm.sandbox.node import Node, node_object
from kubectl_olm.sandbox.olm_operator import OlmOperator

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
        plane, stop, behaviour = ControlPlane(programs), threading.Event(), Behaviour()
        cleanup.callback(plane.processes.close)
        plane.start()

        def api(manager: str) -> Api:
            made = plane.api(manager)
            made.client.patience = 0  # the next round tries again
            cleanup.callback(made.client.close)
            return made

        kubelet = api("kubelet")
        sandbox = Sandbox(plane, behaviour, mirror := Mirror(kubelet, stop), threading.Lock())
        backend = Backend(mirror, behaviour, plane.serving_files)
        cleanup.callback(backend.server_close)
        cleanup.callback(backend.shutdown)
        kubelet.create(node_object(backend.server_port))
        olm = OlmOperator(api("olm"), mirror, behaviour, backend.server_port, plane.authority)
        duties: dict[kinds.Kind, Callable[[Obj], None]] = {
            kinds.POD: Node(kubelet, mirror, behaviour).tend,
            kinds.OPERATOR_GROUP: olm.tend_group,
            kinds.CATALOG: partial(tend_catalog, api("catalog"), mirror, behaviour),
            kinds.CSV: olm.tend_csv,
            kinds.API_SERVICE: olm.tend_api_service,
        }
        worker = threading.Thread(target=_reconcile, args=(sandbox, duties, stop), daemon=True)
        worker.start()
        cleanup.callback(worker.join)
        cleanup.callback(stop.set)
        yield sandbox


def _reconcile(
    sandbox: Sandbox, duties: dict[kinds.Kind, Callable[[Obj], None]], stop: threading.Event
) -> None:
    mirror = sandbox.mirror
    while not stop.is_set():
        mirror.changed.wait(_TICK)
        mirror.changed.clear()
        with sandbox.pause:
            for kind, tend in duties.items():
                for obj in mirror.all(kind):
                    try:
                        tend(obj)
                    except OlmError as problem:
                        if getattr(problem, "status", None) in (404, 409):  # a missed event
                            with suppress(OlmError):
                                mirror.refresh_all()
