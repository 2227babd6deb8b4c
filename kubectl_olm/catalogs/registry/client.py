"""The read-only part of the OCI distribution API, for one registry.

oras checks no digest and retries a dead host for minutes, and python-dxf has no say over redirects.
"""

import base64
import hashlib
import io
import ipaddress
import json
import re
import ssl
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.http import (
    TlsAdapter,
    connection_advice,
    retry_after_seconds,
    root_cause,
    trusting_context,
    why_it_failed,
)
from kubectl_olm.base.text import one_line
from kubectl_olm.base.tls import shared_client_context
from kubectl_olm.catalogs.registry.logins import AuthFile, Login, find_login
from kubectl_olm.catalogs.registry.mirrors import DOCKER_HUB, ImageName

MAX_DOCUMENT_BYTES = 4 * 2**20  # of a manifest, a config or a token
_SECONDS = 4  # for an answer
_SLOWEST = 20 * 2**10  # bytes a second
_REDIRECTS = 5
_CONNECTIONS = 16
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json"
)
_CERTIFICATE_FOLDERS = ("~/.config/containers/certs.d", "/etc/containers/certs.d", "/etc/docker/certs.d")
_PARAMETER = re.compile(r'(\w+)="?((?<=")[^"]*|[^\s,]*)')
_LOG_IN = "log in with 'podman login {}', or give --registry-config FILE"
_NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError, ValueError)


class NotFoundError(OlmError):
    """The registry says that it has no such manifest or blob."""


class RegistryDownError(OlmError):
    """No other image would fare better there."""


class TransientError(RegistryDownError):
    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message, f"try again in {retry_after} seconds" if retry_after > 1 else "try again")
        self.retry_after = retry_after


class _Session(requests.Session):
    def get_redirect_target(self, resp: Any) -> None:
        """Redirects are followed in RegistryClient, which decides where a login may go."""


