"""One HTTP download. `requests` brings redirects, proxy variables, .netrc and length checks."""

import math
import os
import ssl
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from kubectl_olm.base.clock import Clock, retry
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import check_size

_TIMEOUT = (10, 30)
_ATTEMPTS = 3
_LONGEST_WAIT = 30
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes
_OFFLINE = "or use --source with a folder made by 'kubectl olm pull'"


class _TransientError(OlmError):
    def __init__(self, message: str, retry_after: int = 0) -> None:
        when = f"in {retry_after} seconds" if retry_after > _LONGEST_WAIT else "later"
        super().__init__(message, f"try again {when}, {_OFFLINE}")
        self.retry_after = retry_after


class _SystemTrust(HTTPAdapter):
    """Trusts OpenSSL's CAs as well as certifi's: the system's, or SSL_CERT_FILE and SSL_CERT_DIR."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify is True:  # else REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE has named all that is trusted
            pool["ssl_context"] = context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_default_certs()
        return host, pool


def _session() -> requests.Session:
    session = requests.Session()
    session.mount("https://", _SystemTrust())
    return session


def download(url: str, progress: Callable[[int, int | None], None], missing: tuple[int, ...]) -> bytes | None:
    """The body, or None if the server answers with one of the `missing` codes."""

    def attempt() -> bytes | None:
        try:
            return _fetch(url, progress, missing)
        except requests.exceptions.ChunkedEncodingError as problem:
            raise _TransientError(f"cannot download {url}: the connection was cut") from problem
        except requests.RequestException as problem:
            cause = _root_cause(problem)
            reason = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or cause
            raise OlmError(f"cannot download {url}: {one_line(reason)}", _hint(cause)) from problem

    def should_retry(problem: OlmError, failures: int) -> bool:
        return (
            isinstance(problem, _TransientError)
            and problem.retry_after <= _LONGEST_WAIT
            and failures < _ATTEMPTS
        )

    return retry(attempt, should_retry, math.inf, Clock())


def _fetch(url: str, progress: Callable[[int, int | None], None], missing: tuple[int, ...]) -> bytes | None:
    with _session() as session, session.get(url, stream=True, timeout=_TIMEOUT) as response:
        if response.status_code in missing:
            return None
        if not response.ok:
            message = f"cannot download {url}: HTTP {response.status_code} {response.reason}"
            if response.status_code == 429 or response.status_code >= 500:
                raise _TransientError(message, _seconds(response.headers.get("Retry-After", "")))
            raise OlmError(message)
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else None
        body = bytearray()
        for chunk in response.iter_content(2**16):
            body += chunk
            check_size(len(body), url)
            if len(body) != total:  # the caller reports the end, since the total may be unknown
                progress(len(body), total)
        return bytes(body)


def redirect_target(url: str) -> str | None:
    """Where a URL redirects to, or None if that cannot be learned quickly."""
    try:
        with _session() as session:
            return session.head(url, timeout=3).headers.get("Location")
    except requests.RequestException:
        return None


def _seconds(retry_after: str) -> int:
    """Parses a Retry-After header, which is a number of seconds or a date."""
    try:
        if retry_after.isdecimal():
            return int(retry_after)
        return math.ceil(parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 1


def _root_cause(problem: BaseException) -> BaseException:
    while problem.__context__:
        problem = problem.__context__
    return problem


def _hint(cause: BaseException) -> str:
    if not isinstance(cause, ssl.SSLCertVerificationError):
        return f"set HTTPS_PROXY, {_OFFLINE}"
    if cause.verify_code not in _UNKNOWN_AUTHORITY:
        return f"check the server's name and certificate and this machine's clock, {_OFFLINE}"
    variable = next(filter(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")), "SSL_CERT_FILE")
    return f"set {variable} to a file with the authority that signed the certificate, {_OFFLINE}"
