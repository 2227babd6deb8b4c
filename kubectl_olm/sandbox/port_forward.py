"""The kubelet's side of a port-forward, in its WebSocket form."""

import select
import socket
import ssl
from contextlib import suppress

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, BytesMessage

_CHUNK = 2**15


def forward(
    client: ssl.SSLSocket, target: str, headers: list[tuple[str, str]], address: tuple[str, int]
) -> None:
    """Relays until one side closes. Channel 0 has data and channel 1 errors; each starts with the port."""
    peer = WSConnection(ConnectionType.SERVER)
    peer.initiate_upgrade_connection([(name.encode(), value.encode()) for name, value in headers], target)
    list(peer.events())
    client.sendall(peer.send(AcceptConnection(subprotocol="v4.channel.k8s.io")))

    def send(channel: int, data: bytes) -> None:
        client.sendall(peer.send(BytesMessage(bytes([channel]) + data)))

    for channel in (0, 1):
        send(channel, address[1].to_bytes(2, "little"))
    message = b""
    with suppress(OSError), socket.create_connection(address) as pod:
        for each in (client, pod):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            source = client if client.pending() else select.select([client, pod], [], [])[0][0]
            if not (data := source.recv(_CHUNK)):
                return
            if source is pod:
                send(0, data)
                continue
            peer.receive_data(data)
            for event in peer.events():
                if not isinstance(event, BytesMessage):
                    return
                message += event.data
                if event.message_finished:
                    pod.sendall(message[1:])
                    message = b""
