"""Keeps text from users and clusters harmless: no control codes, and no credentials by their shapes.

The shapes are a second net. What may leave a cluster at all is decided in `disclosure`.
"""

import re
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

HIDDEN = "***"
_SECRET_WORD = r"(?:passw(?:or)?d|token|secret|credentials?|(?:api|access|private)[-_]?key)"
_CREDENTIALS = [
    # A user's name may look like a login: oidc:ann@example.com, or https://issuer#ann@example.com.
    re.compile(r"(://)[^\s/#]{1,512}(?=@)"),
    re.compile(r"(://[^\s/:@]{1,128}:)(?![0-9]+[/#])[^\s@]{1,512}(?=@(?!sha256:))"),
    re.compile(r"((?<![\w/.:-])[\w.-]{1,128}:)(?!//)[^\s/@]{1,512}(?=@(?!sha256:)[\w.-]+:[0-9])"),
    # The API server repeats the value of a custom resource that breaks its schema.
    re.compile(r"""(Invalid value: )\\*"[^\n]{0,512}?"(?=: \S+ in body (?!must be of type))"""),
    re.compile(r"""(Unsupported value: )\\*"[^\n]{0,512}?"(?=: supported values)"""),
    re.compile(rf"({_SECRET_WORD}[\"']?(?:=|\":\s?)[\"']?)[^\s\"'&]+", re.IGNORECASE),
    re.compile(r"((?:passw(?:or)?d|passphrase|api[-_]?key)\s?[:=]\s?[\"']?)[^\s\"'&]+", re.IGNORECASE),
    re.compile(rf"({_SECRET_WORD}:\s)(?=[\w+=-]{{0,64}}[0-9])[\w+=-]{{12,}}(?![\w./-])", re.IGNORECASE),
    re.compile(r"(\bBearer |\bAuthorization: Basic )[\w.~+/=-]{12,}"),
    re.compile(r"()\beyJ[\w-]{8,}\.eyJ[\w.-]+"),
    re.compile(r"(PRIVATE KEY-----)[\s\w+/=\\]{16,}"),
]
_SIGNS = ("@", "pass", "token", "secret", "credential", "key", "bearer ", "basic ", "eyj", " value: ")
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


_SHOWING_VALUES = threading.Event()  # for every thread of the command


@contextmanager
def showing_values() -> Iterator[None]:
    """--show-values: nothing is withheld or redacted, but for the data of Secrets."""
    _SHOWING_VALUES.set()
    try:
        yield
    finally:
        _SHOWING_VALUES.clear()


def values_are_shown() -> bool:
    return _SHOWING_VALUES.is_set()


def redact(text: str) -> str:
    return text if values_are_shown() else without_credentials(text)


def without_credentials(text: str) -> str:
    lowered = text.lower()
    for pattern in _CREDENTIALS if any(sign in lowered for sign in _SIGNS) else ():
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def redact_value(value: Any) -> Any:
    """Redacts every string of a JSON value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return [redact_value(each) for each in value]
    if isinstance(value, dict):
        return {key: redact_value(each) for key, each in value.items()}
    return value


def printable(text: str) -> str:
    """Shows control characters instead of letting the terminal obey them. Line breaks pass."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), redact(text))


def one_line(text: object, limit: int = 600) -> str:
    """For quoting the cluster: a line break must not let its text pose as ours."""
    line = redact(" ".join(str(text)[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def join(items: Iterable[object]) -> str:
    return ", ".join(str(item) for item in items)


def some(items: Collection[object], most: int, how_to_see_all: str = "") -> str:
    """The first few, and a count of the others."""
    if len(items) <= most + 1:
        return join(items)
    return f"{join(list(items)[:most])} and {len(items) - most} more{how_to_see_all}"
