"""The TLS server that the API server dials for pod logs, port-forwards and the simulated packages API."""

import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig, list_at
from kubectl_olm.olm.kinds import PACKAGE, PACKAGESERVER
from kubectl_olm.sandbox.node import CRASH_LOG, HANGS, Behaviour, Runtime
from kubectl_olm.sandbox.watch_cache import WatchCache

Answer = tuple[int, Obj | str]  # the HTTP status, and a JSON or text body
_PACKAGES = f"/apis/{PACKAGE.api_version}"
_RESOURCE = {"name": PACKAGE.plural, "kind": PACKAGE.name, "namespaced": True, "verbs": ["get", "list"]}


class NodeServer:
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
        """Forwards a port. Only a pod that really runs has an address."""
        from kubectl_olm.sandbox.port_forward import forward  # needs wsproto, an optional dependency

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
        has_crashed = any(dig(state, "lastState", "terminated", "exitCode") for state in states)
        given = "\n".join(text for start, text in self._behaviour.logs.items() if name.startswith(start))
        return given or CRASH_LOG * has_crashed


@contextmanager
def serving(
    address: tuple[str, int],
    certificate_files: tuple[Path, Path],
    answer: Callable[[str, bytes], Answer],
    upgrade: Callable[[Any, str, list[tuple[str, str]]], None] | None = None,
) -> Iterator[int]:
    """Serves HTTPS, and yields the port. `answer` gets a request's path and query, and its body.

    `upgrade` gets the socket, the path and the headers of a request for a WebSocket.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if upgrade and self.headers.get("Upgrade") == "websocket":
                upgrade(self.connection, self.path, self.headers.items())
                return
            status, reply = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response_only(status)
            self.send_header("Content-Type", "text/plain" if isinstance(reply, str) else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate_files)
    with _Server(address, Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    server_bind = TCPServer.server_bind  # HTTPServer's asks DNS for the address's name

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Stays quiet: the API server drops its connections abruptly."""
