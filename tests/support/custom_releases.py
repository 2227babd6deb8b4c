"""Releases changed for one test."""

import json
import re
import shutil

import yaml

from kubectl_olm.kube import kinds
from kubectl_olm.olm.kinds import CSV
from tests.support.judge import documents, manifests


def edited(source, tag, folder, edit, as_tag=None):
    """Writes `folder/tag` after `edit` has changed the release's objects, given by their refs."""
    objects = json.loads(json.dumps(list(manifests(source / tag).values())))
    by_ref = dict(zip(manifests(source / tag), objects, strict=True))
    edit(by_ref)
    release = folder / (as_tag or tag)
    release.mkdir(parents=True)
    for name, wanted in (("crds.yaml", True), ("olm.yaml", False)):
        part = [obj for ref, obj in by_ref.items() if kinds.CRD.matches(ref) == wanted]
        text = yaml.dump_all(part, Dumper=yaml.CSafeDumper)
        (release / name).write_text(text.replace(tag, as_tag or tag))
    return folder


def copy_releases(folder, source, *tags):
    for tag in tags:
        shutil.copytree(source / tag, folder / tag)
    return folder


def pod_of(workload):
    spec = workload["spec"]
    return (spec["install"]["spec"]["deployments"][0]["spec"] if "install" in spec else spec)["template"][
        "spec"
    ]


def container_of(workload):
    return pod_of(workload)["containers"][0]


def on_mirror(objects, mirror):
    for obj in objects.values():
        if obj["kind"] != kinds.CRD.name:
            text = (
                json.dumps(obj).replace("quay.io/", f"{mirror}/").replace("registry.example/", f"{mirror}/")
            )
            obj.update(json.loads(text))


def in_namespace(objects, namespace):
    for obj in objects.values():
        if obj["kind"] != kinds.CRD.name:
            # All but the CSV's keyword.
            obj.update(json.loads(re.sub(r'"olm"(?!, "packages")', json.dumps(namespace), json.dumps(obj))))


def with_packageserver(source, tag, folder, edit):
    """A source in which `edit` has changed the spec of that release's packageserver Deployment."""
    objects = documents((source / tag / "olm.yaml").read_text())
    (csv,) = (each for each in objects if each["kind"] == CSV.name)
    edit(csv["spec"]["install"]["spec"]["deployments"][0]["spec"])
    (folder / tag).mkdir(parents=True)
    (folder / tag / "olm.yaml").write_text(yaml.dump_all(objects))
    (folder / tag / "crds.yaml").symlink_to(source / tag / "crds.yaml")
    for other in source.iterdir():
        if other.name != tag:
            (folder / other.name).symlink_to(other)
    return folder
