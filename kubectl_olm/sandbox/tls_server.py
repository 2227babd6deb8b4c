"""A small TLS server, for whatever the API server dials."""

import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any

from kubectl_olm.kube.objects import Obj

Answer = tuple[int, Obj | str]


@contextmanager
def serving(
    address: tuple[str, int],
    certificate_files: tuple[Path, Path],
    answer: Callable[[str, bytes], Answer],
    upgrade: Callable[[Any, str, list[tuple[str, str]]], None] | None = None,
) -> Iterator[int]:
    """Yields the port. `answer` gets a request's path and query, and its body.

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
        """The API server drops its connections without ceremony."""
