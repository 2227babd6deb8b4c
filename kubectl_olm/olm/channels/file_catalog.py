"""A file-based catalog: a folder of YAML and JSON files, or one file such as `opm render` writes."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import check_size, load_documents, read_file
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.olm.channels.graph import Entry, Graph, Traits

MAX_JSON_BYTES = 512 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_NEXT_VALUE = re.compile(r"\S")


class FileCatalog:
    """A CatalogContents, whose methods are described there."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._kept: dict[str, list[Obj]] = defaultdict(list)  # by package

    def graphs(self, packages: Collection[str]) -> dict[str, Graph]:
        for blob in self._blobs():
            package = blob.get("name" if blob["schema"] == "olm.package" else "package")
            if isinstance(package, str) and package in packages:
                self._kept[package].append(blob)
        return {name: self._graph(name) for name in packages if name in self._kept}

    def supplies(self) -> Iterator[Traits]:
        bundles = (blob for blob in self._blobs() if blob["schema"] == "olm.bundle")
        return (Traits.of(list_at(blob, "properties")) for blob in bundles)

    def manifests(self, entry: Entry) -> list[Obj]:
        properties = list_at(self._named(entry.traits.package, "olm.bundle")[entry.name], "properties")
        try:
            texts = [
                base64.b64decode(str(dig(each, "value", "data") or ""))
                for each in properties
                if dig(each, "type") == "olm.bundle.object"
            ]
        except ValueError as problem:
            raise OlmError(f"{self._path}: a manifest of {entry.name} is not base64") from problem
        return [obj for text in texts for obj in load_documents(text, f"{self._path}, {entry.name}")]

    def _named(self, package: str, schema: str) -> dict[str, Obj]:
        return {str(blob.get("name")): blob for blob in self._kept[package] if blob["schema"] == schema}

    def _graph(self, package: str) -> Graph:
        bundles = self._named(package, "olm.bundle")
        notes = {
            (str(dig(each, "reference", "schema")), str(dig(each, "reference", "name") or "")): str(
                dig(each, "message")
            )
            for blob in self._named(package, "olm.deprecations").values()
            for each in list_at(blob, "entries")
        }

        def entry(channel: str, edges: Obj) -> Entry:
            if (name := str(edges.get("name"))) not in bundles:
                raise OlmError(
                    one_line(f"{self._path}: channel {channel} lists {name}, which has no olm.bundle")
                )
            return Entry(
                name=name,
                channel=channel,
                traits=replace(Traits.of(list_at(bundles[name], "properties")), package=package),
                replaces=str(edges.get("replaces") or ""),
                skips=tuple(map(str, list_at(edges, "skips"))),
                skip_range=str(edges.get("skipRange") or ""),
                deprecation=notes.get(("olm.bundle", name), ""),
            )

        channels = self._named(package, "olm.channel").items()
        return Graph(
            default_channel=str(dig(self._named(package, "olm.package"), package, "defaultChannel") or ""),
            entries=tuple(
                entry(name, map_at(each)) for name, blob in channels for each in list_at(blob, "entries")
            ),
            deprecations={name: note for (schema, name), note in notes.items() if schema != "olm.bundle"},
        )

    def _blobs(self) -> Iterator[Obj]:
        inside = (each for each in self._path.rglob("*") if each.suffix in _SUFFIXES and each.is_file())
        found = False
        for file in sorted(inside) if self._path.is_dir() else [self._path]:
            for value in _values(file):
                if isinstance(dig(value, "schema"), str):
                    found = True
                    yield value
        if not found:
            raise OlmError(f"{self._path} is not a file-based catalog: no document there has a schema")


def _values(file: Path) -> Iterator[Any]:
    """JSON may be several values in a row, which no YAML parser reads."""
    data = read_file(file, MAX_JSON_BYTES)
    if not _JSON_START.match(data):
        check_size(len(data), str(file))
        yield from load_documents(data, str(file))
        return
    try:
        text, end = data.decode("utf-8-sig"), 0
        while start := _NEXT_VALUE.search(text, end):
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            yield value
    except (ValueError, RecursionError) as problem:
        raise OlmError(f"{file} is not valid JSON: {one_line(problem, 100)}") from problem
