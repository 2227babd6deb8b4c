"""A loopback proxy in front of the real API server, which can delay, fail or cut any request."""

import http.client
import shutil
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_PER_HOP = ("connection", "transfer-encoding", "content-length", "host")


class DroppedError(Exception):
    """Closes the connection without an answer."""


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def is_write(self):
        return self.method != "GET" and "dryRun=All" not in self.target


class Faults:
    """Passes everything. Either method may raise DroppedError."""

    def before(self, request):
        """May return an HTTP status, to answer with in the server's place."""

    def after(self, request):
        """The server has taken the request, and the client has not heard yet."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream = None

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, body)
        if status := self.server.faults.before(request):
            self.answer(status, [("Retry-After", "1")] if status == 429 else [], b'{"message":"injected"}')
            return
        if self.upstream is None:
            self.upstream = self.server.dial()
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _PER_HOP}
        self.upstream.request(self.command, self.path, body or None, headers)
        reply = self.upstream.getresponse()
        passed = [(name, value) for name, value in reply.getheaders() if name.lower() not in _PER_HOP]
        data = None if "watch=" in self.path else reply.read()
        self.server.faults.after(request)
        self.answer(reply.status, passed, data)
        while data is None and (chunk := reply.read1()):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.close_connection = data is None

    def answer(self, status, headers, data):
        self.send_response_only(status)
        length = ("Transfer-Encoding", "chunked") if data is None else ("Content-Length", len(data))
        for name, value in (*headers, length):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data or b"")

    def log_error(self, *_):
        """A watch whose client was killed ends in a time-out."""

    def finish(self):
        super().finish()
        if self.upstream:
            self.upstream.close()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Cut connections are the point."""


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def proxied(cluster, faults):
    """Yields a kubeconfig that leads through the proxy."""
    plane, server = cluster.plane, QuietServer(("127.0.0.1", 0), _Handler)
    front, back = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    front.load_cert_chain(*plane.serving_files)
    back.load_verify_locations(plane.authority_file)
    server.socket = front.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.faults = faults
    server.dial = lambda: http.client.HTTPSConnection("127.0.0.1", plane.port, context=back, timeout=30)
    with serving(server):
        yield plane.write_kubeconfig("admin", server.server_port)


class _Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.targets.append(self.path)
        # Whatever name was asked for, only loopback is dialled.
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_pump, args=(self.connection, upstream), daemon=True).start()
            _pump(upstream, self.connection)


def _pump(source, sink):
    with suppress(OSError, ValueError), source.makefile("rb", 0) as reader, sink.makefile("wb", 0) as writer:
        shutil.copyfileobj(reader, writer)
        sink.shutdown(socket.SHUT_WR)


def tunnel():
    """An HTTP proxy, as `proxy-url` or HTTPS_PROXY name one."""
    server = QuietServer(("127.0.0.1", 0), _Tunnel)
    server.targets = []
    return serving(server)
