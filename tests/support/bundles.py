"""Operator bundles, made up or real, and the file-based catalog that offers them."""

import base64
import copy
import json
from dataclasses import dataclass, replace
from functools import cache

from kubectl_olm.kube.objects import dig, list_at
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.sandbox.simulated_operators import BundleContents
from tests.support.judge import documents
from tests.support.operators import crd, make, pod_spec

_MODES = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
_MARK = "operators.operatorframework.io.bundle"


@dataclass(frozen=True, kw_only=True)
class Bundle(BundleContents):
    channels: tuple[str, ...] = ("stable",)
    requires: tuple[dict, ...] = ()  # as properties

    @property
    def image(self):
        return f"example/{self.package}-bundle:{self.csv['spec']['version']}"

    def edited(self, edit):
        """A copy, after `edit` has changed its CSV and its list of other objects."""
        csv, others = copy.deepcopy((self.csv, list(self.others)))
        edit(csv, others)
        return replace(self, csv=csv, others=tuple(others))

    def write(self, folder):
        """As a bundle image holds it."""
        marks = {"mediatype": "registry+v1", "manifests": "manifests/", "metadata": "metadata/"}
        marks |= {"package": self.package, "channels": ",".join(self.channels)}
        files = {f"manifests/{index}.yaml": obj for index, obj in enumerate((self.csv, *self.others))}
        files["metadata/annotations.yaml"] = {"annotations": {f"{_MARK}.{k}.v1": v for k, v in marks.items()}}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        return folder


def bundle(package, version="1.0.0", *, replaces=None, webhook=False, modes=_MODES, fields=None, **more):
    """A small operator with one CRD, of kind Package in group example.com."""
    definition = crd(package.title().replace("-", ""), "example.com", fields)
    names, labels = definition["spec"]["names"], {"name": package}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(f"example/{package}:{version}")}
    deployment = {"name": package, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    owned = {"name": definition["metadata"]["name"], "kind": names["kind"], "version": "v1"}
    spec = {
        "displayName": package,
        "version": version,
        "installModes": [{"type": mode, "supported": mode in modes} for mode in _MODES],
        "install": {"strategy": "deployment", "spec": {"deployments": [deployment]}},
        "customresourcedefinitions": {"owned": [owned]},
    }
    spec |= {"replaces": f"{package}.v{replaces}"} if replaces else {}
    spec |= {"webhookdefinitions": [_webhook(package, names["plural"])]} if webhook else {}
    csv = make(CSV, f"{package}.v{version}", spec=spec)
    return Bundle(package=package, csv=csv, others=(definition,), **more)


def _webhook(package, plural):
    rule = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": [plural], "operations": ["*"]}
    return {
        "type": "ValidatingAdmissionWebhook",
        "generateName": f"{package}.example.com",
        "deploymentName": package,
        "containerPort": 9443,
        "webhookPath": "/validate",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "rules": [rule],
    }


def series(package, *versions, **settings):
    """Each replaces the one before it."""
    olds = (None, *versions)
    return [bundle(package, new, replaces=old, **settings) for old, new in zip(olds, versions, strict=False)]


@cache
def read_bundle(folder):
    objects = [
        obj for path in sorted((folder / "manifests").iterdir()) for obj in documents(path.read_text())
    ]
    (csv,) = (obj for obj in objects if obj["kind"] == CSV.name)
    marks = documents((folder / "metadata/annotations.yaml").read_text())[0]["annotations"]
    needs = folder / "metadata/dependencies.yaml"
    requires = [
        {"type": f"{each['type']}.required", "value": _as_required(each["value"])}
        for each in (documents(needs.read_text())[0]["dependencies"] if needs.exists() else ())
    ]
    return Bundle(
        package=marks[f"{_MARK}.package.v1"],
        csv=csv,
        others=tuple(obj for obj in objects if obj is not csv),
        channels=tuple(marks[f"{_MARK}.channels.v1"].split(",")),
        requires=tuple(requires),
    )


def _as_required(value):
    if "packageName" not in value:
        return value
    return {"packageName": value["packageName"], "versionRange": value["version"]}


def catalog_text(bundles, *, inline):
    """A package's default channel is the first of its last bundle."""
    channels = {}
    for each in bundles:
        for channel in each.channels:
            channels.setdefault((each.package, channel), []).append(_entry(each))
    defaults = {each.package: each.channels[0] for each in bundles}
    blobs = [{"schema": "olm.package", "name": name, "defaultChannel": defaults[name]} for name in defaults]
    blobs += [
        {"schema": "olm.channel", "package": package, "name": name, "entries": entries}
        for (package, name), entries in channels.items()
    ]
    return "\n".join(map(json.dumps, [*blobs, *(_blob(each, inline) for each in bundles)]))


def _entry(bundle):
    spec, skip_range = bundle.csv["spec"], dig(bundle.csv, "metadata", "annotations", "olm.skipRange")
    edges = {"replaces": spec.get("replaces"), "skips": spec.get("skips"), "skipRange": skip_range}
    return {"name": bundle.name} | {key: value for key, value in edges.items() if value}


def _blob(bundle, inline):
    properties = [bundle.package_property, *bundle.requires]
    for relation, kind in (("owned", "olm.gvk"), ("required", "olm.gvk.required")):
        for each in list_at(bundle.csv, "spec", "customresourcedefinitions", relation):
            api = {"group": each["name"].partition(".")[2], "kind": each["kind"], "version": each["version"]}
            properties.append({"type": kind, "value": api})
    for obj in (bundle.csv, *(bundle.others if inline else ())):  # packageserver reads the CSV
        data = base64.b64encode(json.dumps(obj).encode()).decode()
        properties.append({"type": "olm.bundle.object", "value": {"data": data}})
    blob = {"schema": "olm.bundle", "package": bundle.package, "name": bundle.name, "properties": properties}
    return blob | {"image": "" if inline else bundle.image}
