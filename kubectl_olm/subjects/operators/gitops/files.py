"""Reads the Subscriptions in users' files, with their OperatorGroups and namespaces."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import yaml

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import HIDDEN, join, one_line
from kubectl_olm.base.yaml_input import Budget, check_size, read_file, read_values
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.kube.recorded.archives import files_in
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm import subscription_config
from kubectl_olm.olm.kinds import CATALOG, OPERATOR_GROUP, SUBSCRIPTION

WITHHELD = {"fill-in": HIDDEN}  # a map where text belongs, so that the API server refuses the object
MAX_FILE_BYTES = 64 * 2**20
_KINDS = {kind.name: kind for kind in (SUBSCRIPTION, OPERATOR_GROUP, kinds.NAMESPACE)}
_SUFFIXES = (".yaml", ".yml", ".json")
_REQUIRED = ("name", "source", "sourceNamespace")
_TEXT_FIELDS = (*_REQUIRED, "channel", "startingCSV", "installPlanApproval")
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_TEMPLATE = re.compile(r"^[^#\n]*\{[{%]", re.MULTILINE)
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# These change nothing that is compared with the cluster, or are followed.
_PLAIN_KUSTOMIZATION = {"apiVersion", "kind", "metadata", "resources", "bases", "namespace"}
_BUILD_IT = "give what it builds: kustomize build DIR | kubectl olm operator diff -f -"


@dataclass(frozen=True)
class ManifestFile:
    name: str
    data: bytes = field(repr=False)
    path: Path | None = None  # None for standard input

    @property
    def encoding(self) -> str:
        return json.detect_encoding(self.data)

    @cached_property
    def text(self) -> str:
        return self.data.decode(self.encoding, "replace")

    def objects(self) -> Iterator[Obj]:
        """Those of the three kinds, in order. Others cost no memory."""
        try:
            documents = list(read_values(io.BytesIO(self.data), self.name, Budget.large(), _is_of_use))
        except OlmError as problem:
            if template := _TEMPLATE.search(self.text):
                line = self.text.count("\n", 0, template.end()) + 1
                raise _is_a_template(f"{self.name}, line {line}") from problem
            raise
        for document in documents:  # which grows meanwhile
            if isinstance(document, list):
                raise _bad(f"{self.name}, line 1", "this is a JSON patch, not a whole object", _BUILD_IT)
            documents += filter(_is_of_use, list_at(document, "items"))
            if _is_ours(document):
                yield document

    def node_of(self, kind: str, name: object, number: int, *keys: str) -> yaml.Node | None:
        """Where a field is written. `number` counts the objects of that kind and name, from 0."""
        nodes = []
        with suppress(yaml.YAMLError):  # such as JSON values in a row, which have no other use for a line
            nodes = list(yaml.compose_all(self.text, yaml.CSafeLoader))
        nodes += (item for each in nodes[:] if (items := _child(each, "items")) for item in items.value)
        named = [
            each
            for each in nodes
            if [getattr(_child(each, *at), "value", None) for at in (["kind"], ["metadata", "name"])]
            == [kind, name]
        ]
        return _child(named[number], *keys) if named[number:] else None


def _child(node: Any, *keys: str) -> Any:
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        node = next((value for name, value in pairs if name.value == key), None)
    return node


def _is_ours(value: Any) -> bool:
    """Other APIs have a Subscription too. One with no apiVersion is taken for ours, and refused."""
    kind, api_version = _KINDS.get(str(dig(value, "kind"))), dig(value, "apiVersion")
    return kind is not None and (not api_version or str(api_version).rpartition("/")[0] == kind.group)


def _is_of_use(value: Any) -> bool:
    is_patch = isinstance(value, list) and any(dig(each, "op") for each in value)
    return is_patch or _is_ours(value) or bool(list_at(value, "items"))


@dataclass(frozen=True)
class Desired:
    """An object as it should be."""

    manifest: Obj
    file: ManifestFile | None = None  # None if a live Subscription says it of itself
    number: int = 0  # among those of its kind and name in that file

    @cached_property
    def ref(self) -> Ref:
        return Ref.of(self.manifest)

    @property
    def spec(self) -> Obj:
        return map_at(self.manifest, "spec")

    @property
    def package(self) -> str:
        return str(self.spec["name"])

    @property
    def catalog(self) -> Ref:
        return CATALOG.ref(self.spec["source"], self.spec.get("sourceNamespace") or self.ref.namespace)

    @property
    def channel(self) -> str | None:
        return self.spec.get("channel") or None

    @property
    def csv(self) -> str:
        """Empty if it names no version."""
        return str(self.spec.get("startingCSV") or "")

    def node(self, *keys: str) -> yaml.Node | None:
        name = dig(self.manifest, "metadata", "name")
        return self.file.node_of(self.manifest["kind"], name, self.number, *keys) if self.file else None

    def place(self, *keys: str) -> str:
        """The file and line of that field, or else of the object. It parses the file again."""
        node = self.node(*keys) or self.node()
        return f"{self.file and self.file.name}{f', line {node.start_mark.line + 1}' if node else ''}"


@dataclass(frozen=True)
class DesiredState:
    operators: list[Desired]
    others: dict[Ref, Obj] = field(default_factory=dict)  # OperatorGroups and namespaces


def read_desired(paths: Iterable[str], stdin: IO[bytes], namespace: str | None) -> DesiredState:
    """A path is a file, a folder or `-`. `namespace` is for objects that name none. Any flaw raises."""
    found: dict[object, Desired] = {}
    for file, imposed in (each for path in dict.fromkeys(paths) for each in _files_at(path, stdin)):
        numbers = Counter[str]()
        for manifest in file.objects():
            key = f"{manifest['kind']}/{dig(manifest, 'metadata', 'name')}"
            desired = _in_namespace(_checked(Desired(manifest, file, numbers[key])), namespace, imposed)
            numbers[key] += 1
            _add_once(found, desired)
    named = [each for key, each in found.items() if isinstance(key, Ref)]
    if not (operators := [each for each in named if SUBSCRIPTION.matches(each.ref)]):
        where = join("standard input" if each == "-" else each for each in paths)
        message = f"there is no Subscription in {where}; one inside a policy or a template is not read"
        raise OlmError(message, "to begin with what runs: kubectl olm operator export", code=Code.BAD_FILE)
    return DesiredState(operators, {each.ref: each.manifest for each in named if each not in operators})


def _add_once(found: dict[object, Desired], desired: Desired) -> None:
    """Each operator's folder may have its own copy of a shared namespace or OperatorGroup."""
    ref = desired.ref
    if not SUBSCRIPTION.matches(ref):
        if (first := found.setdefault(ref, desired)).spec != desired.spec:
            raise _bad(desired.place(), f"{ref} differs from that in {first.place()}", "keep one of the two")
        return
    for key, what in ((ref, ref), ((ref.namespace, desired.package), f"package {desired.package}")):
        if (first := found.setdefault(key, desired)) is not desired:
            message = f"{what} is also in {first.place()}"
            raise _bad(desired.place(), message, f"keep one of the two; or, for an overlay, {_BUILD_IT}")


