"""Downloads an image from the first of its mirrors that has it: index, manifest, config and layers."""

import json
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, TypeVar

from kubectl_olm.base.clock import Clock, retry
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import check_size
from kubectl_olm.catalogs.registry.client import (
    MAX_DOCUMENT_BYTES,
    NotFoundError,
    RegistryClient,
    RegistryDownError,
    TransientError,
)
from kubectl_olm.catalogs.registry.layers import Limits, unpack
from kubectl_olm.catalogs.registry.logins import AuthFile
from kubectl_olm.catalogs.registry.mirrors import DIGEST, ImageName
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at

T = TypeVar("T")

_ATTEMPTS = 3
_RETRY_SECONDS = 6
_NESTED_INDEXES = 4
_MAX_LAYERS = 128


@dataclass(frozen=True)
class RemoteImage:
    """One place that has the image."""

    client: RegistryClient
    repository: str
    digest: str
    document: Obj  # an index or a manifest

    def platform(self) -> "RemoteImage":
        """A bundle or a catalog holds the same files on each. Attestations have the platform `unknown`."""
        image = self
        for _ in range(_NESTED_INDEXES):
            if isinstance(image.document.get("layers"), list):
                return image
            listed = list_at(image.document, "manifests")
            fitting = [each for each in listed if dig(each, "platform", "os") in (None, "linux")]
            if not fitting:
                break
            image = _resolve(self.client, self.repository, _descriptor(fitting[0])[0])
        raise OlmError("it has no OCI or Docker v2 manifest for Linux")

    def labels(self) -> Obj:
        digest, size = _descriptor(self.document.get("config"))
        check_size(size, "its config", MAX_DOCUMENT_BYTES)
        with self.client.blob(self.repository, digest, size, lambda _: None) as body:
            data = body.readall()
        return map_at(_parsed(data), "config", "Labels")

    def unpack(
        self, folders: Iterable[str], limits: Limits, into: IO[bytes], received: Callable[[int], None]
    ) -> None:
        layers = list(map(_descriptor, self.document["layers"]))
        if len(layers) > _MAX_LAYERS:
            raise OlmError(f"it has more than the limit of {_MAX_LAYERS} layers")
        check_size(sum(size for _, size in layers), "it", limits.layers)
        unpack((self.client.blob(self.repository, *each, received) for each in layers), folders, limits, into)


class Registries:
    """Keeps a client for each. One that is down is not asked again."""

    def __init__(self, auth_file: AuthFile | None) -> None:
        self._auth_file, self._lock = auth_file, threading.Lock()
        self._clients: dict[tuple[str, bool], RegistryClient] = {}
        self._down: dict[str, OlmError] = {}

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def read(self, places: Iterable[ImageName], reader: Callable[[RemoteImage], T]) -> T:
        """From the first place that works. `reader` may be called again after a failure."""

        def attempt(place: ImageName, client: RegistryClient) -> T:
            return reader(_resolve(client, place.repository, place.digest or place.tag))

        problems = []
        for place in places:
            try:
                return self._ask(place, partial(attempt, place))
            except OlmError as problem:
                problems.append(problem)
        if not problems:
            raise OlmError(
                "its registry is blocked, by registries.conf or a mirror set, and it has no mirror"
            )
        fix = next((each.fix for each in problems if each.fix), None)
        raise OlmError("; ".join(dict.fromkeys(each.message for each in problems)), fix) from problems[0]

    def has(self, place: ImageName) -> bool:
        with suppress(NotFoundError):
            self._ask(place, lambda client: client.head(place.repository, place.digest or place.tag))
            return True
        return False

    def _ask(self, place: ImageName, question: Callable[[RegistryClient], T]) -> T:
        key = place.host, place.is_insecure
        with self._lock:
            if key not in self._clients:
                self._clients[key] = RegistryClient(
                    place.host, self._auth_file, is_insecure=place.is_insecure
                )
        if place.host in self._down:
            raise self._down[place.host]
        try:
            return retry(
                partial(question, self._clients[key]),
                lambda problem, failures: isinstance(problem, TransientError) and failures < _ATTEMPTS,
                _RETRY_SECONDS,
                Clock(),
            )
        except RegistryDownError as problem:
            self._down[place.host] = problem
            raise


def _resolve(client: RegistryClient, repository: str, reference: str) -> RemoteImage:
    data, digest = client.manifest(repository, reference)
    return RemoteImage(client, repository, digest, _parsed(data))


def _parsed(data: bytes) -> Obj:
    try:
        return map_at(json.loads(data))
    except (ValueError, RecursionError):
        raise OlmError("its manifest or config is not JSON") from None


def _descriptor(value: object) -> tuple[str, int]:
    digest, size = str(dig(value, "digest")), dig(value, "size")
    if not (DIGEST.fullmatch(digest) and isinstance(size, int) and size >= 0):
        raise OlmError("its manifest names content without a valid digest and size")
    return digest, size
