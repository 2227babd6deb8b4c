"""Operators' versions, and ranges of them as blang/semver reads them for OLM."""

import operator
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from semver import Version

_Bound = tuple[Callable[[Version, Version], bool], Version]
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= dict.fromkeys(("", "=", "=="), operator.eq) | dict.fromkeys(("!", "!="), operator.ne)
# A comparison with 1.2.x becomes one with 1.2.0, one with 1.3.0, or both.
_WITH_WILDCARD = {">": (None, ">="), ">=": (">=", None), "<": ("<", None), "<=": (None, "<")}
_WITH_WILDCARD |= dict.fromkeys(("", "=", "=="), (">=", "<")) | dict.fromkeys(("!", "!="), ("<", ">="))


def parsed(version: str) -> Version | None:
    return Version.parse(version) if Version.is_valid(version) else None


def is_newer(one: str, other: str) -> bool:
    first, second = parsed(one), parsed(other)
    return first is not None and second is not None and first > second


def is_range(text: str) -> bool:
    return bool(_choices(text))


@lru_cache(maxsize=2**14)  # a planner asks about the same pins again and again
def includes(text: str, version: str) -> bool:
    """A range that cannot be parsed includes nothing."""
    value = parsed(version)
    return value is not None and any(
        all(holds(value, bound) for holds, bound in choice) for choice in _choices(text)
    )


@cache
def _choices(text: str) -> list[list[_Bound]]:
    words = [word for word in re.sub("(?<=[<>=]) +", "", text).split(" ") if len(word) > 1]
    try:
        return [
            [bound for word in choice.split(" ") for bound in _bounds(word)]
            for choice in " ".join(words).split(" || ")
        ]
    except (KeyError, ValueError):
        return []


def _bounds(word: str) -> Iterator[_Bound]:
    sign, version = re.split(r"(?=[0-9])", word, maxsplit=1)
    if "x" not in word:
        yield _COMPARISONS[sign], Version.parse(version)
        return
    flat = version.replace(".x.x", ".x", 1).replace(".x", ".0", 1)
    first = Version.parse(flat + ".0" * (flat.count(".") == 1))
    of_first, of_beyond = _WITH_WILDCARD[sign]
    if of_first:
        yield _COMPARISONS[of_first], first
    if of_beyond:
        if not version.endswith(".x"):
            raise ValueError(word)
        yield _COMPARISONS[of_beyond], first.bump_major() if version.count(".") == 1 else first.bump_minor()
