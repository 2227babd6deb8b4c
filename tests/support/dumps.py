"""Dumps as other tools write them, and a recorded case as a cluster that commands can ask."""

import itertools

import yaml

from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.objects import name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import PACKAGE
from tests.support.memory.api import MemoryApi
from tests.support.memory.cluster import MemoryCluster
from tests.support.operators import make

_LISTED = (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD, kinds.EVENT, kinds.JOB)


def as_yaml(value):
    return yaml.dump(value, Dumper=yaml.CSafeDumper)


def kubectl_list(objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def must_gather(folder, objects, logs=()):
    """As `oc adm inspect` files them: lists of the usual kinds, and single files of the rest."""
    root, files = folder / "must-gather.local.1/image-sha256-0", {}
    for obj in objects:
        ref = Ref.of(obj)
        place = f"namespaces/{ref.namespace}" if ref.namespace else "cluster-scoped-resources"
        if kinds.NAMESPACE.matches(ref):
            files[f"namespaces/{ref.name}/{ref.name}.yaml"] = obj
        elif not any(kind.matches(ref) for kind in _LISTED):
            known = OLM.known_kinds.get((ref.api_version, ref.kind))
            plural = known.plural if known else f"{ref.kind.lower()}s"
            files[f"{place}/{ref.group or 'core'}/{plural}/{ref.name}.yaml"] = obj
    for kind, namespace in itertools.product(_LISTED, set(map(namespace_of, objects)) - {""}):
        items = [obj for obj in objects if kind.matches(Ref.of(obj)) and namespace_of(obj) == namespace]
        listed = {"apiVersion": kind.api_version, "kind": f"{kind.name}List", "items": items}
        files[f"namespaces/{namespace}/{kind.group or 'core'}/{kind.plural}.yaml"] = listed
    texts = {name: "---\n" + as_yaml(value) for name, value in files.items()}
    for (pod, container), text in dict(logs).items():
        texts[f"namespaces/{pod.namespace}/pods/{pod.name}/{container}/{container}/logs/previous.log"] = text
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


class Replayed(MemoryCluster):
    """Serves a snapshot's objects, logs and packages, at its time. No controller acts."""

    def __init__(self, snapshot):
        super().__init__(None)
        self.store.objects |= snapshot.objects
        self.store.controllers, self.store.now = lambda: None, lambda: snapshot.now
        packages = [_manifest(each) for each in snapshot.packages or ()]

        class Api(MemoryApi):
            def log_tail(self, pod, container, lines, *, previous):
                return snapshot.logs.get(pod, ())[-lines:]

            def forwarded(self, pod, port):
                raise ApiError(403, "forbidden")

            def items(self, kind, namespace="", labels="", fields="", **settings):
                if kind != PACKAGE:
                    return super().items(kind, namespace, labels, fields, **settings)
                visible = (
                    each for each in packages if not namespace or namespace_of(each) in (namespace, "olm")
                )
                return (each for each in visible if fields in ("", f"metadata.name={name_of(each)}"))

            def _kinds(self):
                return [*super()._kinds(), PACKAGE]

        self.api_type = Api


def _manifest(package):
    channels = [
        {
            "name": each.name,
            "currentCSV": each.csvs[0],
            "entries": [{"name": name} for name in each.csvs],
            "currentCSVDesc": {
                "version": each.version,
                "installModes": [{"type": mode, "supported": True} for mode in each.modes],
            },
        }
        for each in package.channels
    ]
    labels = {"catalog": package.catalog.name, "catalog-namespace": package.catalog.namespace}
    status = {"defaultChannel": package.default_channel, "channels": channels}
    return make(PACKAGE, package.name, package.catalog.namespace, labels, status=status)
