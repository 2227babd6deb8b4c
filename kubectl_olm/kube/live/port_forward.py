"""A port of a pod as a local socket, through the API server.

The `kubernetes` package can forward too, but it is slow to import and has no socket to dial.
"""

import select
import socket
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import websocket

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.live.client import Client

_DATA = b"\0"  # the first byte of a frame is its channel; the other one carries errors
_CHUNK = 2**16


@contextmanager
def forwarded(client: Client, pod_path: str, port: int) -> Iterator[Path]:
    """Takes one connection. A Unix socket in a private folder keeps this machine's other users out."""
    url = f"ws{client.connection.server.removeprefix('http')}{pod_path}/portforward?ports={port}"
    try:
        tunnel = websocket.create_connection(
            url, client.timeout, subprotocols=["v4.channel.k8s.io"], **client.websocket_settings()
        )
    except websocket.WebSocketBadStatusException as problem:
        raise ApiError(problem.status_code, f"HTTP {problem.status_code}") from problem
    except (websocket.WebSocketException, OSError) as problem:
        raise OlmError(one_line(problem)) from problem
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path := Path(folder, "port")))
        listener.listen(1)
        listener.settimeout(client.timeout)
        threading.Thread(target=_relay, args=(listener, tunnel), daemon=True).start()
        yield path


def _relay(listener: socket.socket, tunnel: websocket.WebSocket) -> None:
    """One thread does both ways, since a TLS connection must not be shared."""
    with suppress(websocket.WebSocketException, OSError), closing(tunnel), listener.accept()[0] as local:
        for _ in range(2):  # each channel begins with the port's number
            tunnel.recv_data()
        while remote := tunnel.sock:
            is_buffered = isinstance(remote, ssl.SSLSocket) and remote.pending()
            if is_buffered or remote in select.select([remote, local], [], [])[0]:
                opcode, frame = tunnel.recv_data(control_frame=True)
                if opcode not in (websocket.ABNF.OPCODE_PING, websocket.ABNF.OPCODE_PONG):
                    if frame[:1] != _DATA:
                        return
                    local.sendall(frame[1:])
            elif data := local.recv(_CHUNK):
                tunnel.send_binary(_DATA + data)
            else:
                return
