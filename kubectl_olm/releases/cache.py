"""Files kept between commands. All of them can be made again, so a failure here is never fatal."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubectl-olm"


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        draft.replace(path)


def remember(name: str, data: bytes) -> None:
    with suppress(OSError):
        write_atomically(cache_folder() / name, data)


def recall(name: str) -> bytes | None:
    with suppress(OSError):
        return (cache_folder() / name).read_bytes()
    return None