def _files_at(path: str, stdin: IO[bytes]) -> Iterator[tuple[ManifestFile, str | None]]:
    """Each with the namespace that a kustomization gives its objects."""
    if path == "-":
        check_size(len(data := stdin.read(MAX_FILE_BYTES + 1)), "standard input", MAX_FILE_BYTES)
        yield ManifestFile("standard input", data), None
    elif Path(path).name in _KUSTOMIZATIONS:
        raise _bad(f"{path}, line 1", "this is a kustomization", _BUILD_IT)
    elif not Path(path).is_dir():
        yield _file(Path(path)), None
    else:
        try:
            paths = list(filter(Path.is_file, files_in(Path(path))))
        except OSError as problem:
            raise OlmError(f"cannot read {problem.filename}: {problem.strerror}") from problem
        indexes = {
            each.parent: _kustomization(each, Path(path)) for each in paths if each.name in _KUSTOMIZATIONS
        }
        for file in (_file(each) for each in paths if each.suffix.lower() in _SUFFIXES):
            # Another kind's file may well be a template.
            if any(re.search(rf"""kind["']?\s*:\s*["']?{kind}\b""", file.text) for kind in _KINDS):
                yield file, _imposed_namespace(file, indexes)


def _file(path: Path) -> ManifestFile:
    return ManifestFile(str(path), read_file(path, MAX_FILE_BYTES), path)


def _kustomization(path: Path, root: Path) -> Obj:
    """One that only lists files of the folder. With any other, the files alone would be misread."""
    file = _file(path)
    index = map_at(next(iter(list(read_values(io.BytesIO(file.data), file.name, Budget()))), None))
    listed = [str(each) for key in ("resources", "bases") for each in list_at(index, key)]
    places = {each: (path.parent / each).resolve() for each in listed}
    outside = [
        each
        for each, place in places.items()
        if not (place.is_relative_to(root.resolve()) and place.exists())
    ]
    for word in (*(key for key in index if index[key] and key not in _PLAIN_KUSTOMIZATION), *outside):
        line = file.text.count("\n", 0, max(file.text.find(word), 0)) + 1
        message = f"this kustomization adds or changes objects ({one_line(word, 80)})"
        raise _bad(f"{path}, line {line}", message, _BUILD_IT)
    return {"namespace": index.get("namespace"), "places": list(places.values())}


def _imposed_namespace(file: ManifestFile, indexes: dict[Path, Obj]) -> str | None:
    assert file.path
    above, own = [each for each in file.path.parents if each in indexes], file.path.resolve()
    for folder in above:
        if not any(map(own.is_relative_to, indexes[folder]["places"])) and any(file.objects()):
            message = f"the kustomization in {folder} does not list this file"
            raise _bad(f"{file.name}, line 1", message, _BUILD_IT)
    return next(filter(None, (indexes[each]["namespace"] for each in reversed(above))), None)


