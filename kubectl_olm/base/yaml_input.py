"""Reads YAML and JSON that users supply into JSON values, refusing what would exhaust the machine."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 500_000
MAX_JSON_BYTES = 512 * 2**20
MAX_JSON_VALUES = 20_000_000
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_JSON_TEXT = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_NEXT_VALUE = re.compile(r"\S")

_KEPT_AS_TEXT = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")


class _Loader(yaml.CSafeLoader):
    """Kubernetes reads timestamps, a bare `=` and base-60 numbers such as 1:30 as strings."""


def _number(loader: _Loader, node: yaml.ScalarNode) -> Any:
    text = loader.construct_scalar(node)
    return text if ":" in text else yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


for _tag in _KEPT_AS_TEXT:
    _Loader.add_constructor(_tag, yaml.SafeLoader.yaml_constructors["tag:yaml.org,2002:str"])
for _tag in ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    _Loader.add_constructor(_tag, _number)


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
    if size > limit:
        raise OlmError(f"{name} is larger than the limit of {limit >> 20} MiB")


def load_values(data: bytes, name: str, yaml_limit: int = MAX_BYTES) -> list[Any]:
    """For a file that may be JSON: that loads far sooner, and may be several values in a row."""
    if not _JSON_START.match(data):
        check_size(len(data), name, yaml_limit)
        return load_documents(data, name, yaml_limit)
    _check_json_limits(data, name)
    try:
        text, end, values = data.decode("utf-8-sig"), 0, []
        while start := _NEXT_VALUE.search(text, end):
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as problem:
        raise OlmError(f"{name} is not valid JSON: {one_line(problem, 100)}") from problem
    return values


def _check_json_limits(data: bytes, name: str) -> None:
    outline = _JSON_TEXT.sub(b"", data)
    if sum(map(outline.count, b",[{")) > MAX_JSON_VALUES:
        raise OlmError(f"{name} is over the limit of {MAX_JSON_VALUES:,} values")
    brackets = outline.translate(bytes.maketrans(b"{}", b"[]"), bytes(set(range(256)) - set(b"[]{}")))
    for _ in range(MAX_DEPTH):  # each round takes the innermost level away
        brackets = brackets.replace(b"[]", b"")
    if b"[]" in brackets or b"[" * MAX_DEPTH in brackets:
        raise OlmError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels")


def load_documents(data: bytes, name: str, limit: int = MAX_BYTES) -> list[Any]:
    try:
        _check_limits(data, name, limit)
        documents = [each for each in yaml.load_all(data, _Loader) if each is not None]
        return list(json.loads(json.dumps(documents, allow_nan=False)))
    except yaml.MarkedYAMLError as problem:
        line = f", line {problem.problem_mark.line + 1}" if problem.problem_mark else ""
        raise OlmError(f"{name}{line}: not valid YAML: {problem.problem}") from problem
    except yaml.reader.ReaderError as problem:
        raise OlmError(f"{name} is not UTF-8 text: {problem.reason} at byte {problem.position}") from problem
    except (TypeError, ValueError, KeyError, IndexError) as problem:
        raise OlmError(f"{name} holds a value that JSON cannot: {one_line(problem, 80)}") from problem


def _check_limits(data: bytes, name: str, limit: int) -> None:
    """Measures the text as if its aliases were expanded, before anything is built from it."""
    values, size, most_values = 0, 0, MAX_VALUES * limit // MAX_BYTES
    anchors: dict[str | None, tuple[int, int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    deepest = [0]
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            values, size = values + 1, size + len(event.value)
            anchors[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            opened.append((event.anchor, values, size))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, size_before = opened.pop()
            depth = deepest.pop()
            anchors[anchor] = (values - values_before, size - size_before, depth - len(opened))
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise OlmError(f"{name}: YAML alias *{event.anchor} is undefined or contains itself")
            more_values, more_size, height = anchors[event.anchor]
            values, size = values + more_values, size + more_size
            deepest[-1] = max(deepest[-1], len(opened) + height)
        if deepest[-1] > MAX_DEPTH:
            raise OlmError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels")
        if values > most_values or size > limit:
            raise OlmError(
                f"{name} is over the limit of {most_values:,} values or {limit >> 20} MiB,"
                " counting what its YAML aliases expand to"
            )
