"""Raw requests to the API server: each with a timeout, each through the one retry loop."""

import json
import logging
import ssl
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

import urllib3
from urllib3 import exceptions as wire

from kubectl_olm import __version__
from kubectl_olm.base.clock import Clock, retry
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.kube.errors import ApiError, UnreachableError
from kubectl_olm.kube.live.credentials import Credential, Credentials
from kubectl_olm.kube.live.kubeconfig import Connection
from kubectl_olm.kube.live.transport import open_pool, websocket_transport
from kubectl_olm.kube.objects import Obj, dig

JSON = "application/json"
DEFAULT_TIMEOUT = 30.0
RETRY_SECONDS = 15.0
_CONNECT_TIMEOUT = 10.0
_SERVER_ERROR_TRIES = 10
_CONVERSION_TRIES = 3
# A restarted API server refuses requests, and denies objects, until its caches have filled.
_WARM_UP = 5.0

log = logging.getLogger("kubectl_olm.requests")


class Client:
    def __init__(self, connection: Connection, timeout: float | None = None) -> None:
        self.connection = connection
        self.timeout = timeout or DEFAULT_TIMEOUT
        self.clock = Clock()
        self._credentials = Credentials(connection)
        self._pools: dict[object, urllib3.PoolManager] = {}
        self._pools_lock = threading.Lock()
        self._clock_offset: float | None = None
        self._last_outage = -_WARM_UP

    def now(self) -> float:
        return time.time() + (self._clock_offset or 0)

    def close(self) -> None:
        for manager in self._pools.values():
            for key in manager.pools.keys():  # noqa: SIM118 - the container cannot be iterated
                manager.pools[key].close()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
        before_write: Callable[[], None] = lambda: None,
        retry_seconds: float = RETRY_SECONDS,
        tries: int = _SERVER_ERROR_TRIES,
        timeout: float | None = None,
    ) -> Any:
        """`tries` bounds the tries on a 5xx."""
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        target = f"{path}?{urlencode(query)}" if query else path
        headers = {"Accept": accept, "Accept-Encoding": "gzip", "Content-Type": content_type}

        def attempt() -> Any:
            if method != "GET":
                before_write()
            response = self._send(method, target, headers, data, timeout or self.timeout)
            if not accept.startswith(JSON):
                return response.data.decode(errors="replace")
            try:
                return json.loads(response.data)
            except ValueError as problem:
                message = f"{self.connection.server} does not answer like a Kubernetes API server"
                raise OlmError(message) from problem

        return retry(attempt, partial(self._is_passing, tries=tries), retry_seconds, self.clock)

    def stream(self, path: str, query: Mapping[str, Any], seconds: int) -> Generator[Obj, None, None]:
        """The events of one watch request."""
        target = f"{path}?{urlencode({**query, 'watch': 1, 'timeoutSeconds': seconds})}"
        try:
            response = self._send("GET", target, {"Accept": JSON}, None, seconds + self.timeout, stream=True)
            with closing(response):
                yield from (json.loads(line) for line in response if line.strip())
        except (wire.HTTPError, ValueError) as problem:
            raise UnreachableError(f"a watch was cut: {problem}", sent=True) from problem

    def websocket_settings(self) -> Obj:
        credential = self._credentials.current()
        headers = [f"{name}: {value}" for name, value in self._headers(credential)]
        return websocket_transport(self.connection, credential.key_pair) | {"header": headers}

    def _headers(self, credential: Credential) -> list[tuple[str, str]]:
        login = [("Authorization", credential.authorization)] if credential.authorization else []
        return [("User-Agent", f"kubectl-olm/{__version__}"), *self._credentials.impersonation(), *login]

    def _is_passing(self, problem: OlmError, failures: int, tries: int) -> bool:
        if isinstance(problem, UnreachableError):
            if self._clock_offset is None:  # never answered: more likely a wrong address than an outage
                return problem.sent and failures < tries
            if not problem.sent:
                self._last_outage = time.monotonic()
            return tries > 1
        if not isinstance(problem, ApiError):
            return False
        if problem.status in (403, 404):
            return time.monotonic() - self._last_outage < _WARM_UP
        if problem.is_conversion_failure:  # it may come as a 429, and lasts until the webhook is repaired
            return failures < min(tries, _CONVERSION_TRIES)
        server_fault = problem.status >= 500 and not problem.is_unknown_field
        return problem.status == 429 or (server_fault and failures < tries)

    def _send(
        self,
        method: str,
        target: str,
        headers: Obj,
        data: bytes | None,
        timeout: float,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        def exchange(credential: Credential) -> urllib3.BaseHTTPResponse:
            sent = urllib3.HTTPHeaderDict([*headers.items(), *self._headers(credential)])
            started = time.monotonic()
            try:
                response = self._pool(credential).urlopen(
                    method,
                    self.connection.server + target,
                    body=data,
                    headers=sent,
                    redirect=False,
                    preload_content=not stream,
                    timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
                )
            except wire.HTTPError as problem:
                log.debug("%s %s failed", method, target)
                raise self._explain(problem, timeout) from problem
            milliseconds = (time.monotonic() - started) * 1000
            log.debug("%s %s %d in %d ms", method, target, response.status, milliseconds)
            if self._clock_offset is None:
                now = response.headers.get("Date")
                self._clock_offset = parsedate_to_datetime(now).timestamp() + 0.5 - time.time() if now else 0
            return response

        response = exchange(credential := self._credentials.current())
        if response.status == 401 and self._credentials.refused(credential):
            response = exchange(self._credentials.current())
        if response.status == 401:
            message = f"{self.connection.server} refused your credentials (Unauthorized); log in again"
            raise OlmError(message, code=Code.UNAUTHORIZED)
        if response.status >= 300:
            raise _refusal(response)
        return response

    def _pool(self, credential: Credential) -> urllib3.PoolManager:
        with self._pools_lock:
            if credential.key_pair not in self._pools:
                self._pools[credential.key_pair] = open_pool(self.connection, credential.key_pair)
            return self._pools[credential.key_pair]

    def _explain(self, problem: wire.HTTPError, timeout: float) -> OlmError:
        server = self.connection.server
        cause: BaseException = problem
        while cause.__context__:
            cause = cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return OlmError(f"the certificate of {server} is not trusted: {cause.verify_message}")
        if isinstance(problem, wire.LocationValueError):
            return OlmError(f"the address of the server {server}, or of its proxy, is not a valid URL")
        detail = f"no answer in {timeout:g}s" if isinstance(cause, TimeoutError) else None
        detail = detail or one_line(getattr(cause, "strerror", None) or cause)
        route = " through the proxy" if isinstance(problem, wire.ProxyError) else ""
        was_cut = isinstance(cause, ssl.SSLEOFError)
        sent = was_cut or isinstance(problem, wire.ProtocolError | wire.ReadTimeoutError)
        return UnreachableError(f"cannot reach {server}{route}: {detail}", sent=sent)


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
    try:
        message = dig(json.loads(response.data), "message")
    except ValueError:
        message = response.data.decode(errors="replace")
    wait = response.headers.get("Retry-After", "")
    text = one_line(message or f"HTTP {response.status}", 1000)
    return ApiError(response.status, text, float(wait) if wait.isdecimal() else 0)
