"""Label and field selectors in the text form that requests carry."""

import re
from collections.abc import Callable
from functools import cache

from kubectl_olm.kube.objects import Obj, dig, labels_of

_TERM = re.compile(r"(!?)([\w./-]+)(?:=([^,]*)| in \((.*?)\))?")


@cache
def terms(selector: str) -> frozenset[tuple[str, str, str, str]]:
    """Of the forms that this program asks with: KEY, !KEY, KEY=VALUE and KEY in (A,B)."""
    return frozenset(_TERM.findall(selector))


def is_selected(obj: Obj, labels: str, fields: str) -> bool:
    return _holds(labels, labels_of(obj).get) and _holds(fields, lambda key: dig(obj, *key.split(".")))


def _holds(selector: str, value_of: Callable[[str], object]) -> bool:
    return all(
        value_of(key) in (value or choices).split(",")
        if value or choices
        else (value_of(key) is None) == bool(negation)
        for negation, key, value, choices in terms(selector)
    )
