"""A TLS context with which several threads may connect at once."""

import ssl
from collections.abc import Iterable


class _SharedContext(ssl.SSLContext):
    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        """urllib3 calls this for each connection, which would free a list that another thread is copying."""


def shared_client_context() -> ssl.SSLContext:
    context = _SharedContext(ssl.PROTOCOL_TLS_CLIENT)
    ssl.SSLContext.set_alpn_protocols(context, ["http/1.1"])
    return context
