"""Stuck operators as the real controllers left them, for the rules' fast tests. `make record` writes them."""

import gzip
import json
from dataclasses import asdict, dataclass
from functools import cache

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.packages import CatalogPackage, Channel
from tests.support.environment import ROOT
from tests.support.snapshots import olm_with

FOLDER = ROOT / "tests/recordings"


@dataclass(frozen=True)
class Expected:
    code: str
    severity: str
    words: list

    def is_met_by(self, findings):
        return [(each.code, each.severity) for each in findings] == [(self.code, self.severity)]

    def assert_said_by(self, finding):
        text = "\n".join([finding.message, finding.fix or "", *finding.evidence])
        assert [word for word in self.words if word not in text] == [], text


def record(name, snapshot, namespaces, expected, followed):
    """Only what the case itself made: nothing of OLM's release, and no Secret."""

    def is_theirs(ref):
        is_defined_there = kinds.CRD.matches(ref) and ref.name.startswith(namespaces[0].replace("-", ""))
        place = ref.name if kinds.NAMESPACE.matches(ref) else ref.namespace
        return (place in namespaces or is_defined_there) and not kinds.SECRET.matches(ref)

    content = {
        "expected": asdict(expected),
        "followed": followed,
        "now": snapshot.now,
        "objects": [
            obj | {"metadata": obj["metadata"] | {"managedFields": []}}
            for ref, obj in sorted(snapshot.objects.items())
            if is_theirs(ref)
        ],
        "logs": [[ref.document(), lines] for ref, lines in snapshot.logs.items() if is_theirs(ref)],
        "packages": [
            asdict(each) | {"catalog": each.catalog.document()}
            for each in snapshot.packages or ()
            if is_theirs(each.catalog)
        ],
    }
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


def recorded_names():
    return sorted(path.name.removesuffix(".json.gz") for path in FOLDER.iterdir())


@cache
def replay(name):
    """The snapshot under a healthy OLM, what is expected of it, and the advice that its case followed."""
    content = json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    logs = {Ref.from_document(ref): tuple(lines) for ref, lines in content["logs"]}
    packages = tuple(map(_package, content["packages"]))
    snapshot = olm_with(content["objects"], now=content["now"], logs=logs, packages=packages)
    return snapshot, Expected(**content["expected"]), content["followed"]


def _package(fields):
    channels = [
        Channel(each["name"], each["version"], tuple(each["csvs"]), tuple(each["modes"]))
        for each in fields["channels"]
    ]
    return CatalogPackage(
        fields["name"], Ref.from_document(fields["catalog"]), fields["default_channel"], tuple(channels)
    )
