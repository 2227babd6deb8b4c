"""Finds a release's files: in a folder, on a mirror, or on GitHub."""

import gzip
import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.version import Version

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import cache_folder, one_at_a_time, write_atomically
from kubectl_olm.base.yaml_input import read_file
from kubectl_olm.olm.versions.release import Release, known_facts
from kubectl_olm.olm.versions.tags import as_tag
from kubectl_olm.subjects.olm_release.releases.parse import (
    SUMS_FILE,
    parse_release,
    sums_text,
    verify_checksums,
)

GITHUB = "https://github.com/operator-framework/operator-lifecycle-manager/releases/download"
FILES = ("crds.yaml", "olm.yaml")

# Called with the file's name, the bytes so far, and the total if known.
DownloadProgress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Source:
    location: str = GITHUB
    progress: DownloadProgress = lambda name, done, total: None
    carried: Path | None = None  # the releases mounted into the upgrade Job, which are tried first

    @property
    def is_remote(self) -> bool:
        return self.location.lower().startswith(("http://", "https://"))

    def load(self, tag: str) -> Release:
        return self._load_with_files(tag)[0]

    def files(self, tag: str) -> dict[str, bytes]:
        return self._load_with_files(tag)[1]

    def pull(self, tag: str, folder: Path) -> None:
        """Copies a release into `folder`, which can then serve as a source."""
        try:
            _store(self.files(tag), folder / tag)
        except OSError as problem:
            raise OlmError(f"cannot write to {folder}: {problem.strerror}") from problem

    def local_tags(self) -> list[str]:
        """The releases that need no download."""
        found = set()
        with suppress(OSError):  # there may be no cache
            found = {as_tag(path.parent.name) for path in self._folder.glob(f"*/{FILES[1]}")}
        return sorted((tag for tag in found if tag), key=Version)

    def latest_published(self) -> str | None:
        """The newest tag, to which GitHub redirects `latest`. None for other sources."""
        if not (self.is_remote and self.location.endswith("/releases/download")):
            return None
        from kubectl_olm.subjects.olm_release.releases.download import redirect_target

        target = redirect_target(self.location.removesuffix("download") + "latest")
        return as_tag(target.rpartition("/")[2]) if target else None

    @property
    def _folder(self) -> Path:
        if self.is_remote:
            return cache_folder() / "downloads" / hashlib.sha256(self.location.encode()).hexdigest()[:16]
        with suppress(RuntimeError):  # ~ names a user who has no home
            if (folder := Path(self.location.removeprefix("file://")).expanduser()).is_dir():
                return folder
        raise OlmError(f"the release source {self.location} is neither a folder nor an http(s) URL")

    def _load_with_files(self, tag: str) -> tuple[Release, dict[str, bytes]]:
        if self.carried and (self.carried / tag).is_dir():
            files = {name: gzip.decompress(read_file(self.carried / tag / f"{name}.gz")) for name in FILES}
            return parse_release(tag, files, str(self.carried / tag)), files
        if not self.is_remote:
            return self._from_folder(tag)
        with one_at_a_time(f"download-{tag}"):  # a fleet's processes all want the same releases
            return self._from_url(tag)

    def _from_url(self, tag: str) -> tuple[Release, dict[str, bytes]]:
        with suppress(OlmError, OSError):  # a damaged cache entry is downloaded again
            if (self._folder / tag / SUMS_FILE).exists():
                return self._from_folder(tag)
        files = self._download(tag)
        release = parse_release(tag, files, f"{self.location.rstrip('/')}/{tag}")
        with suppress(OSError):
            _store(files, self._folder / tag)
        return release, files

    def _from_folder(self, tag: str) -> tuple[Release, dict[str, bytes]]:
        spellings = (tag, tag.removeprefix("v"), f"v{tag}")
        folder = next((self._folder / name for name in spellings if (self._folder / name).is_dir()), None)
        if folder is None:
            raise self._not_found(tag, f"{tag}/{FILES[0]}")
        files = {name: read_file(folder / name) for name in FILES}
        if (folder / SUMS_FILE).exists():
            verify_checksums(files, read_file(folder / SUMS_FILE), str(folder))
        return parse_release(tag, files, str(folder)), files

    def _download(self, tag: str) -> dict[str, bytes]:
        from kubectl_olm.subjects.olm_release.releases.download import download

        place = f"{self.location.rstrip('/')}/{tag}"
        files = {}
        for name in FILES:
            data = download(f"{place}/{name}", partial(self.progress, f"{tag}/{name}"), missing=(404,))
            if data is None:
                raise self._not_found(tag, f"{tag}/{name}")
            self.progress(f"{tag}/{name}", len(data), len(data))
            files[name] = data
        # Object stores answer 403 for a key that does not exist.
        if self.location != GITHUB and (
            sums := download(f"{place}/{SUMS_FILE}", lambda *_: None, (403, 404))
        ):
            verify_checksums(files, sums, place)
        return files

    def _not_found(self, tag: str, path: str) -> OlmError:
        message = f"release {tag} was not found: {self.location} has no {path}"
        for problem in known_facts().problems_of(tag).values():
            if problem.code in (Code.NO_ASSETS, Code.KNOWN_BAD_RELEASE):
                return OlmError(f"{message}; {problem.summary}", f"use {problem.instead}", code=problem.code)
        return OlmError(message, "'kubectl olm releases' lists the versions", code=Code.RELEASE_NOT_FOUND)


def _store(files: dict[str, bytes], folder: Path) -> None:
    # The checksums go first, so that an interrupted copy fails them.
    for name, data in {SUMS_FILE: sums_text(files), **files}.items():
        write_atomically(folder / name, data)
