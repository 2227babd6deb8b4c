import ssl

import pytest

from kubectl_olm.base.http import trusting_context
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.kube.live.transport import open_pool


def of_a_cluster():
    return open_pool(choose({"server": "https://127.0.0.1:1"}), None).connection_pool_kw["ssl_context"]


@pytest.mark.parametrize("make", [of_a_cluster, trusting_context])
def test_a_connection_cannot_change_what_other_threads_read_in_their_handshakes(make):
    """With a plain context, a few handshakes in a thousand are garbled while another thread does this."""
    context, sent = make(), ssl.MemoryBIO()
    context.set_alpn_protocols(["another"])
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="api.example").do_handshake()
    hello = sent.read()
    assert b"http/1.1" in hello and b"another" not in hello
