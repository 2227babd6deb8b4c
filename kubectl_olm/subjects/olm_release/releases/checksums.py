"""The SHA256SUMS file beside a release's files, in the format of sha256sum."""

import hashlib
from collections.abc import Mapping

from kubectl_olm.base.errors import OlmError

SUMS_FILE = "SHA256SUMS"


def checksums_of(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def sums_text(files: Mapping[str, bytes]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in checksums_of(files).items()).encode()


def verify(files: Mapping[str, bytes], sums: bytes, place: str) -> None:
    rows = [line.split() for line in sums.decode("utf-8-sig", "replace").splitlines()]
    expected = {row[1].lstrip("*").removeprefix("./"): row[0].lower() for row in rows if len(row) == 2}
    for name, digest in checksums_of(files).items():
        if name not in expected:
            raise OlmError(f"{place}/{SUMS_FILE} has no checksum for {name}; it takes UTF-8 sha256sum output")
        if expected[name] != digest:
            raise OlmError(
                f"{place}/{name} does not match its checksum in {SUMS_FILE}",
                f"pull the release again; if you edited the file on purpose, update or delete {SUMS_FILE}",
            )
