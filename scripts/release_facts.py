"""Rewrites the computed tables of facts.toml, and fields.json, from a folder that holds every release.

Usage: python scripts/release_facts.py FOLDER
"""

import json
import sys
from itertools import groupby
from pathlib import Path

from kubectl_olm.kube.crds import fingerprint
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.kinds import CRD
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.controllers import Controller, controllers, main_container
from kubectl_olm.olm.versions.fields import FIELDS_FILE, digests_of
from kubectl_olm.subjects.olm_release.releases.source import Source

FACTS = Path(__file__).parent.parent / "kubectl_olm/olm/versions/facts.toml"
MARKER = "# Everything below is written by scripts/release_facts.py.\n"


def computed_tables(source: Source) -> str:
    tags = source.local_tags()
    digests: dict[str, str] = {}
    fingerprints: dict[str, list[str]] = {}
    inventory: dict[Ref, list[str]] = {}
    for tag in tags:
        release = source.load(tag)
        operator = controllers(release.objects.values())[Controller.OLM]
        if digest := Image.parse(main_container(pod_specs(operator)[0])["image"]).digest:
            digests[digest[:16]] = tag
        for ref, obj in release.objects.items():
            inventory.setdefault(ref, []).append(tag)
            if CRD.matches(ref):
                fingerprints.setdefault(fingerprint(obj), []).append(tag)
    lines = ["", "# The start of the digest of OLM's image.", "[digests]"]
    lines += [f'"{digest}" = "{tag}"' for digest, tag in digests.items()]
    lines += [
        "",
        "# A checksum of one CRD's schemas: the first and last release with it.",
        "[crd_fingerprints]",
    ]
    lines += [f'"{key}" = ["{seen[0]}", "{seen[-1]}"]' for key, seen in fingerprints.items()]
    lines += ["", "# The names that releases use, to find an OLM whose version is unknown.", "[inventory]"]
    for ref, seen in sorted(inventory.items()):
        name = f"{ref.api_version} {ref.kind} {ref.name} {ref.namespace}".strip()
        last = "" if seen[-1] == tags[-1] else f', last = "{seen[-1]}"'
        lines.append(f'"{name}" = {{ first = "{seen[0]}"{last} }}')
    return "\n".join(lines) + "\n"


def computed_fields(source: Source) -> str:
    """The digests, by the first and last of an unbroken run of releases that have them."""
    held = {tag: set(digests_of(source.load(tag))) for tag in source.local_tags()}
    by_span: dict[str, list[str]] = {}
    for digest in sorted(set().union(*held.values())):
        for is_held, run in groupby(held, key=lambda tag, digest=digest: digest in held[tag]):
            if is_held:
                tags = list(run)
                by_span.setdefault(f"{tags[0]} {tags[-1]}", []).append(digest)
    return json.dumps({span: " ".join(by_span[span]) for span in sorted(by_span)}, indent=0) + "\n"


if __name__ == "__main__":
    FIELDS_FILE.write_text(computed_fields(Source(sys.argv[1])))
    FACTS.write_text(FACTS.read_text().partition(MARKER)[0] + MARKER + computed_tables(Source(sys.argv[1])))
