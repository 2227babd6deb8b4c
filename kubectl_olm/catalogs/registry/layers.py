"""Lays an image's layers over each other, as streams. No name in a layer ever becomes a path on disk."""

import gzip
import io
import json
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath, PurePosixPath
from typing import IO, Any

import zstandard

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import check_size
from kubectl_olm.kube.recorded.archives import ModestHeader

_MAX_ENTRIES = 200_000
_MAX_LINKS = 40  # in a row, as Linux
_CHUNK = 2**16
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_INDEX = "index"
_DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    RecursionError,
    ValueError,
)

# By absolute name: the number of a file's content in the archive, or the target of a symbolic link.
_Tree = dict[str, int | str]


@dataclass(frozen=True)
class Limits:
    layers: int  # bytes that all layers unpack to
    files: int  # bytes of the wanted files


def unpack(
    layers: Iterable[AbstractContextManager[Any]], folders: Iterable[str], limits: Limits, into: IO[bytes]
) -> None:
    """Writes the files below `folders` as a zip archive, for `files_of`. The lowest layer comes first."""
    with zipfile.ZipFile(into, "w") as archive:
        overlay = _Overlay(archive, folders, limits)
        for layer in layers:
            damage = None
            with layer as stream:  # which ends by checking the digest, the likelier cause of any damage
                try:
                    overlay.add(stream)
                except _DAMAGE as problem:
                    damage = problem
            if damage:
                raise OlmError(f"a layer is no tar archive, plain, gzip or zstd: {one_line(damage, 100)}")
        archive.writestr(_INDEX, json.dumps(dict(overlay.files())))


def files_of(archive: zipfile.ZipFile) -> dict[PurePath, Callable[[], IO[bytes]]]:
    index = json.loads(archive.read(_INDEX))
    return {PurePosixPath(name): partial(archive.open, str(index[name])) for name in sorted(index)}


class _Overlay:
    def __init__(self, archive: zipfile.ZipFile, folders: Iterable[str], limits: Limits) -> None:
        self._archive, self._limits = archive, limits
        self._folders = tuple(_absolute(each).rstrip("/") + "/" for each in folders)
        self._tree: _Tree = {}
        self._unpacked = self._kept = self._entries = 0

    def add(self, stream: Any) -> None:
        own: _Tree = {}
        gone: set[str] = set()  # names that this layer takes away or replaces
        emptied: set[str] = set()  # those below which nothing of the lower layers is left
        blocks: Any = _Padded(_decompressed(stream))
        with tarfile.open(fileobj=blocks, mode="r|", bufsize=_CHUNK, tarinfo=_Header) as tar:
            while entry := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header
                self._entries += 1
                if self._entries > _MAX_ENTRIES:
                    raise OlmError(f"it has more than the limit of {_MAX_ENTRIES:,} files")
                check_size(self._unpacked + tar.offset, "what its layers unpack to", self._limits.layers)
                folder, base = posixpath.split(name := _absolute(entry.name))
                if base == _OPAQUE:
                    emptied.add(folder)
                    continue
                hidden = posixpath.join(folder, base.removeprefix(_WHITEOUT))
                gone.add(hidden)
                if hidden != name or not entry.isdir():
                    emptied.add(hidden)
                if hidden == name and name.startswith(self._folders):
                    own |= self._content(tar, entry, name, own)
            self._unpacked += tar.offset
        lower = {
            name: content
            for name, content in self._tree.items()
            if name not in gone and emptied.isdisjoint(map(str, PurePosixPath(name).parents))
        }
        self._tree = lower | own

    def _content(self, tar: tarfile.TarFile, entry: tarfile.TarInfo, name: str, own: _Tree) -> _Tree:
        if entry.issym():
            return {name: _absolute(posixpath.join(posixpath.dirname(name), entry.linkname))}
        if entry.islnk():
            target = _absolute(entry.linkname)
            return {name: own.get(target, self._tree.get(target, target))}
        if not entry.isreg():
            return {}
        self._kept += entry.size
        check_size(self._kept, f"its content in {' and '.join(self._folders)}", self._limits.files)
        with self._archive.open(str(self._entries), "w") as copy:
            shutil.copyfileobj(tar.extractfile(entry), copy, _CHUNK)  # type: ignore[arg-type]
        return {name: self._entries}

    def files(self) -> Iterator[tuple[str, int]]:
        for name, content in self._tree.items():
            for _ in range(_MAX_LINKS):
                content = self._tree.get(content, content) if isinstance(content, str) else content
            if isinstance(content, str):
                raise OlmError(one_line(f"{name} is a link to {content}, which is not a file beside it"))
            yield name, content


class _Header(ModestHeader):
    @classmethod
    def frombuf(cls, *arguments: Any) -> Any:
        """tarfile takes a damaged header for the end, and would lose the files after it."""
        try:
            return super().frombuf(*arguments)
        except tarfile.InvalidHeaderError as problem:  # type: ignore[attr-defined]
            raise ValueError(problem) from problem


class _Padded:
    """Fills the last block of a tar stream. umoci does not, and Go's reader does not mind."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._size = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size) or bytes(
            -self._size % tarfile.BLOCKSIZE if self._size else tarfile.BLOCKSIZE
        )
        self._size += len(data)
        return data


def _absolute(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


def _decompressed(stream: Any) -> Any:
    """By its first bytes, as podman: media types are often wrong."""
    buffered = io.BufferedReader(stream, _CHUNK)
    start = buffered.peek(4)
    if start.startswith(b"\x1f"):
        return gzip.GzipFile(fileobj=buffered)
    if start.startswith(zstandard.FRAME_HEADER):
        return zstandard.ZstdDecompressor().stream_reader(buffered, read_across_frames=True, closefd=False)
    return buffered
