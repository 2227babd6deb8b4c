"""Tokens and client certificates, refreshed when they expire or are refused."""

import base64
import math
import shutil
import sys
import threading
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from kubectl_olm.cluster.kubeconfig import Connection
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import Obj, dig, listed, mapped
from kubectl_olm.model.run import seconds_of
from kubectl_olm.model.text import one_line
from kubectl_olm.model.yaml_input import read_file

_REREAD_TOKEN_FILE = 60


@dataclass(frozen=True, eq=False)
class Credential:
    authorization: str | None = field(default=None, repr=False)
    key_pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    expires: float = math.inf


def pem(settings: Obj, key: str) -> bytes | None:
    """A kubeconfig value that is either inline, as `KEY-data`, or in the file `KEY`."""
    if data := settings.get(f"{key}-data"):
        try:
            return base64.b64decode(data)
        except ValueError as problem:
            raise OlmError(f"the kubeconfig's {key}-data is not base64") from problem
    return read_file(Path(settings[key])) if key in settings else None


class Credentials:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Like kubectl, send no secrets over plain HTTP.
        self._user = connection.user if connection.server.startswith("https://") else {}
        self._current: Credential | None = None
        self._lock = threading.Lock()

    def current(self) -> Credential:
        with self._lock:
            if self._current is None or self._current.expires <= time.time():
                self._current = self._load()
            return self._current

    def refused(self, credential: Credential) -> bool:
        """Drops a credential that got a 401. Says whether another try could bring a new one."""
        with self._lock:
            if self._current is credential:
                self._current = None
        return any(key in self._user for key in ("exec", "auth-provider", "tokenFile"))

    def impersonation(self) -> list[tuple[str, str]]:
        user = self._connection.user
        headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
        headers += [("Impersonate-Group", group) for group in listed(user, "as-groups")]
        for key in mapped(user, "as-user-extra"):
            name = f"Impersonate-Extra-{quote(key, safe='')}"
            headers += [(name, value) for value in listed(user, "as-user-extra", key)]
        return [(name, _header(str(value), name)) for name, value in headers if value]

    def _load(self) -> Credential:
        user = self._user
        certificate, key = pem(user, "client-certificate"), pem(user, "client-key")
        if certificate and not key:
            raise OlmError("the kubeconfig has a client certificate but no client key")
        pair = (certificate, key) if certificate and key else None
        if "tokenFile" in user:
            token = read_file(Path(user["tokenFile"])).decode(errors="replace")
            return Credential(_bearer(token), pair, time.time() + _REREAD_TOKEN_FILE)
        if "token" in user:
            return Credential(_bearer(user["token"]), pair)
        if "username" in user:
            login = f"{user['username']}:{user.get('password', '')}".encode()
            return Credential(f"Basic {base64.b64encode(login).decode()}", pair)
        if "auth-provider" in user:
            return Credential(self._from_auth_provider(), pair)
        return self._from_exec_plugin() if "exec" in user and not pair else Credential(None, pair)

    def _from_exec_plugin(self) -> Credential:
        from kubernetes.config.exec_provider import ExecProvider
        from kubernetes.config.kube_config import ConfigNode

        plugin, cluster = self._user["exec"], dict(self._connection.cluster)
        what = f"the login plugin {plugin.get('command')}"
        if not shutil.which(str(plugin.get("command"))):
            raise OlmError(
                f"{what} was not found", plugin.get("installHint") and one_line(plugin["installHint"])
            )
        if authority := pem(cluster, "certificate-authority"):
            cluster.pop("certificate-authority", None)
            cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
        try:
            # The provider lets a plugin prompt only if stdout is a terminal; ours may be piped to jq.
            with redirect_stdout(sys.stderr):
                status = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", cluster)).run()
            expires = seconds_of(status.get("expirationTimestamp")) or math.inf
        except Exception as problem:
            raise OlmError(f"{what} failed: {one_line(problem)}") from problem
        token, certificate, key = (
            status.get(name) for name in ("token", "clientCertificateData", "clientKeyData")
        )
        pair = (certificate.encode(), key.encode()) if certificate and key else None
        if not (token or pair):
            raise OlmError(f"{what} returned neither a token nor a certificate")
        return Credential(_bearer(token) if token else None, pair, expires)

    def _from_auth_provider(self) -> str:
        """Never refreshes: that can use up the refresh token, and we do not write kubeconfigs."""
        token = dig(self._user, "auth-provider", "config", "id-token")
        if dig(self._user, "auth-provider", "name") != "oidc" or not token:
            raise OlmError(
                "the kubeconfig's auth-provider has no OIDC token", "run any kubectl command first"
            )
        return _bearer(str(token))


def _bearer(token: str) -> str:
    return _header(f"Bearer {token.strip()}", "the token")


def _header(value: str, what: str) -> str:
    if not value.isprintable():
        raise OlmError(f"{what} contains a line break or a control character")
    return value.encode().decode("latin-1")
