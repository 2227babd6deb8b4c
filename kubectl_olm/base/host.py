"""What this program uses of the machine that it runs on: a cache folder, and its own executable.

All that is cached can be made again, so a failure of the cache is never fatal.
"""

import errno
import fcntl
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def cache_folder() -> Path:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubectl-olm"
    except RuntimeError as problem:
        raise OSError(errno.ENOENT, "no home folder; set HOME or XDG_CACHE_HOME", "~/.cache") from problem


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(mode)
        draft.write_bytes(data)
        draft.replace(path)


def remember(name: str, data: bytes) -> None:
    with suppress(OSError):
        write_atomically(cache_folder() / name, _seal(name, data) + b"\n" + data)


def recall(name: str) -> bytes | None:
    """None too for an entry that is damaged, or was made for another name."""
    with suppress(OSError):
        seal, _, data = (cache_folder() / name).read_bytes().partition(b"\n")
        if seal == _seal(name, data):
            return data
    return None


def _seal(name: str, data: bytes) -> bytes:
    return hashlib.sha256(f"{name}\n".encode() + data).hexdigest().encode()


@contextmanager
def one_at_a_time(name: str) -> Iterator[None]:
    """Among this user's processes, where there is a cache to hold the lock."""
    with ExitStack() as stack:
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((cache_folder() / f"{name}.lock").open("w")), fcntl.LOCK_EX)
        yield


def own_command() -> list[str]:
    """The command that starts another copy of this program."""
    return [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "kubectl_olm"]
