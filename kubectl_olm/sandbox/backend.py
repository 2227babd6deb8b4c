"""What the API server gets when it asks for a pod's log or port, or asks the stand-in for packageserver."""

import ssl
import time
from urllib.parse import parse_qsl, urlsplit

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig, list_at
from kubectl_olm.olm.kinds import PACKAGE, PACKAGESERVER
from kubectl_olm.sandbox.behaviour import HANGS, Behaviour
from kubectl_olm.sandbox.node import CRASH_LOG, Runtime
from kubectl_olm.sandbox.tls_server import Answer
from kubectl_olm.sandbox.watch_cache import WatchCache

_PACKAGES = f"/apis/{PACKAGE.api_version}"
_RESOURCE = {
    "name": PACKAGE.plural,
    "kind": PACKAGE.name,
    "namespaced": True,
    "verbs": ["get", "list"],
}


class Backend:
    def __init__(self, cache: WatchCache, behaviour: Behaviour, runtime: Runtime | None) -> None:
        self._cache, self._behaviour, self._runtime = cache, behaviour, runtime

    def answer(self, target: str, body: bytes) -> Answer:
        url = urlsplit(target)
        if not url.path.startswith("/containerLogs/"):
            return self._packages(url.path)
        query = dict(parse_qsl(url.query))
        log = self._log(*url.path.split("/")[2:5], previous=query.get("previous") == "true")
        return 200, "".join(log.splitlines(keepends=True)[-int(query.get("tailLines", 0)) :])

    def forward(self, client: ssl.SSLSocket, target: str, headers: list[tuple[str, str]]) -> None:
        """Only a pod that really runs has an address."""
        from kubectl_olm.sandbox.port_forward import forward

        url = urlsplit(target)
        namespace, name = url.path.split("/")[2:4]
        if address := dig(self._cache.get(kinds.POD, name, namespace), "status", "podIP"):
            forward(client, target, headers, (address, int(dict(parse_qsl(url.query))["port"])))

    def _packages(self, path: str) -> Answer:
        if not self._cache.running(PACKAGESERVER):
            return 503, "no packageserver pod is ready"
        while self._behaviour.packages_api_status == HANGS:
            time.sleep(0.1)
        if self._behaviour.packages_api_status != 200:
            return self._behaviour.packages_api_status, "refused"
        if path == _PACKAGES:
            resources = {"groupVersion": PACKAGE.api_version, "resources": [_RESOURCE]}
            return 200, {"apiVersion": "v1", "kind": "APIResourceList", **resources}
        if path.startswith(_PACKAGES) and path.endswith(f"/{PACKAGE.plural}"):
            items = {"metadata": {}, "items": self._behaviour.packages}
            return 200, {"apiVersion": PACKAGE.api_version, "kind": "PackageManifestList", **items}
        return 404, "not found"

    def _log(self, namespace: str, name: str, container: str, *, previous: bool) -> str:
        ref = kinds.POD.ref(name, namespace)
        if self._runtime and (log := self._runtime.log(ref, container, previous=previous)) is not None:
            return log
        states = list_at(self._cache.get(kinds.POD, name, namespace), "status", "containerStatuses")
        if any(dig(state, "lastState", "terminated", "exitCode") for state in states):
            return CRASH_LOG
        return "\n".join(text for start, text in self._behaviour.logs.items() if name.startswith(start))
