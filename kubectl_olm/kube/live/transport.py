"""TLS and proxy settings, as a urllib3 pool.

urllib3 is what the `kubernetes` package sends with. It is used directly because importing that
package takes longer than a whole `status`.
"""

import ipaddress
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import urllib3

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.tls import shared_client_context
from kubectl_olm.kube.live.kubeconfig import Connection, pem

POOL_SIZE = 48


def open_pool(connection: Connection, key_pair: tuple[bytes, bytes] | None) -> urllib3.PoolManager:
    settings: dict[str, Any] = {"maxsize": POOL_SIZE, "retries": False}
    if connection.server.startswith("https://"):
        settings["ssl_context"] = _tls(connection, key_pair)
        if name := connection.cluster.get("tls-server-name"):
            settings["server_hostname"] = name
        if connection.cluster.get("insecure-skip-tls-verify"):
            settings["cert_reqs"] = "CERT_NONE"
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if not (proxy := _proxy_of(connection)):
        return urllib3.PoolManager(**settings)
    if proxy.startswith("socks5"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # Go leaves name resolution to a SOCKS proxy.
        return SOCKSProxyManager(proxy.replace("socks5://", "socks5h://"), **settings)
    url = urllib3.util.parse_url(proxy)
    headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
    return urllib3.ProxyManager(url.url, proxy_headers=headers, **settings)


def websocket_transport(connection: Connection, key_pair: tuple[bytes, bytes] | None) -> dict[str, Any]:
    """The same settings, as websocket-client takes them."""
    server_name = connection.cluster.get("tls-server-name")
    tls = {"context": _tls(connection, key_pair), "server_hostname": server_name}
    settings: dict[str, Any] = {"sslopt": tls, "suppress_origin": True, "redirect_limit": 0}
    if not (proxy := _proxy_of(connection)):
        return settings | {"http_no_proxy": ["*"]}
    url = urllib3.util.parse_url(proxy)
    if url.scheme != "http":
        raise OlmError(f"a port-forward cannot pass a {url.scheme} proxy")
    login = url.auth and tuple(map(unquote, url.auth.partition(":")[::2]))
    address = {"http_proxy_host": url.host, "http_proxy_port": url.port or 80}
    return settings | address | {"http_proxy_auth": login}


def _proxy_of(connection: Connection) -> str | None:
    proxy: str | None = connection.cluster.get("proxy-url") or proxy_from_environment(connection.server)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def proxy_from_environment(server: str) -> str | None:
    """Go's rules, which unlike Python's exempt loopback and understand CIDR ranges."""
    url = urllib3.util.parse_url(server)
    host = (url.host or "").strip("[]")
    proxy = _variable(f"{url.scheme}_proxy")
    exemptions = ["localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")]
    port = url.port or (443 if url.scheme == "https" else 80)
    return None if not proxy or any(_exempts(rule.strip(), host, port) for rule in exemptions) else proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _exempts(rule: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False)
    domain = rule.removesuffix(f":{port}").strip("[]")
    suffix = "." + domain.removeprefix("*").removeprefix(".")
    return rule == "*" or (bool(domain) and (host == domain or host.endswith(suffix)))


def _tls(connection: Connection, key_pair: tuple[bytes, bytes] | None) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 its strict flag rejects older EKS certificates.
    context = shared_client_context()
    try:
        if connection.cluster.get("insecure-skip-tls-verify"):
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority := pem(connection.cluster, "certificate-authority"):
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate as a root
        else:
            import certifi

            context.load_default_certs()
            context.load_verify_locations(certifi.where())
        if key_pair:
            with _as_path(key_pair[0]) as certificate, _as_path(key_pair[1]) as key:
                context.load_cert_chain(certificate, key, password="")
    except (OSError, ValueError) as problem:
        raise OlmError(f"a certificate or key in the kubeconfig is not valid PEM: {problem}") from problem
    return context


@contextmanager
def _as_path(data: bytes) -> Iterator[str]:
    """OpenSSL wants a path; a pipe keeps the key off the disk."""
    read_end, write_end = os.pipe()
    try:
        os.set_blocking(write_end, False)
        with os.fdopen(write_end, "wb", buffering=0) as pipe:
            pipe.write(data)
        yield f"/dev/fd/{read_end}"
    finally:
        os.close(read_end)
