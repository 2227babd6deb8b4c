"""Operators and pins in a cluster in memory, on which no controller acts."""

import json

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.pins import pin_manifest
from kubectl_olm.olm.properties import PROPERTIES
from tests.support.bundles import catalog_text
from tests.support.operators import Operator, catalog, group, namespace, rolled_out


class StillNamespace:
    def __init__(self, cluster, folder, bundles, *conditions):
        """Each package runs at 1.0.0, in namespace team, and each Subscription has these conditions."""
        self.cluster, self.file = cluster, folder / "catalog.json"
        cluster.install("v0.31.0").add(namespace("team"), group("team"), catalog(Operator.catalog))
        cluster.store.controllers = lambda: None
        self.file.write_text(catalog_text(bundles, inline=True))
        self.flag = f"--read-catalog={Operator.catalog}={self.file}"
        for first in (each for each in bundles if each.csv["spec"]["version"] == "1.0.0"):
            subscription, plan, csv, deployment = Operator(first.package, "team").installed(*conditions)
            own = {"type": "olm.package", "value": {"packageName": first.package, "version": "1.0.0"}}
            csv["metadata"]["annotations"] = {PROPERTIES: json.dumps({"properties": [own, *first.requires]})}
            self.put(subscription, plan, csv, rolled_out(deployment))

    def put(self, *objects, age=3600):
        for obj in objects:
            created = timestamp(self.cluster.api.now() - age)
            marks = {"uid": str(Ref.of(obj)), "resourceVersion": "1", "creationTimestamp": created}
            self.cluster.store.objects[Ref.of(obj)] = obj | {"metadata": obj["metadata"] | marks}

    def pin(self, package, version="1.0.0", *, is_lasting=True, age=3600, phase="Succeeded"):
        subscription = self.cluster.api.get(SUBSCRIPTION.ref(package, "team"))
        pin = pin_manifest(subscription, version, is_lasting=is_lasting)
        self.put(pin | {"status": {"phase": phase}}, age=age)
        return Ref.of(pin)

    def listed(self, *words, expect=0):
        return self.cluster.report("operator", "list", self.flag, *words, expect=expect)

    def rows(self, *keys):
        return {row["name"]: tuple(row[key] for key in keys) for row in self.listed().json["items"]}
