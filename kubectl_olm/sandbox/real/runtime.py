"""The node's container runtime: runs a pod as processes if we have its programs, else simulates it."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import Obj, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.control_plane import ControlPlane
from kubectl_olm.sandbox.node import PodRun
from kubectl_olm.sandbox.real.container import Container, PodContext
from kubectl_olm.sandbox.real.network import GATEWAY, NameServer, Network, answering_webhooks
from kubectl_olm.sandbox.real.programs import Registry
from kubectl_olm.sandbox.real.volumes import fill_volumes
from kubectl_olm.sandbox.sandbox import Sandbox, attach_node, internal_api


class Runtime:
    def __init__(self, api: Api, plane: ControlPlane, network: Network, programs: Mapping[str, Path]) -> None:
        self.api, self.plane, self.network = api, plane, network
        self.registry = Registry(programs, plane.folder / "empty-catalog")
        self.registry.empty.mkdir()
        self.sanitize: Callable[[Obj], Obj] = lambda pod: pod
        self._runs: dict[Ref, _PodRun] = {}  # the latest of each name, whose log stays

    def start(self, pod: Obj) -> PodRun:
        self._runs[Ref.of(pod)] = _PodRun(self, self.sanitize(pod))
        return self._runs[Ref.of(pod)]

    def log(self, pod: Ref, name: str, *, previous: bool) -> str | None:
        """None for a simulated container."""
        container = self._runs[pod].containers.get(name) if pod in self._runs else None
        return container.log(previous=previous) if container else None

    def close(self) -> None:
        """Stops all pods and waits, since one that is still starting would write to a folder that is gone."""
        while not all([run.stop() for run in self._runs.values()]):  # noqa: C419 - each must be asked
            time.sleep(0.05)


class _PodRun:
    def __init__(self, runtime: Runtime, pod: Obj) -> None:
        self._runtime, self._pod = runtime, pod
        self._folder = runtime.plane.folder / "pods" / f"{pod['metadata']['name']}-{id(self)}"
        self._stop = threading.Event()
        self.containers: dict[str, Container] = {}
        self.address: str | None = None
        self.mount_failure: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def status_of(self, container: str) -> Obj | None:
        return self.containers[container].status if container in self.containers else None

    def stop(self) -> bool:
        self._stop.set()
        return not self._thread.is_alive()

    def _run(self) -> None:
        runtime, pod, volumes = self._runtime, self._pod, self._folder / "volumes"
        self._folder.mkdir(parents=True)
        while not self._mount(volumes):
            if self._stop.wait(0.5):
                return
        self._unpack_bundle(volumes)
        specs = list_at(pod, "spec", "containers")
        if any(runtime.registry.contents(pod, each["image"]) for each in specs):
            with runtime.network.pod_namespace() as (address, pid):
                self._run_containers(address, pid)
            return
        address = runtime.network.simulated_address()
        with suppress(OlmError), answering_webhooks(runtime.api, pod, address, volumes):
            self.address = address
            self._stop.wait()

    def _mount(self, volumes: Path) -> bool:
        try:
            fill_volumes(self._runtime.api, self._pod, volumes)
        except OlmError as problem:
            self.mount_failure = problem.message
            return False
        self.mount_failure = None
        return True

    def _unpack_bundle(self, volumes: Path) -> None:
        """Simulates the init containers of OLM's unpack Job, which only copy a bundle image's files."""
        for each in list_at(self._pod, "spec", "initContainers"):
            if bundle := self._runtime.registry.bundles.get(each["image"]):
                shutil.copytree(bundle, volumes / "bundle", dirs_exist_ok=True)

    def _run_containers(self, address: str, pid: int) -> None:
        plane, pod = self._runtime.plane, self._pod
        server = {"KUBERNETES_SERVICE_HOST": GATEWAY, "KUBERNETES_SERVICE_PORT": str(plane.port)}
        context = PodContext(
            pod=pod,
            folder=self._folder,
            address=address,
            netns_pid=pid,
            variables=server | {"HOME": "/", "GOGC": "400"},
            processes=plane.processes,
            stop=self._stop,
        )
        self.containers = {
            each["name"]: Container(context, each, contents)
            for each in list_at(pod, "spec", "containers")
            if (contents := self._runtime.registry.contents(pod, each["image"]))
        }
        self.address = address
        threads = [threading.Thread(target=each.run, daemon=True) for each in self.containers.values()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


@contextmanager
def running_real_sandbox(
    kubernetes: Path, olm: Mapping[str, Path], sanitize: Callable[[Obj], Obj] | None = None
) -> Iterator[tuple[Sandbox, Registry]]:
    """A control plane on which OLM's real controllers run.

    The calling process must be isolated, and can have one of these at a time. For a rehearsal, `sanitize`
    returns the pod to run in place of each pod of the copied cluster.
    """
    with ExitStack() as cleanup:
        plane = ControlPlane(kubernetes, GATEWAY, for_rehearsal=bool(sanitize))
        cleanup.callback(plane.processes.close)
        network = cleanup.enter_context(closing(Network(plane.processes)))
        plane.start()
        api = internal_api(cleanup, plane, "kubelet")
        cleanup.callback(cleanup.enter_context(NameServer(api)).shutdown)
        runtime = cleanup.enter_context(closing(Runtime(api, plane, network, olm)))
        runtime.sanitize = sanitize or runtime.sanitize
        yield attach_node(cleanup, plane, runtime), runtime.registry
