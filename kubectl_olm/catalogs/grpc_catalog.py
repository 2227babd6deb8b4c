"""Reads a catalog over its gRPC API. That cannot filter by package, so every bundle is streamed."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.olm.properties import (
    MAX_OPENSHIFT,
    NEED_TYPES,
    NOT_AMONG_OTHERS,
    BundleProperties,
    Gvk,
    Need,
    PackageRange,
    max_openshift_of,
    need_of,
)

_SECONDS = 120  # for one call
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 64 * 2**20),
    ("grpc.enable_http_proxy", 0),
    ("SingleThreadedUnaryStream", 1),  # handing each bundle to another thread doubles a listing's CPU time
]
# The fields that are used, by their numbers in operator-registry's API. Each is text, or of the named type.
_MESSAGES = {
    "Deprecation": {1: "message"},
    "Gvk": {1: "group", 2: "version", 3: "kind"},
    "Property": {1: "type", 2: "value"},
    "Request": {1: "package", 2: "channel", 3: "csv"},
    "Channel": {1: "name", 3: "deprecation Deprecation"},
    "Package": {2: "channels[] Channel", 3: "default_channel", 4: "deprecation Deprecation"},
    "Manifests": {5: "objects[]"},
    "Bundle": {
        **{
            1: "name",
            2: "package",
            3: "channel",
            6: "image",
            7: "provided[] Gvk",
            8: "required[] Gvk",
            9: "version",
        },
        **{10: "skip_range", 11: "dependencies[] Property", 12: "properties[] Property", 13: "replaces"},
        **{14: "skips[]", 15: "deprecation Deprecation"},
    },
}


class GrpcCatalog:
    """Implements CatalogContents."""

    def __init__(self, dial: Callable[[], AbstractContextManager[str]]) -> None:
        self._dial = dial
        self._listing = cache(self._read_listing)

    def graphs(self, packages: Collection[str]) -> dict[str, Graph]:
        found = [name for name in packages if name in self._listing()]
        with self._connected() as channel:
            return {name: _graph(channel, name, list(map(_entry, self._bundles(name)))) for name in found}

    def all_properties(self) -> Iterator[BundleProperties]:
        return (_properties(bundle) for name in self._listing() for bundle in self._bundles(name))

    def _bundles(self, package: str) -> Iterator[Any]:
        return map(_message("Bundle").FromString, self._listing()[package])

    def _read_listing(self) -> dict[str, list[bytes]]:
        """By package. Encoded and without manifests it is small enough to keep, so it is streamed once."""
        listing: dict[str, list[bytes]] = {}
        with self._connected() as channel:
            for bundle in _list_bundles(channel):
                bundle.DiscardUnknownFields()
                listing.setdefault(bundle.package, []).append(bundle.SerializeToString())
        return listing

    def manifests(self, entry: Entry) -> list[Obj]:
        place = {"package": entry.properties.package, "channel": entry.channel, "csv": entry.name}
        with self._connected() as channel:
            return list(map(json.loads, _call(channel, "GetBundle", "Manifests", **place).objects))

    @contextmanager
    def _connected(self) -> Iterator[grpc.Channel]:
        try:
            with self._dial() as target, grpc.insecure_channel(target, _CHANNEL_OPTIONS) as channel:
                yield channel
        except grpc.RpcError as problem:
            is_silent = problem.code() is grpc.StatusCode.UNAVAILABLE
            raise OlmError("it does not answer" if is_silent else one_line(problem.details())) from problem
        except (DecodeError, ValueError, RecursionError) as problem:
            raise OlmError("it does not answer like a catalog") from problem


def _list_bundles(channel: grpc.Channel) -> Iterator[Any]:
    method: grpc.UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream("/api.Registry/ListBundles")
    return map(_message("Bundle").FromString, method(b"", timeout=_SECONDS))


def _call(channel: grpc.Channel, method: str, reply: str, /, **request: str) -> Any:
    body = _message("Request")(**request).SerializeToString()
    return _message(reply).FromString(channel.unary_unary(f"/api.Registry/{method}")(body, timeout=_SECONDS))


def _graph(channel: grpc.Channel, name: str, entries: list[Entry]) -> Graph:
    package = _call(channel, "GetPackage", "Package", package=name)
    notes = {"": package.deprecation.message} | {
        each.name: each.deprecation.message for each in package.channels
    }
    return Graph(default_channel=package.default_channel, entries=tuple(entries), deprecations=notes)


def _entry(bundle: Any) -> Entry:
    return Entry(
        name=bundle.name,
        channel=bundle.channel,
        properties=_properties(bundle),
        image=bundle.image,
        replaces=bundle.replaces,
        skips=tuple(bundle.skips),
        skip_range=bundle.skip_range,
        deprecation=bundle.deprecation.message,
    )


def _properties(bundle: Any) -> BundleProperties:
    """Uses the fields that both SQLite and file-based catalogs fill."""
    others = (each for each in bundle.properties if each.type not in NOT_AMONG_OTHERS)
    return BundleProperties(
        package=bundle.package,
        version=bundle.version,
        provides=frozenset(Gvk(each.group, each.kind, each.version) for each in bundle.provided),
        needs=tuple(dict.fromkeys(_needs(bundle))),
        is_barred=any(each.type == "olm.deprecated" for each in bundle.properties),
        others=frozenset((each.type, json.dumps(_decoded(each.value), sort_keys=True)) for each in others),
        max_openshift=max_openshift_of(
            each.value for each in bundle.properties if each.type == MAX_OPENSHIFT
        ),
    )


def _needs(bundle: Any) -> Iterator[Need]:
    """In OLM's order. A SQLite catalog has them only among the dependencies, under older names."""
    yield from (
        need_of(each.type, _decoded(each.value)) for each in bundle.properties if each.type in NEED_TYPES
    )
    for each in bundle.dependencies:
        value = _decoded(each.value)
        if each.type == "olm.package":
            yield PackageRange(str(dig(value, "packageName")), str(dig(value, "version")))
        else:
            yield from (
                need_of(kind, value) for kind in NEED_TYPES if kind.removesuffix(".required") == each.type
            )
    yield from (Gvk(each.group, each.kind, each.version) for each in bundle.required)


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # OLM ignores such a property
        return None


@cache
def _message(name: str) -> Any:
    """Builds a protobuf class from _MESSAGES, so that no generated code is tied to one protobuf version."""
    file, kinds = (
        descriptor_pb2.FileDescriptorProto(name="catalog", syntax="proto3"),
        descriptor_pb2.FieldDescriptorProto,
    )
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, text in fields.items():
            word, _, nested = text.partition(" ")
            described.field.add(
                name=word.removesuffix("[]"),
                number=number,
                label=kinds.LABEL_REPEATED if word.endswith("[]") else kinds.LABEL_OPTIONAL,
                type=kinds.TYPE_MESSAGE if nested else kinds.TYPE_STRING,
                type_name=nested or None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
