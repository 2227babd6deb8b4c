"""Gives the contents of bundle and catalog images, from a cache by digest or else from a registry."""

import io
import json
import os
import shutil
import tempfile
import threading
import time
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import cache_folder
from kubectl_olm.base.text import one_line
from kubectl_olm.catalogs.bundle_files import FOLDERS, BundleFiles, Files
from kubectl_olm.catalogs.registry.layers import Limits, files_of
from kubectl_olm.catalogs.registry.logins import AuthFile
from kubectl_olm.catalogs.registry.mirrors import MIRROR_SETS, ImageName, Mirrors
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.snapshot import Snapshot

if TYPE_CHECKING:
    from kubectl_olm.catalogs.registry.download import Registries, RemoteImage

T = TypeVar("T")

TRANSPORT = "docker://"
MAX_CACHE_BYTES = 2 * 2**30
_BUNDLE_LIMITS = Limits(layers=256 * 2**20, files=32 * 2**20)
_CATALOG_LIMITS = Limits(layers=8 * 2**30, files=2**30)
_AT_ONCE = 12
_LABEL = "operators.operatorframework.io."
_BUNDLE_JSON = "bundle.json"


@dataclass(frozen=True, kw_only=True)
class PullSettings:
    pulls_bundles: bool = False  # and may dial the other addresses that the cluster names
    auth_file: AuthFile | None = None
    report: Callable[..., None] = lambda images, size, is_over: None  # what has been downloaded so far


NO_PULL = PullSettings()


class PullError(OlmError):
    def __init__(self, image: str, cause: OlmError, verb: str = "pull") -> None:
        message = f"cannot {verb} {one_line(image, 300)}: {cause}"
        super().__init__(message, cause.fix, code=Code.REGISTRY_FAILED)
        self.why = cause.message


