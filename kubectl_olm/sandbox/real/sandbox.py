"""A real control plane, on which OLM's own programs run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from kubectl_olm.kube.objects import Obj
from kubectl_olm.sandbox.control_plane import ControlPlane
from kubectl_olm.sandbox.real.network import GATEWAY, NameServer, Network
from kubectl_olm.sandbox.real.registry import Registry
from kubectl_olm.sandbox.real.runtime import Runtime
from kubectl_olm.sandbox.sandbox import Sandbox, attach_node, machinery_api


@contextmanager
def running_real_sandbox(
    kubernetes: Path, olm: Mapping[str, Path], vetted: Callable[[Obj], Obj] | None = None
) -> Iterator[tuple[Sandbox, Registry]]:
    """The calling process must be isolated, and can have one of these at a time.

    For a copy of a cluster, `vetted` gives the pod that is run in place of each of its own.
    """
    with ExitStack() as cleanup:
        plane = ControlPlane(kubernetes, GATEWAY, for_a_copy=bool(vetted))
        cleanup.callback(plane.processes.close)
        network = cleanup.enter_context(closing(Network(plane.processes)))
        plane.start()
        api = machinery_api(cleanup, plane, "kubelet")
        cleanup.callback(cleanup.enter_context(NameServer(api)).shutdown)
        runtime = cleanup.enter_context(closing(Runtime(api, plane, network, olm)))
        runtime.vetted = vetted or runtime.vetted
        yield attach_node(cleanup, plane, runtime), runtime.registry
