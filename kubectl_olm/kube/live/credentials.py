"""Tokens and client certificates, refreshed when they expire or are refused."""

import base64
import math
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import read_file
from kubectl_olm.kube.live.kubeconfig import Connection, pem
from kubectl_olm.kube.live.login_plugin import log_in
from kubectl_olm.kube.objects import checksum, dig, list_at, map_at

_REREAD_TOKEN_FILE = 60
# Long enough that waiting requests do not each log in, short enough that a run outlives an outage.
_REMEMBER_FAILURE = 10


@dataclass(frozen=True, eq=False)
class Credential:
    authorization: str | None = field(default=None, repr=False)
    key_pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    expires: float = math.inf


Outcome = tuple[Credential | OlmError, float]  # what a login plugin gave, and until when that stands


@dataclass
class Logins:
    """Those of this process, which all its clients share."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    are_unattended: bool = False  # nobody would see a prompt


LOGINS = Logins()


class Credentials:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Like kubectl, send no secrets over plain HTTP.
        self._user = connection.user if connection.server.startswith("https://") else {}
        self._current: Credential | None = None
        shared = connection.cluster if dig(self._user, "exec", "provideClusterInfo") else None
        self.login_key = checksum([self._user.get("exec"), shared])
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
                LOGINS.outcomes.pop(self.login_key, None)
        return any(key in self._user for key in ("exec", "auth-provider", "tokenFile"))

    def impersonation(self) -> list[tuple[str, str]]:
        user = self._connection.user
        headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
        headers += [("Impersonate-Group", group) for group in list_at(user, "as-groups")]
        for key in map_at(user, "as-user-extra"):
            name = f"Impersonate-Extra-{quote(key, safe='')}"
            headers += [(name, value) for value in list_at(user, "as-user-extra", key)]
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
        if self.login_key not in LOGINS.outcomes or LOGINS.outcomes[self.login_key][1] <= time.time():
            try:
                token, pair, expires = log_in(self._connection, is_unattended=LOGINS.are_unattended)
                credential = Credential(_bearer(token) if token else None, pair, expires or math.inf)
                LOGINS.outcomes[self.login_key] = credential, credential.expires
            except OlmError as problem:
                LOGINS.outcomes[self.login_key] = problem, time.time() + _REMEMBER_FAILURE
        if isinstance(outcome := LOGINS.outcomes[self.login_key][0], OlmError):
            raise outcome
        return outcome

    def _from_auth_provider(self) -> str:
        """Never refreshes: that can use up the refresh token, and we do not write kubeconfigs."""
        token = dig(self._user, "auth-provider", "config", "id-token")
        if dig(self._user, "auth-provider", "name") != "oidc" or not token:
            message = "the kubeconfig's auth-provider has no OIDC token"
            raise OlmError(message, "run any kubectl command first")
        return _bearer(str(token))


def _bearer(token: str) -> str:
    return _header(f"Bearer {token.strip()}", "the token")


def _header(value: str, what: str) -> str:
    if not value.isprintable():
        raise OlmError(f"{what} contains a line break or a control character")
    return value.encode().decode("latin-1")
