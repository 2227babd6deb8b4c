"""Keeps text from users and clusters harmless: no credentials, no control codes, no shell syntax."""

import re
from collections.abc import Collection, Iterable
from typing import Any

HIDDEN = "***"
_SECRET_WORD = r"(?:passw(?:or)?d|token|secret|credentials?|(?:api|access|private)[-_]?key)"
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}(?![a-z])", re.IGNORECASE)
_CREDENTIALS = [
    re.compile(r"(://)[^\s/]{1,512}(?=@)"),
    re.compile(r"(://[^\s/:@]{1,128}:)(?![0-9]+/)[^\s@]{1,512}(?=@(?!sha256:))"),
    re.compile(r"((?<![\w/.:-])[\w.-]{1,128}:)(?!//)[^\s/@]{1,512}(?=@(?!sha256:)[\w\[])"),
    re.compile(rf"({_SECRET_WORD}[\"']?(?:=|\":\s?)[\"']?)[^\s\"'&]+", re.IGNORECASE),
    re.compile(r"((?:passw(?:or)?d|api[-_]?key):\s?)[^\s\"'&]+", re.IGNORECASE),
    re.compile(rf"({_SECRET_WORD}:\s)(?=[\w+=-]{{0,64}}[0-9])[\w+=-]{{12,}}(?![\w./-])", re.IGNORECASE),
    re.compile(r"(\bBearer |\bAuthorization: Basic )[\w.~+/=-]{12,}"),
    re.compile(r"()\beyJ[\w-]{8,}\.eyJ[\w.-]+"),
    re.compile(r"(PRIVATE KEY-----)[\s\w+/=\\]{16,}"),
]
_SIGNS = ("@", "passw", "token", "secret", "credential", "key", "bearer ", "basic ", "eyj")  # of any of those
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    lowered = text.lower()
    for pattern in _CREDENTIALS if any(sign in lowered for sign in _SIGNS) else ():
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def redact_value(value: Any) -> Any:
    """Redacts every string of a JSON value, and the values of variables with telling names."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return [redact_value(each) for each in value]
    if isinstance(value, dict):
        if "value" in value and names_a_secret(str(value.get("name"))):
            return {**value, "value": HIDDEN}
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
