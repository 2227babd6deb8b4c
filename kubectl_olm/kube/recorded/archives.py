"""The files of a folder or an archive. An archive is read in place: no name in it ever becomes a path."""

import gzip
import lzma
import os
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import check_size

MAX_FILE_BYTES = 256 * 2**20  # of a snapshot; well within what can be read again
MAX_TOTAL_BYTES = 32 * 2**30  # of an archive's files, read or not
MAX_FILES = 1_000_000
_MAX_HEADER_BYTES = 2**20
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    modified: float
    open: Callable[[], Any]  # only until the next is asked for

    def tail(self, size: int) -> bytes:
        with self.open() as file:
            file.seek(max(0, self.size - size))
            return bytes(file.read(size))


class ModestHeader(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, however big it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> object:
        if not self.isreg():
            check_size(self.size, "a header of the archive", _MAX_HEADER_BYTES)
        return super()._proc_member(archive)  # type: ignore[misc]


@contextmanager
def members_of(path: Path) -> Iterator[Iterator[Member]]:
    """A plain or gzipped file is its own only member, and has no name."""
    try:
        yield _within_limits(path, _members(path))
    except (*_DAMAGE, gzip.BadGzipFile) as problem:
        raise OlmError(f"{path} is damaged or cut short: {one_line(problem, 100)}") from problem
    except OSError as problem:
        raise OlmError(f"cannot read {problem.filename or path}: {problem.strerror or problem}") from problem


def _members(path: Path) -> Iterator[Member]:
    if path.is_dir():
        for file in files_in(path):
            if file.is_file() and not file.is_symlink():
                name, facts = str(file.relative_to(path)), file.stat()
                yield Member(name, facts.st_size, facts.st_mtime, partial(file.open, "rb"))
        return
    if not path.is_file():  # a pipe can be opened only once
        yield Member("", 0, time.time(), partial(path.open, "rb"))
        return
    with path.open("rb") as start:
        magic = start.read(4)
    if magic == _ZIP:
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                modified = datetime(*info.date_time, tzinfo=UTC).timestamp()
                yield Member(info.filename, info.file_size, modified, partial(zipped.open, info))
    elif tar := _as_tar(path):
        with tar:
            while entry := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header
                size = entry.size if entry.isreg() else 0
                yield Member(entry.name if size else "/", size, entry.mtime, partial(tar.extractfile, entry))
    else:
        facts, opener = path.stat(), gzip.open if magic.startswith(_GZIP) else open
        yield Member("", facts.st_size, facts.st_mtime, partial(opener, path, "rb"))


def files_in(folder: Path) -> Iterator[Path]:
    """In order. A folder that cannot be read is an error, where rglob would pass over it."""

    def fail(problem: OSError) -> NoReturn:
        raise problem

    for parent, folders, names in os.walk(folder, onerror=fail):
        # Such as .git, and the second copy of each file in a mounted ConfigMap.
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names))


def _as_tar(path: Path) -> tarfile.TarFile | None:
    try:
        return tarfile.open(path, tarinfo=ModestHeader)
    except tarfile.ReadError:
        return None


def _within_limits(path: Path, members: Iterator[Member]) -> Iterator[Member]:
    total = 0
    for number, member in enumerate(members, 1):
        total += 0 if path.is_dir() else member.size
        check_size(total, f"the content of {path}", MAX_TOTAL_BYTES)
        if number > MAX_FILES:
            raise OlmError(f"{path} has more than the limit of {MAX_FILES:,} files")
        yield member