def _in_namespace(desired: Desired, default: str | None, imposed: str | None) -> Desired:
    """Also without the status, and what else a cluster has noted on it."""
    manifest, given = desired.manifest, desired.manifest["metadata"]
    metadata = {key: given[key] for key in ("name", "labels", "annotations") if given.get(key)}
    if manifest["kind"] == kinds.NAMESPACE.name:
        metadata["name"] = imposed or given["name"]
    elif _NAME.fullmatch(str(namespace := imposed or given.get("namespace") or default or "")):
        metadata["namespace"] = str(namespace)
    elif namespace:
        raise _bad(
            desired.place("metadata", "namespace"), f"{one_line(namespace, 80)!r} is no namespace's name"
        )
    else:
        message = f"{manifest['kind']} {given['name']} names no namespace"
        raise _bad(desired.place("metadata"), message, "add one, or give -n")
    kept = {key: manifest[key] for key in ("apiVersion", "kind", "spec") if manifest.get(key)}
    return replace(desired, manifest=kept | {"metadata": metadata})


def _checked(desired: Desired) -> Desired:
    manifest, kind = desired.manifest, _KINDS[desired.manifest["kind"]]
    for keys, value in _leaves({key: manifest.get(key) for key in ("metadata", "spec")}):
        is_free = keys[1:2] in (("annotations",), ("config",))
        if value == HIDDEN and keys[-1] in WITHHELD:
            raise _bad(desired.place(*keys[:2]), f"{'.'.join(keys[:-1])} was withheld", "fill it in")
        if keys[1:2] != ("annotations",) and re.search(r"\{\{" if is_free else r"\{\{|\$\{", str(value)):
            raise _is_a_template(desired.place(*keys[:2]))
    if kind is not kinds.NAMESPACE and not manifest.get("apiVersion", "").startswith(f"{kind.group}/v1"):
        raise _bad(desired.place(), f"the apiVersion of a {kind.name} is {kind.api_version}")
    if not isinstance(name := dig(manifest, "metadata", "name"), str) or not _NAME.fullmatch(name):
        raise _bad(desired.place("metadata"), f"this {kind.name} has no valid metadata.name")
    for key in ("labels", "annotations"):
        marks = dig(manifest, "metadata", key) or {}
        if not (isinstance(marks, dict) and all(isinstance(each, str) for each in marks.values())):
            raise _bad(desired.place("metadata", key), f"its {key} must all be text", "quote them")
    if kind is SUBSCRIPTION:
        _check_subscription(desired)
    elif not isinstance(targets := dig(manifest, "spec", "targetNamespaces") or [], list) or not all(
        isinstance(each, str) for each in targets
    ):
        raise _bad(desired.place("spec"), "spec.targetNamespaces is not a list of names")
    return replace(desired, manifest=manifest | {"apiVersion": kind.api_version})


def _check_subscription(desired: Desired) -> None:
    spec = desired.spec
    if missing := [f"spec.{key}" for key in _REQUIRED if not spec.get(key)]:
        raise _bad(
            desired.place(), f"this is a patch, not a whole Subscription: it lacks {join(missing)}", _BUILD_IT
        )
    for key, value in ((key, value) for key, value in spec.items() if value is not None):
        if key not in (*_TEXT_FIELDS, "config"):
            raise _bad(desired.place("spec", key), f"a Subscription has no field spec.{one_line(key, 80)}")
        if not isinstance(value, dict if key == "config" else str):
            kind, fix = ("a map", None) if key == "config" else ("text", "quote it")
            raise _bad(desired.place("spec", key), f"spec.{key} is not {kind}", fix)
        if key.startswith("source") and not _NAME.fullmatch(str(value)):
            raise _bad(desired.place("spec", key), f"spec.{key} is no valid name")
    if spec.get("installPlanApproval") not in (None, "", "Manual", "Automatic"):
        raise _bad(desired.place("spec", "installPlanApproval"), "the approval is Manual or Automatic")
    for key, value in ((key, value) for key, value in map_at(spec, "config").items() if value is not None):
        is_list = isinstance(value, list) and all(isinstance(each, dict) for each in value)
        if key not in (subscription_config.LISTS if is_list else subscription_config.MAPS) or not (
            is_list or isinstance(value, dict)
        ):
            message = f"spec.config.{one_line(key, 80)} is unknown to OLM, or has another form there"
            raise _bad(desired.place("spec", "config", key), message)
    variables = list_at(spec, "config", "env")
    if not all(isinstance(each.get(key), str | None) for each in variables for key in ("name", "value")):
        raise _bad(desired.place("spec", "config", "env"), "a variable's value is not text", "quote it")


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, (*keys, key))
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, keys)
    else:
        yield keys, value


def _bad(place: str, message: str, fix: str | None = None) -> OlmError:
    return OlmError(f"{place}: {message}", fix, code=Code.BAD_FILE)


def _is_a_template(place: str) -> OlmError:
    fix = "give what it renders to, such as: helm template CHART | kubectl olm operator diff -f -"
    return _bad(place, "this is a template, not a manifest", fix)