class RegistryClient:
    """Threads share it."""

    def __init__(self, host: str, auth_file: AuthFile | None, *, is_insecure: bool) -> None:
        self._host, self._is_insecure = host, is_insecure
        self._session = _Session()
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))
        self._session.mount("https://", TlsAdapter(self._tls_context(), pool_maxsize=_CONNECTIONS))
        self._session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
        self._origin: Future[str] = Future()
        self._challenge = ""  # how it wants to be logged in to
        self._locks: dict[str, threading.Lock] = {}
        self._authorizations: dict[str, str] = {}  # by repository
        self._login_for = cache(lambda name: find_login(ImageName(host, name), auth_file))
        # Timeouts cover neither DNS nor the sum of a host's addresses, so the first contact has a thread.
        self._deadline = time.monotonic() + _SECONDS
        threading.Thread(target=self._ping, daemon=True).start()

    def close(self) -> None:
        self._session.close()

    def manifest(self, repository: str, reference: str) -> tuple[bytes, str]:
        """Of a tag or a digest. Also returns the digest."""
        with self._get(repository, f"manifests/{reference}") as response:
            expected = reference if ":" in reference else response.headers.get("Docker-Content-Digest", "")
            data = Body(response, self._host, MAX_DOCUMENT_BYTES).readall()
        digest = _digest(hashlib.new("sha512" if expected.startswith("sha512:") else "sha256", data))
        if expected and digest != expected:
            raise _wrong_digest(self._host, "manifest", expected)
        return data, digest

    def head(self, repository: str, reference: str) -> None:
        """Raises unless it has that manifest. Registries do not count this as a pull."""
        with self._get(repository, f"manifests/{reference}", "HEAD") as response:
            _drain(response, self._host)

    @contextmanager
    def blob(
        self, repository: str, digest: str, size: int, received: Callable[[int], None]
    ) -> Iterator["Body"]:
        """What is read from it may be trusted only once the block has ended."""
        with self._get(repository, f"blobs/{digest}") as response:
            body = Body(response, self._host, size, digest.partition(":")[0], received)
            yield body
            while body.read(2**20):
                pass
        if _digest(body.hash) != digest:
            raise _wrong_digest(self._host, "blob", digest)

    def _tls_context(self) -> ssl.SSLContext:
        if self._is_insecure:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            context = shared_client_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        else:
            context = trusting_context()
        for folder in _CERTIFICATE_FOLDERS:
            for file in sorted(Path(folder, self._host).expanduser().glob("*")):
                try:
                    if file.suffix == ".crt":
                        context.load_verify_locations(file)
                    elif file.suffix == ".cert":
                        context.load_cert_chain(file, file.with_suffix(".key"))
                except OSError as problem:
                    raise OlmError(
                        f"cannot use the certificate {file}: {why_it_failed(problem)}"
                    ) from problem
        return context

    def _ping(self) -> None:
        """Finds the scheme, and whether there is a login. A bad certificate never leads to plain HTTP."""
        host = f"registry-1.{DOCKER_HUB}" if self._host == DOCKER_HUB else self._host
        try:
            try:
                response = self._send("GET", f"{(origin := f'https://{host}')}/v2/")
            except RegistryDownError as problem:
                is_final = isinstance(root_cause(problem), ssl.SSLCertVerificationError | TimeoutError)
                if is_final or not self._may_be_plain(f"http://{host}"):
                    raise
                response = self._send("GET", f"{(origin := f'http://{host}')}/v2/")
            with response:
                self._challenge = response.headers.get("WWW-Authenticate", "")
                _drain(response, self._host)
            self._origin.set_result(origin)
        except Exception as problem:
            self._origin.set_exception(problem)

    def _may_be_plain(self, url: str) -> bool:
        return self._is_insecure or (_is_loopback(url) and _is_loopback(f"//{self._host}"))

    def _get(self, repository: str, path: str, method: str = "GET") -> requests.Response:
        try:
            origin = self._origin.result(max(0, self._deadline - time.monotonic()))
        except TimeoutError:
            raise _too_slow(self._host) from None
        url, used = f"{origin}/v2/{repository}/{path}", None
        for _ in range(2):  # a token may have expired, and some registries challenge only now
            used = self._authorization(repository, stale=used)
            response = self._follow(method, url, used)
            if response.status_code != 401 or _origin_of(response.url) != _origin_of(url):
                break
            response.close()
            self._challenge = response.headers.get("WWW-Authenticate", self._challenge)
            if used.startswith("Basic "):  # a second try would only bring a lockout nearer
                break
        return self._accepted(response, repository)

    def _follow(self, method: str, url: str, authorization: str) -> requests.Response:
        home = _origin_of(url)
        for _ in range(_REDIRECTS):
            response = self._send(method, url, authorization)
            if not response.is_redirect:
                return response
            response.close()
            try:
                url = urljoin(url, response.headers["Location"])
            except ValueError:
                raise OlmError(f"{self._host} redirects to what is no URL") from None
            authorization = authorization if _origin_of(url) == home else ""
        raise OlmError(f"{self._host} redirects more than {_REDIRECTS} times")

    def _send(self, method: str, url: str, authorization: str = "", **content: Any) -> requests.Response:
        """No message has the URL: one that a registry redirects to is signed, and as good as a login."""
        headers = {"Accept": f"{_MANIFEST_TYPES}, */*", "Accept-Encoding": "identity"}
        headers |= {"Authorization": authorization} if authorization else {}
        try:
            parts = urlsplit(url)
            if parts.scheme != "https" and not (parts.scheme == "http" and self._may_be_plain(url)):
                raise OlmError(f"{self._host} points to {one_line(parts.hostname)} without TLS")
            return self._session.request(
                method,
                url,
                headers=headers,
                auth=lambda request: request,  # else .netrc would add a login of its own
                proxies={"no_proxy": str(parts.hostname)} if _is_loopback(url) else None,
                timeout=_SECONDS,
                stream=True,
                **content,
            )
        except requests.Timeout as problem:
            raise _too_slow(self._host) from problem
        except ValueError:
            raise OlmError(f"{self._host} points to what is no URL") from None
        except _NETWORK_ERRORS as problem:
            message = f"{self._host} cannot be reached: {why_it_failed(problem)}"
            raise RegistryDownError(message, connection_advice(problem)) from problem

    def _accepted(self, response: requests.Response, repository: str) -> requests.Response:
        if (status := response.status_code) == 200:
            return response
        response.close()
        if status == 404:
            raise NotFoundError(f"{self._host} does not have it")
        if status in (401, 403):
            login = self._login_for(repository)
            why = f"refuses the login from {login.origin}" if login else "wants a login, and none was found"
            raise OlmError(f"{self._host} {why} (HTTP {status})", _LOG_IN.format(self._host))
        if status == 429 or status >= 500:
            seconds = retry_after_seconds(response.headers.get("Retry-After", "0"))
            what = "limits the rate of pulls" if status == 429 else "fails"
            raise TransientError(f"{self._host} {what} (HTTP {status})", seconds)
        raise OlmError(f"{self._host} answers with HTTP {status}")

    def _authorization(self, repository: str, stale: str | None) -> str:
        with self._locks.setdefault(repository, threading.Lock()):
            if self._authorizations.get(repository, stale) == stale:
                scheme, _, parameters = self._challenge.partition(" ")
                login = self._login_for(repository) if scheme else None
                self._authorizations[repository] = (
                    f"Bearer {self._token(repository, dict(_PARAMETER.findall(parameters)), login)}"
                    if scheme.lower() == "bearer"
                    else _basic(login)
                )
            return self._authorizations[repository]

    def _token(self, repository: str, challenge: dict[str, Any], login: Login | None) -> str:
        """Follows no redirect, so that the login goes only to the service that the registry has named."""
        realm = str(challenge.get("realm"))
        query = {"service": challenge.get("service"), "scope": f"repository:{repository}:pull"}
        if login and login.is_identity_token:
            grant = {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "kubectl-olm"}
            response = self._send("POST", realm, data=query | grant)
        else:
            response = self._send("GET", realm, _basic(login), params=query)
        if response.status_code == 404:  # which says nothing of the image
            response.close()
        else:
            with self._accepted(response, repository), suppress(ValueError, AttributeError, RecursionError):
                answer = json.loads(_drain(response, self._host))
                token = answer.get("token") or answer.get("access_token")
                if isinstance(token, str) and re.fullmatch("[!-~]+", token):
                    return token
        raise OlmError(f"the token service of {self._host} gave no token")


