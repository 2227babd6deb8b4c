"""Reads YAML and JSON that users supply into JSON values, refusing what would exhaust the machine.

Files are read as streams, so that what the caller does not keep costs no memory.
"""

import copy
import io
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import yaml

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 500_000
_CHUNK = 2**18
_JSON_START = re.compile(r'\s*\{\s*"')
_JSON_TEXT = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_NEXT_CHARACTER = re.compile(r"\S")
_LONGEST_JSON_WORD = 32
_TAG = "tag:yaml.org,2002:"
_WITH_EXPONENT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)[eE][-+]?[0-9]+")
_SCALARS = yaml.SafeLoader("")

Keep = Callable[[Any], bool]


@dataclass
class Budget:
    """How much may be held in memory. Several files may share one."""

    most_bytes: int = MAX_BYTES
    most_values: int = MAX_VALUES
    advice: str | None = None
    size: int = 0
    values: int = 0

    @classmethod
    def large(cls, advice: str | None = None) -> "Budget":
        """For a whole cluster or a whole catalog."""
        return cls(512 * 2**20, 20_000_000, advice)

    def spend(self, name: str, size: int, values: int) -> None:
        self.size, self.values = self.size + size, self.values + values
        if self.size > self.most_bytes:
            raise OlmError(f"{name} is larger than the limit of {self.most_bytes >> 20} MiB", self.advice)
        if self.values > self.most_values:
            raise OlmError(f"{name} is over the limit of {self.most_values:,} values", self.advice)


class RepeatedKeyError(OlmError):
    def __init__(self, name: str, line: int, key: str) -> None:
        message = f"{name}, line {line}: the key {one_line(key, 60)!r} is repeated"
        super().__init__(message, "keep one of the two, or put '---' between two YAML documents")


