"""A bundle as its image or its author's folder holds it: manifests/ and metadata/."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import Budget, read_values
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.olm.properties import BundleProperties, properties_of

Files = Mapping[PurePath, Callable[[], IO[Any]]]  # what opens each

FOLDERS = ("manifests", "metadata")
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class BundleFiles:
    manifests: list[Obj]
    metadata: Obj  # `annotations`, `dependencies` and `properties`: opm knows the files by these keys

    @classmethod
    def at(cls, folder: Path) -> "BundleFiles":
        try:
            found = [
                file for name in FOLDERS if (folder / name).exists() for file in (folder / name).iterdir()
            ]
            return cls.of({file: partial(file.open, "rb") for file in sorted(found) if file.is_file()})
        except OSError as problem:
            raise OlmError(f"cannot read {problem.filename}: {problem.strerror}") from problem

    @classmethod
    def of(cls, files: Files) -> "BundleFiles":
        """Like opm and OLM, it takes one object from each file, and looks into no subfolder."""
        budget, found = Budget(32 * 2**20, 2_000_000), cls([], {})
        for path in (each for each in files if each.parent.name in FOLDERS and each.name[0] != "."):
            try:
                with files[path]() as file:
                    values = list(read_values(file, str(path), budget, last_key_wins=True))
            except OlmError:
                if path.suffix.lower() in _SUFFIXES:  # any other may be a README
                    raise
                continue
            for value in filter(None, map(map_at, values[:1])):
                if path.parent.name == FOLDERS[0]:
                    found.manifests.append(value)
                else:
                    found.metadata.update(value)
        if not (bundle := Bundle.of(found.manifests)):
            raise OlmError("it is no bundle, since manifests/ has no ClusterServiceVersion with a Deployment")
        if flaw := bundle.crd_flaw:
            raise OlmError(flaw)
        return found

    @property
    def bundle(self) -> Bundle:
        bundle = Bundle.of(self.manifests)
        assert bundle
        return bundle

    @property
    def properties(self) -> BundleProperties:
        """As opm would put them into a catalog."""
        needs = [
            {
                "type": f"{dig(each, 'type')}.required",
                "value": map_at(each, "value") | {"versionRange": dig(each, "value", "version")},
            }
            for each in list_at(self.metadata, "dependencies")
        ]
        declared = BundleProperties.of([*list_at(self.metadata, "properties"), *needs])
        own = properties_of(self.bundle.csv)
        package = dig(self.metadata, "annotations", "operators.operatorframework.io.bundle.package.v1")
        return replace(own, package=str(package or ""), needs=own.needs + declared.needs)