class Puller:
    def __init__(self, settings: PullSettings, cluster: ClusterReader | None = None) -> None:
        """It follows the mirror sets of `cluster`."""
        self._settings, self._cluster = settings, cluster
        self._bundles: dict[str, BundleFiles | PullError] = {}
        self._presence: dict[str, bool | OlmError] = {}
        self._lock = threading.RLock()
        self._images = self._size = 0

    def bundles(self, images: Iterable[str]) -> dict[str, BundleFiles | PullError]:
        """Pulls in parallel, and tries none twice."""
        images = list(images)
        if new := [each for each in dict.fromkeys(images) if each not in self._bundles]:
            with self._reporting():
                self._bundles |= zip(new, _in_parallel(self._bundle, new), strict=True)
        return {each: self._bundles[each] for each in images}

    def catalog(self, image: str) -> Files:
        """The files of a file-based catalog."""
        with self._reporting():
            archive = self._pull(image, "catalog", self._write_catalog)
        weakref.finalize(self, archive.close)
        return files_of(zipfile.ZipFile(archive))

    @property
    def has_mirrors(self) -> bool:
        return bool(self._mirrors)

    def mirrors_of(self, image: str) -> list[ImageName]:
        with self._lock:
            return self._mirrors.mirrors_of(ImageName.parse(image))

    def presence(self, images: Iterable[str]) -> dict[str, bool | OlmError]:
        """Whether a mirror has each. An image that has no mirror is looked for at its source."""

        def is_present(image: str) -> bool | OlmError:
            answer: bool | OlmError = False
            try:
                places = self.mirrors_of(image) or self._mirrors.places_of(ImageName.parse(image))
            except OlmError as problem:
                return problem
            for place in places:
                try:
                    if self._registries.has(place):
                        return True
                except OlmError as problem:
                    answer = problem
            return answer

        images = list(images)
        new = [each for each in dict.fromkeys(images) if each not in self._presence]
        self._presence |= zip(new, _in_parallel(is_present, new), strict=True)
        return {each: self._presence[each] for each in images}

    @property
    def unanswered(self) -> list[PullError]:
        """Of the images that `presence` was asked about."""
        answers = self._presence.items()
        return [PullError(image, each, "look for") for image, each in answers if isinstance(each, OlmError)]

    @cached_property
    def mirror_sets(self) -> Snapshot | None:
        """Its `failed_reads` tell whether the cluster may have mirrors that are not known."""
        if self._cluster is None:
            return None
        reader = Reader(self._cluster, lenient=True)
        return reader.snapshot([reader.items(kind) for kind in MIRROR_SETS])

    @cached_property
    def _mirrors(self) -> Mirrors:
        seen = self.mirror_sets
        return Mirrors([obj for kind in MIRROR_SETS for obj in seen.held(kind)] if seen else ())

    @property
    def _registries(self) -> "Registries":
        with self._lock:  # cached_property has none from Python 3.12
            return self._connected

    @cached_property
    def _connected(self) -> "Registries":
        from kubectl_olm.catalogs.registry.download import Registries  # requests is slow to import

        weakref.finalize(self, (registries := Registries(self._settings.auth_file)).close)
        return registries

    def _bundle(self, image: str) -> BundleFiles | PullError:
        try:
            with self._pull(image, "bundle", self._write_bundle) as file, zipfile.ZipFile(file) as archive:
                return BundleFiles(**json.loads(archive.read(_BUNDLE_JSON)))
        except PullError as problem:
            return problem

    def _pull(self, image: str, kind: str, write: Callable[["RemoteImage", IO[bytes]], None]) -> IO[bytes]:
        """A zip archive. A tag may move, so its registry is always asked for the digest."""

        def download(remote: "RemoteImage") -> IO[bytes]:
            if cached := _from_cache(kind, remote.digest):
                return cached
            file = tempfile.TemporaryFile()  # noqa: SIM115
            try:
                write(remote.platform(), file)
            except BaseException:
                file.close()
                raise
            _into_cache(kind, remote.digest, file)
            self._advance(images=1)
            return file

        try:
            name = ImageName.parse(image)
            if cached := _from_cache(kind, name.digest):
                return cached
            with self._lock:
                places = self._mirrors.places_of(name)
            return self._registries.read(places, download)
        except OlmError as problem:
            raise PullError(image, problem) from problem

    def _write_bundle(self, remote: "RemoteImage", into: IO[bytes]) -> None:
        """As JSON, which is read a hundred times faster than its YAML."""
        remote.unpack(FOLDERS, _BUNDLE_LIMITS, unpacked := io.BytesIO(), self._advance)
        bundle = BundleFiles.of(files_of(zipfile.ZipFile(unpacked)))
        with zipfile.ZipFile(into, "w") as archive:
            archive.writestr(_BUNDLE_JSON, json.dumps(vars(bundle)))

    def _write_catalog(self, remote: "RemoteImage", into: IO[bytes]) -> None:
        """The labels are tried in opm's order."""
        labels = remote.labels()
        if f"{_LABEL}index.database.v1" in labels:
            fix = "convert it with 'opm migrate IMAGE DIR', and name that folder; or read its pod"
            raise OlmError("it is a SQLite catalog, and only file-based ones can be read from an image", fix)
        if not (folder := labels.get(f"{_LABEL}index.configs.v1")):
            is_bundle = f"{_LABEL}bundle.package.v1" in labels
            raise OlmError(
                "it is a bundle, not a catalog"
                if is_bundle
                else f"it is no catalog, since it lacks the label {_LABEL}index.configs.v1"
            )
        remote.unpack([str(folder)], _CATALOG_LIMITS, into, self._advance)

    def _advance(self, size: int = 0, images: int = 0) -> None:
        with self._lock:
            self._images, self._size = self._images + images, self._size + size
            self._settings.report(self._images, self._size, is_over=False)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        finally:
            with self._lock:
                if self._size:
                    self._settings.report(self._images, self._size, is_over=True)
                self._images = self._size = 0


def _in_parallel(task: Callable[[str], T], images: list[str]) -> list[T]:
    """Not on the shared workers, which the caller may be one of. Ctrl-C does not wait for the downloads."""
    pool = ThreadPoolExecutor(_AT_ONCE, "pull")
    try:
        return list(pool.map(task, images))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _entry(kind: str, digest: str) -> Path:
    return cache_folder() / "images" / f"{kind}-{digest.replace(':', '-')}.zip"


def _mark_as_used(entry: Path) -> None:
    """The kernel's own file times advance in ticks, within which several entries may be used."""
    with suppress(OSError):
        os.utime(entry, ns=(now := time.time_ns(), now))


def _from_cache(kind: str, digest: str) -> IO[bytes] | None:
    """None too for an entry that is damaged."""
    with suppress(OSError, zipfile.BadZipFile, ValueError, RuntimeError, EOFError):
        with zipfile.ZipFile(path := _entry(kind, digest)) as archive:
            if archive.comment != path.name.encode() or archive.testzip():
                return None
        _mark_as_used(path)
        return path.open("rb")
    return None


def _into_cache(kind: str, digest: str, file: IO[bytes]) -> None:
    """The entries that were used longest ago make room. Only the user may read what their login fetched."""
    with suppress(OSError):
        path = _entry(kind, digest)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = path.name.encode()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.seek(0)
        # A draft that a failure or a kill leaves behind counts as an entry, and goes in its turn.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            shutil.copyfileobj(file, draft)
        _mark_as_used(Path(draft.name).replace(path))
        room = MAX_CACHE_BYTES
        for each in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime):
            if (room := room - each.stat().st_size) < 0:
                each.unlink()
