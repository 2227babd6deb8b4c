"""A file-based catalog: a folder of YAML and JSON files, or one file such as `opm render` writes."""

import base64
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import MAX_BYTES, Budget, check_size, load_values, read_values
from kubectl_olm.catalogs.bundle_files import Files
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.kube.recorded.archives import files_in
from kubectl_olm.olm.properties import BundleProperties, WrittenFloat

_SUFFIXES = (".yaml", ".yml", ".json")
_MANIFEST = "olm.bundle.object"
_METADATA, _MIN_KUBERNETES = "olm.csv.metadata", "minKubeVersion"
_IGNORE_FILE = ".indexignore"
_TEMPLATES = ("olm.template.", "olm.semver", "olm.composite")
_NAMED_BY = {
    "olm.package": ("name",),
    "olm.channel": ("package", "name"),
    "olm.bundle": ("package", "name"),
    "olm.deprecations": ("package",),
}


class FileCatalog:
    """Implements CatalogContents. A blob is one document of a catalog."""

    def __init__(self, path: object, blobs: Callable[[], Iterable[Obj]]) -> None:
        self._path, self.blobs = path, blobs
        self._by_package: dict[str, list[Obj]] = {}
        self._without_manifests: set[str] = set()

    @classmethod
    def at(cls, path: Path) -> "FileCatalog":
        return cls(path, lambda: _blobs_in(path, _files_at(path)))

    @classmethod
    def of(cls, image: str, files: Files) -> "FileCatalog":
        return cls(image, partial(_blobs_in, image, files))

    def graphs(self, packages: Collection[str]) -> dict[str, Graph]:
        if not self._by_package:
            self._read(packages)
        return {name: self._graph(name) for name in packages if name in self._by_package}

    def all_properties(self) -> Iterator[BundleProperties]:
        if not self._by_package:
            self._read(())
        bundles = (
            blob for blobs in self._by_package.values() for blob in blobs if blob["schema"] == "olm.bundle"
        )
        return (BundleProperties.of(list_at(blob, "properties")) for blob in bundles)

    def manifests(self, entry: Entry) -> list[Obj]:
        if entry.properties.package in self._without_manifests:
            self._read({entry.properties.package, *(self._by_package.keys() - self._without_manifests)})
        properties = list_at(self._named(entry.properties.package, "olm.bundle")[entry.name], "properties")
        try:
            texts = [
                base64.b64decode(str(dig(each, "value", "data") or ""))
                for each in properties
                if dig(each, "type") == _MANIFEST
            ]
        except ValueError as problem:
            raise OlmError(f"{self._path}: a manifest of {entry.name} is not base64") from problem
        name = f"{self._path}, {entry.name}"
        return [obj for text in texts for obj in load_values(text, name, last_key_wins=True)]

    def _read(self, with_manifests: Collection[str]) -> None:
        """Keeps every package, so that one pass answers all. Only manifests are too large for that."""
        kept, stripped = defaultdict(list), set()
        for blob in self.blobs():
            package = str(blob.get("name" if blob["schema"] == "olm.package" else "package"))
            dropped = [_METADATA, *[_MANIFEST] * (package not in with_manifests)]
            listed = list_at(blob, "properties")
            if _MANIFEST in dropped and any(dig(each, "type") == _MANIFEST for each in listed):
                stripped.add(package)
            properties = [each for each in listed if dig(each, "type") not in dropped]
            least = (dig(each, "value", _MIN_KUBERNETES) for each in listed if dig(each, "type") == _METADATA)
            slimmed = {"properties": properties, "icon": None, "description": None}
            kept[package].append({_MIN_KUBERNETES: next(least, None)} | blob | slimmed)
        self._by_package, self._without_manifests = dict(kept), stripped

    def _named(self, package: str, schema: str) -> dict[str, Obj]:
        return {str(blob.get("name")): blob for blob in self._by_package[package] if blob["schema"] == schema}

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
                properties=replace(
                    BundleProperties.of(list_at(bundles[name], "properties")), package=package
                ),
                replaces=str(edges.get("replaces") or ""),
                skips=tuple(map(str, list_at(edges, "skips"))),
                skip_range=str(edges.get("skipRange") or ""),
                deprecation=notes.get(("olm.bundle", name), ""),
                image=str(bundles[name].get("image") or ""),
                min_kubernetes=str(bundles[name][_MIN_KUBERNETES] or ""),
                related_images=tuple(
                    str(image)
                    for each in list_at(bundles[name], "relatedImages")
                    if (image := dig(each, "image"))
                ),
            )

        channels = self._named(package, "olm.channel").items()
        return Graph(
            default_channel=str(dig(self._named(package, "olm.package"), package, "defaultChannel") or ""),
            entries=tuple(
                entry(name, map_at(each)) for name, blob in channels for each in list_at(blob, "entries")
            ),
            deprecations={name: note for (schema, name), note in notes.items() if schema != "olm.bundle"},
        )


