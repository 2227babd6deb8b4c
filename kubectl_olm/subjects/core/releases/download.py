"""One HTTP download. `requests` brings redirects, proxy variables, .netrc and length checks."""

from collections.abc import Callable

import requests

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import check_size

_TIMEOUT = (10, 30)
_ATTEMPTS = 3


def download(url: str, progress: Callable[[int, int | None], None], missing: tuple[int, ...]) -> bytes | None:
    """The body, or None if the server answers with one of the `missing` codes."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return _fetch(url, progress, missing)
        except requests.exceptions.ChunkedEncodingError as problem:
            if attempt == _ATTEMPTS:
                raise OlmError(f"cannot download {url}: the connection was cut {attempt} times") from problem
        except requests.RequestException as problem:
            raise OlmError(
                f"cannot download {url}: {_root_cause(problem)}",
                "set HTTPS_PROXY, or use --source with a folder made by 'kubectl olm pull'",
            ) from problem
    return None


def _fetch(url: str, progress: Callable[[int, int | None], None], missing: tuple[int, ...]) -> bytes | None:
    with requests.get(url, stream=True, timeout=_TIMEOUT) as response:
        if response.status_code in missing:
            return None
        if not response.ok:
            raise OlmError(f"cannot download {url}: HTTP {response.status_code} {response.reason}")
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
        return requests.head(url, timeout=3).headers.get("Location")
    except requests.RequestException:
        return None


def _root_cause(problem: BaseException) -> str:
    while problem.__context__:
        problem = problem.__context__
    return one_line(getattr(problem, "strerror", None) or problem)