def read_file(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as problem:
        raise OlmError(f"cannot read {path}: {problem.strerror}") from problem
    except ValueError as problem:
        raise OlmError(f"cannot read {path}: {problem}") from problem
    check_size(len(data), str(path), limit)
    return data


def check_size(size: int, name: str, limit: int = MAX_BYTES) -> None:
    Budget(limit).spend(name, size, 0)


def load_documents(data: bytes, name: str, *, last_key_wins: bool = False) -> list[Any]:
    """`last_key_wins` is for a bundle's manifests, which OLM installs even with a repeated key."""
    return list(_Yaml(io.BytesIO(data), name, Budget(), None, last_key_wins=last_key_wins).documents())


def load_values(data: bytes, name: str, *, last_key_wins: bool = False) -> list[Any]:
    return list(read_values(io.BytesIO(data), name, Budget(), last_key_wins=last_key_wins))


def read_values(
    file: IO[bytes],
    name: str,
    budget: Budget,
    keep: Keep | None = None,
    *,
    last_key_wins: bool = False,
    json_float: Callable[[str], Any] = float,
) -> Iterator[Any]:
    """The documents of a YAML file, or the values that a JSON file has in a row.

    `keep` is for kubectl's output. It is asked about each document, and each item of a List as soon as
    that is read. What `kubectl get -o yaml >> FILE` has joined is taken apart.
    """
    with io.BufferedReader(file) as buffered:  # type: ignore[type-var]
        encoding = json.detect_encoding(start := buffered.peek())
        if _JSON_START.match(start.decode(encoding, "replace")):
            parser = _Json(buffered, name, budget, keep, last_key_wins=last_key_wins)
            yield from parser.documents(encoding, json_float)
        else:
            yield from _Yaml(buffered, name, budget, keep, last_key_wins=last_key_wins).documents()


class _Parser:
    def __init__(
        self, file: IO[bytes], name: str, budget: Budget, keep: Keep | None, *, last_key_wins: bool
    ) -> None:
        self._file, self._name, self._budget, self._keep = file, name, budget, keep
        self._last_key_wins = last_key_wins
        self._refunded = 0

    def _position(self) -> int:
        raise NotImplementedError

    def _if_kept(self, parse: Callable[[], Any]) -> list[Any]:
        """The next value, or nothing. One that is not kept costs nothing."""
        start, values = self._position() - self._refunded, self._budget.values
        value = parse()
        if value is not None and (not self._keep or self._keep(value)):
            return [value]
        size = self._position() - self._refunded - start
        self._refunded += size
        self._budget.spend(self._name, -size, values - self._budget.values)
        return []

    def _too_deep(self) -> OlmError:
        return OlmError(f"{self._name} is nested deeper than the limit of {MAX_DEPTH} levels")


class _Yaml(_Parser):
    """Builds values from libyaml's events. PyYAML's own loader needs a whole document in memory twice."""

    def documents(self) -> Iterator[Any]:
        events: Any = yaml.CSafeLoader(self)
        self._next, self._peek = events.get_event, events.peek_event
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}  # with its values, size and height
        self._expanded, self._deepest = Budget(), 0
        try:
            while (event := self._next()) is not None:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors.clear()
                    yield from self._document()
        except yaml.MarkedYAMLError as problem:
            line = f", line {problem.problem_mark.line + 1}" if problem.problem_mark else ""
            raise OlmError(f"{self._name}{line}: not valid YAML: {problem.problem}") from problem
        except yaml.reader.ReaderError as problem:
            message = f"{self._name} is not UTF-8 text: {problem.reason} at byte {problem.position}"
            raise OlmError(message) from problem
        finally:
            del self._next, self._peek  # a circle, which would keep the file's text until a collection

    def read(self, size: int = -1) -> bytes:
        """libyaml calls this."""
        data = self._file.read(size)
        self._budget.spend(self._name, len(data), 0)
        return data

    def _position(self) -> int:
        return int(self._peek().start_mark.index)

    def _document(self) -> Iterator[Any]:
        if not (self._keep and isinstance(self._peek(), yaml.MappingStartEvent)):
            yield from self._if_kept(lambda: self._value(0))
            return
        self._next()
        yield from self._if_kept(lambda: self._mapping(1, is_kubectl_output=True))
        while not isinstance(self._peek(), yaml.MappingEndEvent):
            yield from self._if_kept(self._appended_output)

    def _appended_output(self) -> dict[str, Any]:
        line = self._peek().start_mark.line + 1
        output = self._mapping(1, is_kubectl_output=True)
        if not output.keys() & {"kind", "items"}:
            raise RepeatedKeyError(self._name, line, "apiVersion")
        return output

    def _value(self, depth: int, *, is_items: bool = False) -> Any:
        event = self._next()
        kind, budget = type(event), self._budget
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        values, deepest, expanded = budget.values, self._deepest, self._expanded.size
        budget.values += 1
        if budget.values > budget.most_values:
            budget.spend(self._name, 0, 0)
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            value = event.value if event.style and not event.tag else self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise self._too_deep()
        elif event.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise _invalid(event, f"the tag {one_line(event.tag, 60)} is not known")
        else:
            self._anchors.pop(event.anchor, None)
            if kind is yaml.MappingStartEvent:
                value = self._mapping(depth + 1)
            else:
                value = []
                while type(self._peek()) is not yaml.SequenceEndEvent:
                    value += self._if_kept(lambda: self._value(2)) if is_items else [self._value(depth + 1)]
            self._next()
        if event.anchor:
            size = self._position() - event.start_mark.index + self._expanded.size - expanded
            self._anchors[event.anchor] = value, budget.values - values, size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _mapping(self, depth: int, *, is_kubectl_output: bool = False) -> dict[str, Any]:
        """kubectl's output ends where the next begins, with an apiVersion of its own."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._peek()) is not yaml.MappingEndEvent:
            word = getattr(event, "value", None)
            if is_kubectl_output and word == "apiVersion" and own.keys() >= {word, "kind"}:
                break
            key = self._value(depth)
            if isinstance(key, list | dict):
                raise _invalid(event, "a key is not a string")
            key = key if isinstance(key, str) else json.dumps(key)
            if key in own and not self._last_key_wins:
                raise RepeatedKeyError(self._name, event.start_mark.line + 1, key)
            value = self._value(depth, is_items=is_kubectl_output and key == "items")
            if word != "<<" or event.style:
                own[key] = value
                continue
            for each in value if isinstance(value, list) else [value]:
                if not isinstance(each, dict):
                    raise _invalid(event, "'<<' needs a map, or a list of maps")
                merged = each | merged
        return merged | own if merged else own

    def _scalar(self, event: Any) -> Any:
        try:
            return (_scalar if len(event.value) > 100 else _short_scalar)(event.value, event.tag)
        except (ValueError, KeyError, IndexError) as problem:
            line = event.start_mark.line + 1
            raise OlmError(f"{self._name}, line {line}, holds a value that JSON cannot") from problem

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise OlmError(f"{self._name}: YAML alias *{event.anchor} is undefined or contains itself")
        value, values, size, height = self._anchors[event.anchor]
        if depth + height > MAX_DEPTH:
            raise self._too_deep()
        self._deepest = max(self._deepest, depth + height)
        self._expanded.spend(f"what the YAML aliases expand to in {self._name}", size, values)
        self._budget.spend(self._name, 0, values)
        return copy.deepcopy(value)


def _invalid(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _scalar(text: str, tag: str | None) -> Any:
    """Unlike PyYAML, Kubernetes reads 1e+06 as a number, and timestamps, a bare `=` and 1:30 as strings."""
    if not tag and _WITH_EXPONENT.fullmatch(text):
        return _number(text)
    tag = tag or _SCALARS.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    kind = tag.removeprefix(_TAG)
    if kind in ("str", "timestamp", "value", "merge", "!") or (kind in ("int", "float") and ":" in text):
        return text
    if kind not in ("int", "float", "bool", "null"):
        raise ValueError(tag)
    value = _SCALARS.yaml_constructors[tag](_SCALARS, yaml.ScalarNode(tag, text))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(text)
    return value


def _number(text: str) -> int | float | str:
    """Kubernetes goes through JSON, which makes a whole number an integer. Go takes an overflow for text."""
    if math.isinf(number := float(text)):
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


_short_scalar = lru_cache(maxsize=4096)(_scalar)  # also lets all objects share their keys


class _Json(_Parser):
    """Walks the outline of a List itself, and leaves all else to the json module."""

    def documents(self, encoding: str, parse_float: Callable[[str], Any]) -> Iterator[Any]:
        self._source = io.TextIOWrapper(self._file, encoding, newline="")
        pairs = None if self._last_key_wins else _unrepeated
        self._decoder = json.JSONDecoder(object_pairs_hook=pairs, parse_float=parse_float)
        self._text, self._at, self._passed, self._lines = "", 0, 0, 1
        try:
            while self._peek():
                yield from self._if_kept(self._kubectl_output if self._keep else self._value)
        except json.JSONDecodeError as problem:
            line = self._line_at(problem.pos)
            raise OlmError(f"{self._name}, line {line}: not valid JSON: {problem.msg}") from problem
        except UnicodeDecodeError as problem:
            raise OlmError(f"{self._name} is not UTF-8 text: {problem.reason}") from problem
        finally:
            self._source.close()

    def _position(self) -> int:
        return self._passed + self._at

    def _line_at(self, index: int) -> int:
        return self._lines + self._text.count("\n", 0, index)

    def _read_more(self) -> bool:
        """Doubles what lies ahead, so that a long value is tried only a few times."""
        room = self._budget.most_bytes - self._budget.size + 1
        more = self._source.read(min(max(_CHUNK, len(self._text) - self._at), room))
        self._budget.spend(self._name, len(more), 0)
        self._lines, self._passed = self._line_at(self._at), self._position()
        self._text, self._at = self._text[self._at :] + more, 0
        if len(self._text) > 2 * _CHUNK:  # before anything is built from it
            values = _count_values(_outline(self._text))
            self._budget.spend(self._name, 0, values)
            self._budget.values -= values
        return bool(more)

    def _peek(self) -> str:
        while not (found := _NEXT_CHARACTER.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise json.JSONDecodeError(f"Expecting '{character}'", self._text, self._at)
        self._at += 1

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _kubectl_output(self) -> Any:
        if self._peek() != "{":
            return self._value()
        output: dict[str, Any] = {}
        for _ in self._members("{", "}"):
            if (key := str(self._value())) in output:
                raise RepeatedKeyError(self._name, self._line_at(self._at), key)
            self._expect(":")
            if key == "items" and self._peek() == "[":
                items = (self._if_kept(lambda: self._value(2)) for _ in self._members("[", "]"))
                output[key] = [item for kept in items for item in kept]
            else:
                output[key] = self._value(1)
        return output

    def _value(self, depth: int = 0) -> Any:
        self._peek()
        value, end = self._decoded()
        outline = _outline(self._text[self._at : end])
        brackets = outline.translate(bytes.maketrans(b"{}", b"[]"), _NOT_BRACKETS)
        for _ in range(MAX_DEPTH - depth):  # each round takes the innermost level away
            if not (brackets := brackets.replace(b"[]", b"")):
                break
        else:
            raise self._too_deep()
        self._budget.spend(self._name, 0, _count_values(outline) + 1)
        self._at = end
        return value

    def _decoded(self) -> tuple[Any, int]:
        """What ends or fails near the end of the text may just be cut there."""
        has_more = True
        while True:
            sure_until = len(self._text) - _LONGEST_JSON_WORD if has_more else math.inf
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                if end < sure_until:
                    return value, end
            except json.JSONDecodeError as problem:
                word = _JSON_TEXT.match(self._text[problem.pos :].encode())
                if not has_more or problem.pos + (word.end() if word else 0) < sure_until:
                    raise
            except KeyError as problem:
                raise self._repeated(problem.args[0]) from problem
            except RecursionError as problem:
                raise self._too_deep() from problem
            except ValueError as problem:
                raise json.JSONDecodeError("a number is too long", self._text, self._at) from problem
            has_more = self._read_more()

    def _repeated(self, key: str) -> RepeatedKeyError:
        """The json module does not say where it was."""
        seen: list[set[str]] = []
        for token in re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[{}]').finditer(self._text, self._at):
            if token[2] and token[1] in seen[-1]:
                return RepeatedKeyError(self._name, self._line_at(token.start()), json.loads(token[1]))
            if token[2]:
                seen[-1].add(token[1])
            elif not token[1] and not (seen := [*seen, set()] if token[0] == "{" else seen[:-1]):
                break
        return RepeatedKeyError(self._name, self._line_at(self._at), key)


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


def _outline(text: str) -> bytes:
    return _JSON_TEXT.sub(b"", text.encode())


def _count_values(outline: bytes) -> int:
    return sum(map(outline.count, b",[{"))
