"""Which contexts --contexts means."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from kubectl_olm.base.errors import OlmError


def matching(names: list[str], patterns: Iterable[str]) -> list[str]:
    """A pattern with ! in front leaves its contexts out. A typo in either kind must not pass."""
    chosen, left_out = set[str](), set[str]()
    for pattern in patterns:
        glob = pattern.removeprefix("!")
        if not (found := {name for name in names if name == glob or fnmatchcase(name, glob)}):
            raise OlmError(f"no context matches {glob!r}", "kubectl config get-contexts")
        (chosen if glob == pattern else left_out).update(found)
    if not chosen - left_out:
        raise OlmError("--contexts leaves no context", "name some, such as '*,!test-*'")
    return sorted(chosen - left_out)
