"""Runs a hop's checks over every bundle and edge of a folder of PACKAGE/VERSION/manifests.

Usage: python -m tests.exhaustive.bundles FOLDER [FINDINGS.jsonl]

There is no cluster: the group watches all namespaces if the old version can, and each CRD's objects are the
old version's own examples.
"""

import json
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import load_documents
from kubectl_olm.catalogs.bundle_checks import (
    after_writing,
    content_findings,
    crd_change_findings,
    kubernetes_findings,
    mode_findings,
)
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.permissions import new_permissions
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.objects import annotations_of, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read, Snapshot
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.groups import install_modes
from kubectl_olm.olm.kinds import OPERATOR_GROUP
from kubectl_olm.olm.ranges import includes, parsed
from tests.support.operators import make

KUBERNETES = (1, 34)
_REMOVED = ("apiextensions.k8s.io/v1beta1", "policy/v1beta1")


def read(folder):
    files = sorted(path for path in (folder / "manifests").iterdir() if path.is_file())
    return Bundle.of(obj for path in files for obj in load_documents(path.read_bytes(), str(path)))


def edges(bundles):
    """A package without `replaces` is published in the order of its versions."""
    ordered = sorted(
        (each for each in bundles if parsed(version_of(each.csv))),
        key=lambda each: parsed(version_of(each.csv)),
    )
    by_name = {each.name: each for each in bundles}
    for new in bundles:
        named = [dig(new.csv, "spec", "replaces"), *list_at(new.csv, "spec", "skips")]
        skip_range = str(annotations_of(new.csv).get("olm.skipRange") or "")
        olds = {name for name in named if name in by_name}
        olds |= {each.name for each in bundles if includes(skip_range, version_of(each.csv))}
        if not any(named) and new in ordered[1:]:
            olds.add(ordered[ordered.index(new) - 1].name)
        yield from ((by_name[name], new) for name in sorted(olds - {new.name}))


def examples(bundle):
    with suppress(ValueError, TypeError):
        found = json.loads(annotations_of(bundle.csv).get("alm-examples"))
        named = (
            each
            for each in found
            if dig(each, "metadata", "name") and dig(each, "apiVersion") and dig(each, "kind")
        )
        return {Ref.of(each): each for each in named}
    return {}


def findings_of(old, new):
    watches_all = "AllNamespaces" in install_modes((old or new).csv["spec"])
    group = make(OPERATOR_GROUP, "group", "team", spec={} if watches_all else {"targetNamespaces": ["team"]})
    yield from mode_findings(install_modes(new.csv["spec"]), group)
    yield from kubernetes_findings(new, KUBERNETES, lambda ref: ref.api_version not in _REMOVED)
    yield from new_permissions(old, new, watches_all=watches_all)
    yield from content_findings(old, new)
    before, after = old.crds if old else {}, new.crds
    for name in before.keys() & after.keys():
        live, kind = after_writing(None, before[name]), defined_kind(before[name])
        objects = {ref: obj for ref, obj in examples(old).items() if ref.api_version == kind.api_version}
        snapshot = Snapshot(objects=objects, reads={Read(kind.ref("")): None})
        yield from crd_change_findings(snapshot, live, live, after[name])


def check_package(package):
    tally, bundles, rows = Counter(), [], []
    for folder in sorted(path.parent for path in package.glob("*/manifests")):
        try:
            bundles += filter(None, [bundle := read(folder)])
            tally["bundles" if bundle else "bundles with no CSV that has a Deployment"] += 1
        except OlmError as problem:
            tally["bundles refused with a message"] += 1
            rows.append({"hop": folder.name, "message": problem.message})
    for old, new in (*((None, each) for each in bundles), *edges(bundles)):
        found = list(findings_of(old, new))
        if old:
            tally.update(["edges", *{f"edges with {each.severity} {each.code}" for each in found}])
            rows += (
                {"hop": f"{old.name} -> {new.name}"} | each.document()
                for each in found
                if each.severity != "info"
            )
    return tally, rows


def main(folder, out=None):
    total = Counter()
    with ProcessPoolExecutor() as pool, Path(out or os.devnull).open("w") as lines:
        for tally, rows in pool.map(check_package, sorted(filter(Path.is_dir, Path(folder).iterdir()))):
            total += tally
            lines.writelines(f"{json.dumps(row)}\n" for row in rows)
    for what, number in sorted(total.items()):
        print(f"| {what} | {number:,} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