def _blobs_in(path: object, files: Files) -> Iterator[Obj]:
    """Reads and validates the blobs. Like opm, it refuses a duplicate, and ignores a template beside them."""
    defined: dict[tuple[str, str, str], PurePath] = {}
    template = None
    for file, value in _documents_in(path, files):
        schema = dig(value, "schema") or dig(value, "Schema")  # the manual's templates have capitals
        if schema == "olm.bundle" and "image" in value and "name" not in value:  # an older basic template
            raise _is_a_template(file)
        if isinstance(value, list) and any(dig(each, "schema") for each in value):
            raise OlmError(f"{file} holds a list, not a catalog's documents in a row", "use: jq '.[]'")
        if str(schema).startswith(_TEMPLATES):
            template = template or file
        elif str(dig(value, "schema")) in _NAMED_BY:
            _check_names(value, file)
            key = schema, str(value.get("package") or ""), str(value.get("name") or "")
            what = one_line(f"{schema} {'/'.join(filter(None, key[1:]))}")
            if key in defined:
                where = f"in {file}" if file == defined[key] else f"in {defined[key]} and in {file}"
                raise OlmError(f"{what} is defined twice, {where}", "remove one; opm refuses it too")
            entries = Counter(str(dig(each, "name")) for each in list_at(value, "entries"))
            if schema == "olm.channel" and (twice := [name for name in entries if entries[name] > 1]):
                raise OlmError(f"{file}: {what} lists {one_line(twice[0])} twice")
            defined[key] = file
            yield value
    if template and not defined:
        raise _is_a_template(template)
    if not defined:
        raise OlmError(f"{path} is not a file-based catalog: no document there has one of its schemas")


def _check_names(blob: Obj, file: PurePath) -> None:
    """Refuses a missing or unquoted name, as opm does. A channel 4.20 would be read as 4.2."""
    schema = blob["schema"]
    for key in (*_NAMED_BY[schema], *(["defaultChannel"] if blob.get("defaultChannel") else [])):
        if not blob.get(key):
            raise OlmError(f"{file}: an {schema} has no {key}")
        if not isinstance(blob[key], str):
            raise OlmError(f"{file}: the {key} of an {schema} is not text: {one_line(blob[key])}", "quote it")


def _is_a_template(file: PurePath) -> OlmError:
    return OlmError(
        f"{file}: this is a template, not a catalog", "make the catalog with 'opm alpha render-template'"
    )


def _files_at(path: Path) -> Files:
    with _reading(path):
        found = filter(Path.is_file, files_in(path)) if path.is_dir() else [path]
        return {file: partial(file.open, "rb") for file in found}


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise OlmError(f"cannot read {problem.filename or path}: {problem.strerror}") from problem


def _documents_in(path: object, files: Files) -> Iterator[tuple[PurePath, Any]]:
    """opm reads a file whatever its suffix. One with another suffix may also be a README, and is no error."""
    with _reading(path):
        for file in _not_ignored(files):
            is_catalog = file == path or file.suffix.lower() in _SUFFIXES
            try:
                with files[file]() as stream:
                    # opm hands on a JSON property as it is written, so that 4.20 stays 4.20.
                    for value in read_values(stream, str(file), Budget.large(), json_float=WrittenFloat):
                        is_catalog = is_catalog or bool(dig(value, "schema"))
                        yield file, value
            except OlmError:
                if is_catalog:
                    raise


def _not_ignored(files: Files) -> Iterator[PurePath]:
    """An .indexignore is like a .gitignore: the nearest that says anything of a file decides."""

    def patterns(file: PurePath) -> Any:
        from pathspec import GitIgnoreSpec  # slow to import, and seldom needed

        with files[file]() as stream:
            check_size(len(text := stream.read(MAX_BYTES + 1)), str(file))
        return GitIgnoreSpec.from_lines(text.decode("utf-8-sig", "replace").splitlines())

    rules = {file.parent: patterns(file) for file in files if file.name == _IGNORE_FILE}
    for file in files:
        verdicts = (rules[at].check_file(file.relative_to(at)).include for at in file.parents if at in rules)
        if file.name != _IGNORE_FILE and not next((each for each in verdicts if each is not None), False):
            yield file


def bundle_blob(name: str, properties: BundleProperties, manifests: Iterable[Obj] = ()) -> Obj:
    texts = (base64.b64encode(json.dumps(obj).encode()).decode() for obj in manifests)
    objects = [{"type": _MANIFEST, "value": {"data": text}} for text in texts]
    return {
        "schema": "olm.bundle",
        "package": properties.package,
        "name": name,
        "properties": properties.as_list() + objects,
    }


def package_blobs(
    package: str, graph: Graph, blob_of: Callable[[str, BundleProperties], Obj]
) -> Iterator[Obj]:
    """Writes a graph as blobs, for a snapshot. FileCatalog reads them back as the same graph."""
    yield {"schema": "olm.package", "name": package, "defaultChannel": graph.default_channel}
    for channel in graph.channels:
        edges = [
            {"name": each.name, "replaces": each.replaces, "skips": each.skips, "skipRange": each.skip_range}
            for each in graph.entries_of(channel)
        ]
        yield {"schema": "olm.channel", "package": package, "name": channel, "entries": edges}
    bundles = {each.name: each for each in graph.entries}
    for name, each in bundles.items():
        related = [{"image": image} for image in each.related_images]
        least = {_MIN_KUBERNETES: each.min_kubernetes} if each.min_kubernetes else {}
        yield blob_of(name, each.properties) | {"image": each.image, "relatedImages": related} | least
    notes = {
        ("olm.channel" if name else "olm.package", name): note for name, note in graph.deprecations.items()
    }
    notes |= {("olm.bundle", name): each.deprecation for name, each in bundles.items()}
    entries = [
        {"reference": {"schema": schema, "name": name}, "message": note}
        for (schema, name), note in notes.items()
        if note
    ]
    yield {"schema": "olm.deprecations", "package": package, "entries": entries}
