"""The TLS server that the API server dials for the packages API and for pod logs."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubectl_olm.model import kinds
from kubectl_olm.model.objects import Obj, dig, listed
from kubectl_olm.sandbox.behaviour import HANGS, Behaviour
from kubectl_olm.sandbox.mirror import Mirror
from kubectl_olm.sandbox.node import CRASH_LOG

_PACKAGES = f"/apis/{kinds.PACKAGE.api_version}"
_RESOURCE = {
    "name": kinds.PACKAGE.plural,
    "kind": kinds.PACKAGE.name,
    "namespaced": True,
    "verbs": ["get", "list"],
}


class Backend(ThreadingHTTPServer):
    def __init__(self, mirror: Mirror, behaviour: Behaviour, serving_files: tuple[Path, Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._mirror, self._behaviour = mirror, behaviour
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*serving_files)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The API server drops its connections without ceremony."""

    def answer(self, path: str) -> tuple[int, Obj | str]:
        if path.startswith("/containerLogs/"):
            return 200, self._log(*path.split("/")[2:4])
        if not self._mirror.running(kinds.PACKAGESERVER):
            return 503, "no packageserver pod is ready"
        while self._behaviour.packages_api_status == HANGS:
            time.sleep(0.1)
        if self._behaviour.packages_api_status != 200:
            return self._behaviour.packages_api_status, "refused"
        if path == _PACKAGES:
            resources = {"groupVersion": kinds.PACKAGE.api_version, "resources": [_RESOURCE]}
            return 200, {"apiVersion": "v1", "kind": "APIResourceList", **resources}
        if path.startswith(_PACKAGES) and path.endswith(f"/{kinds.PACKAGE.plural}"):
            items = {"metadata": {}, "items": self._behaviour.packages}
            return 200, {"apiVersion": kinds.PACKAGE.api_version, "kind": "PackageManifestList", **items}
        return 404, "not found"

    def _log(self, namespace: str, name: str) -> str:
        states = listed(self._mirror.get(kinds.POD, name, namespace), "status", "containerStatuses")
        if any(dig(state, "lastState", "terminated", "exitCode") for state in states):
            return CRASH_LOG
        return "\n".join(text for start, text in self._behaviour.logs.items() if name.startswith(start))


class _Handler(BaseHTTPRequestHandler):
    server: Backend

    def do_GET(self) -> None:
        status, answer = self.server.answer(urlsplit(self.path).path)
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if isinstance(answer, str) else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests out of the terminal."""