class Body(io.RawIOBase):
    """A response as a stream. It is hashed as it is read, and given up if it is too long or too slow."""

    def __init__(
        self,
        response: requests.Response,
        host: str,
        limit: int,
        algorithm: str = "sha256",
        received: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._raw, self._host, self._limit, self._received = response.raw, host, limit, received
        self._size, self._waited = 0, 0.0
        self.hash = hashlib.new(algorithm)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        start = time.monotonic()
        try:
            data = self._raw.read1(len(buffer), decode_content=False)
        except urllib3.exceptions.ReadTimeoutError as problem:
            raise _too_slow(self._host) from problem
        except _NETWORK_ERRORS as problem:
            raise TransientError(f"the download from {self._host} was cut") from problem
        self._size, self._waited = self._size + len(data), self._waited + time.monotonic() - start
        if self._size > self._limit:
            raise OlmError(f"{self._host} sends more than the {self._limit:,} bytes that it may")
        if self._waited > _SECONDS + self._size / _SLOWEST:
            raise _too_slow(self._host)
        self.hash.update(data)
        self._received(len(data))
        buffer[: len(data)] = data
        return len(data)


def _drain(response: requests.Response, host: str) -> bytes:
    """A connection is used again only once its response has been read."""
    return Body(response, host, MAX_DOCUMENT_BYTES).readall()


def _basic(login: Login | None) -> str:
    if login is None or login.is_identity_token:
        return ""
    return f"Basic {base64.b64encode(f'{login.user}:{login.secret}'.encode(errors='replace')).decode()}"


def _origin_of(url: str) -> tuple[str, str]:
    return urlsplit(url)[:2]


def _is_loopback(url: str) -> bool:
    host = str(urlsplit(url).hostname)
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _digest(hashed: Any) -> str:
    return f"{hashed.name}:{hashed.hexdigest()}"


def _wrong_digest(host: str, what: str, digest: str) -> OlmError:
    message = f"{host} sent a {what} that does not match its digest {one_line(digest[:19])}"
    return OlmError(message, "its storage may be damaged; push or mirror the image again")


def _too_slow(host: str) -> OlmError:
    return RegistryDownError(
        f"{host} is too slow, or does not answer", "if it is behind a proxy, set HTTPS_PROXY"
    )
