"""Takes credentials out of objects and logs. It goes by names and shapes, and errs toward masking."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from kubectl_olm.base.text import HIDDEN, redact
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig, list_at

_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])")
_TELLING = re.compile(r".*(passw(or)?d|passphrase|token|secret|credentials?|apikey)|pass|pwd?|creds|dsn")
_TELLING_IN_A_SETTING = ("key", "auth", "authorization")  # as fields, these are everywhere
_POINTS_ELSEWHERE = (
    "name",
    "names",
    "namespace",
    "ref",
    "file",
    "path",
    "dir",
    "image",
    "type",
    "mode",
    "url",
)
# They hold no values, and must stay as they are for a plan to be the same.
_STRUCTURE = ("openAPIV3Schema", "managedFields", "labels", "matchLabels", "selector", "nodeSelector")
_HARMLESS = ("", "true", "false")
_SHORTEST_SECRET = 8


class Masker:
    def __init__(self, subscriptions: Iterable[Obj]) -> None:
        """Any variable of a Subscription's config may be a credential, and OLM copies it to the pods."""
        variables = (each for obj in subscriptions for each in list_at(obj, "spec", "config", "env"))
        values = (
            str(dig(each, "value") or "") for each in variables if "proxy" not in str(each["name"]).lower()
        )
        self._configured = {value for value in values if len(value) >= _SHORTEST_SECRET}
        # A plain word may also be a namespace or a name, so it is masked only as a variable's value.
        quoted = [re.escape(each) for each in self._configured if not re.fullmatch("[a-z][a-z-]*", each)]
        self._quoted = re.compile("|".join(sorted(quoted, key=len, reverse=True)) or "(?!)")
        self._text = cache(self._masked_text)

    def masked(self, value: Any, field: str = "") -> Any:
        if isinstance(value, str):
            return self._text(value, is_free=field in ("lines", "message", "args", "command", "value"))
        if isinstance(value, list | tuple):
            follows_flag = [False, *(_is_telling_flag(each) for each in value)]
            return [
                HIDDEN if is_secret and not str(each).startswith("-") else self.masked(each, field)
                for each, is_secret in zip(value, follows_flag, strict=False)
            ]
        if not isinstance(value, dict):
            return value
        if value.get("kind") == kinds.SECRET.name:
            value = {key: each for key, each in value.items() if key not in ("data", "stringData")}
        return {key: self._of_field(value, key, field) for key in value}

    def _of_field(self, holder: Obj, key: str, place: str) -> Any:
        value = holder[key]
        if key in _STRUCTURE:
            return value
        if isinstance(value, str) and value.lower() not in _HARMLESS:
            is_variable = key == "value" and "name" in holder
            name = str(holder["name"]) if is_variable else key
            if _is_telling(name, is_setting=is_variable or place == "annotations"):
                return HIDDEN
            if is_variable and value in self._configured:
                return HIDDEN
        return self.masked(value, key)

    def _masked_text(self, text: str, *, is_free: bool) -> str:
        """An annotation, or a step of an InstallPlan, may hold a whole manifest."""
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                inside = json.loads(text)
                safe = self.masked(inside, "lines" if is_free else "")
                if not is_free:
                    return text if safe == inside else json.dumps(safe)
                text = text if safe == inside else json.dumps(safe)
        return redact(self._quoted.sub(HIDDEN, text) if is_free else text)


@cache
def _is_telling(name: str, *, is_setting: bool) -> bool:
    words = [word.lower() for word in _WORD.findall(name.rpartition("/")[2])]
    if not words or words[-1] in _POINTS_ELSEWHERE or "image" in words:
        return False
    if words[-2:] in (["api", "key"], ["access", "key"], ["private", "key"], ["secret", "key"]):
        return True
    candidates = words if is_setting else words[-1:]
    return any(
        _TELLING.fullmatch(each) or (is_setting and each in _TELLING_IN_A_SETTING) for each in candidates
    )


def _is_telling_flag(word: object) -> bool:
    return (
        isinstance(word, str)
        and bool(re.fullmatch(r"--?[\w-]+", word))
        and _is_telling(word, is_setting=False)
    )
