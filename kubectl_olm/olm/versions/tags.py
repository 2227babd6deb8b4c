"""Release names. A version is always carried as the tag that OLM published it under."""

import re

from packaging.version import InvalidVersion, Version

from kubectl_olm.base.errors import OlmError

_SHAPE = re.compile(r"[vV]?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?(-[0-9A-Za-z.]{1,20})?")
_FIRST_WITH_V = (0, 17)


def as_tag(text: object) -> str | None:
    """The tag for any spelling of a version, or None for `master`, `0.0.0-dev` and the like."""
    match = _SHAPE.fullmatch(str(text).strip())
    if not match:
        return None
    major, minor, patch = (int(part or 0) for part in match.groups()[:3])
    tag = f"{'v' if (major, minor) >= _FIRST_WITH_V else ''}{major}.{minor}.{patch}{match[4] or ''}"
    try:
        return tag if any(Version(tag).release) else None
    except InvalidVersion:
        return None


def parse_tag(text: str) -> str:
    tag = as_tag(text)
    if tag is None:
        raise OlmError(f"{text!r} is not an OLM version; one looks like v0.31.0", "kubectl olm releases")
    return tag


def older(tag: str, than: str) -> bool:
    return Version(tag) < Version(than)


def within(tag: str, first: str | None, last: str | None) -> bool:
    return not (first and older(tag, first)) and not (last and older(last, tag))
