"""One HTTP download. `requests` brings redirects, proxy variables, .netrc and length checks."""

import math
from collections.abc import Callable

import requests

from kubectl_olm.base.clock import Clock, retry
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.http import (
    TlsAdapter,
    connection_advice,
    retry_after_seconds,
    trusting_context,
    why_it_failed,
)
from kubectl_olm.base.yaml_input import check_size

_TIMEOUT = (10, 30)
_ATTEMPTS = 3
_LONGEST_WAIT = 30
_OFFLINE = "or use --source with a folder made by 'kubectl olm pull'"


class _TransientError(OlmError):
    def __init__(self, message: str, retry_after: int = 0) -> None:
        when = f"in {retry_after} seconds" if retry_after > _LONGEST_WAIT else "later"
        super().__init__(message, f"try again {when}, {_OFFLINE}")
        self.retry_after = retry_after


def _session() -> requests.Session:
    session = requests.Session()
    session.mount("https://", TlsAdapter(trusting_context()))
    return session


def download(url: str, progress: Callable[[int, int | None], None], missing: tuple[int, ...]) -> bytes | None:
    """The body, or None if the server answers with one of the `missing` codes."""

    def attempt() -> bytes | None:
        try:
            return _fetch(url, progress, missing)
        except requests.exceptions.ChunkedEncodingError as problem:
            raise _TransientError(f"cannot download {url}: the connection was cut") from problem
        except requests.RequestException as problem:
            fix = f"{connection_advice(problem)}, {_OFFLINE}"
            raise OlmError(f"cannot download {url}: {why_it_failed(problem)}", fix) from problem

    def should_retry(problem: OlmError, failures: int) -> bool:
        is_brief = isinstance(problem, _TransientError) and problem.retry_after <= _LONGEST_WAIT
        return is_brief and failures < _ATTEMPTS

    return retry(attempt, should_retry, math.inf, Clock())


def _fetch(url: str, progress: Callable[[int, int | None], None], missing: tuple[int, ...]) -> bytes | None:
    with _session() as session, session.get(url, stream=True, timeout=_TIMEOUT) as response:
        if response.status_code in missing:
            return None
        if not response.ok:
            message = f"cannot download {url}: HTTP {response.status_code} {response.reason}"
            if response.status_code == 429 or response.status_code >= 500:
                raise _TransientError(message, retry_after_seconds(response.headers.get("Retry-After", "")))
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
