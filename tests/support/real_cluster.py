"""A sandbox with OLM's real controllers, as a test sees it.

cluster.install("v0.31.0").catalog(bundle("etcd"), bundle("etcd", "1.1.0", replaces="1.0.0"))
cluster.subscribe("etcd", starting="1.0.0", approval="Manual")
cluster.approve("etcd").running("etcd", "1.0.0")
"""

import os
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import checksum, dig, list_at, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, PACKAGE, SUBSCRIPTION
from kubectl_olm.sandbox.real.programs import ImageContents
from kubectl_olm.sandbox.real.runtime import running_real_sandbox
from tests.support import image
from tests.support.bundles import catalog_text, read_bundle
from tests.support.cluster import Cluster, eventually
from tests.support.environment import ROOT, SCRIPTS
from tests.support.operators import make

PATIENCE = 300  # several sandboxes share two cores
IMAGE = "example/kubectl-olm:1"


class RealCluster(Cluster):
    def __init__(self, sandbox, source, registry):
        super().__init__(sandbox, source)
        self.registry, self._operators = registry, source.parent / "operators"
        self.orphaned = set()  # the CSVs for whose sake `doctor --fix` was run
        self.one_run_at_a_time = threading.Lock()
        self._test_subscriptions = (
            set()
        )  # the Subscriptions that a test has made, until an `operator` command runs

    def start(self, *words, **variables):
        """After an `operator` command, `running` repairs no Subscription: a lost status is then a bug."""
        if "operator" in words:
            self._test_subscriptions.clear()
        return super().start(*words, **variables)

    def olm(self, *words, expect=0, **settings):
        """A busy OLM may act between a plan and its run. A user then runs the command again, as it says."""
        if expect != 0 or "operator" not in words:
            return super().olm(*words, expect=expect, **settings)
        first = super().olm(*words, expect=None, **settings)
        if first.code and "nothing was changed, since the cluster is no longer as planned" in first.err:
            return super().olm(*words, **settings)
        return first.expecting(0)

    def published(self, package, version):
        return read_bundle(self._operators / "bundles" / package / version)

    def catalog_image(self, *bundles, inline=True, text=None):
        """Without `inline`, OLM unpacks each bundle from its image, with a Job."""
        text = text or catalog_text(bundles, inline=inline)
        image, folder = f"example/catalog:{checksum(text)[:8]}", self.new_home()
        (folder / "catalog.json").write_text(text)
        self.registry.catalogs[image] = folder
        self.registry.bundles |= {each.image: each.write(self.new_home()) for each in bundles if not inline}
        return image

    def catalog(self, *bundles, name="test", namespace="olm", **contents):
        """Makes or replaces a catalog, and waits until OLM has connected to it."""
        image = self.catalog_image(*bundles, **contents)
        spec = {
            "sourceType": "grpc",
            "image": image,
            "grpcPodConfig": {"securityContextConfig": "restricted"},
        }
        ref = Ref.of(self.add(make(CATALOG, name, namespace, spec=spec)))

        def serves():
            pods = self.api.items(kinds.POD, namespace, f"olm.catalogSource={name}")
            states = [(dig(pod, "status", "containerStatuses") or [{}])[0] for pod in pods]
            connection = dig(self.get(ref), "status", "connectionState", "lastObservedState")
            return [(each.get("image"), each.get("ready")) for each in states] == [
                (image, True)
            ] and connection == "READY"

        eventually(serves, PATIENCE)
        return self

    def team(self, namespace, targets=None):
        """A namespace with an OperatorGroup, which by default targets that namespace."""
        spec = {"targetNamespaces": [namespace] if targets is None else targets}
        self.add(make(kinds.NAMESPACE, namespace), make(OPERATOR_GROUP, "group", namespace, spec=spec))
        return self

    def subscribe(self, package, namespace="operators", *, starting=None, approval="Automatic", **more):
        spec = {"name": package, "source": "test", "sourceNamespace": "olm", "installPlanApproval": approval}
        spec |= {"startingCSV": f"{package}.v{starting}"} if starting else {}
        self._test_subscriptions.add(
            Ref.of(self.add(make(SUBSCRIPTION, package, namespace, spec=spec | more)))
        )
        return self

    def subscription(self, package, namespace="operators"):
        return self.get(SUBSCRIPTION.ref(package, namespace))

    def pending_plan(self, package, namespace="operators"):
        def plan():
            name = dig(self.subscription(package, namespace), "status", "installPlanRef", "name")
            found = name and self.get(INSTALL_PLAN.ref(name, namespace))
            names = list_at(found, "spec", "clusterServiceVersionNames")
            return (
                dig(found, "status", "phase") == "RequiresApproval"
                and not found["spec"]["approved"]
                and not all(self.get(CSV.ref(each, namespace)) for each in names)  # a busy OLM makes spares
                and found
            )

        return eventually(plan, PATIENCE)

    def approve(self, package, namespace="operators"):
        self.api.patch(Ref.of(self.pending_plan(package, namespace)), {"spec": {"approved": True}})
        return self

    def running(self, package, version="1.0.0", namespace="operators"):
        """Returns that version's CSV, once it has succeeded and its InstallPlan is through."""
        ref = CSV.ref(f"{package}.v{version}", namespace)
        subscription = SUBSCRIPTION.ref(package, namespace)
        self._await_success(ref)
        eventually(lambda: not self._is_installing(namespace), PATIENCE)

        def is_known():
            if _has_lost_status(self.get(subscription)):
                self.run_doctor_fix(ref)
            return not _has_lost_status(self.get(subscription))

        if subscription in self._test_subscriptions:
            eventually(is_known, PATIENCE)
        return self.get(ref)

    def _await_success(self, csv):
        try:
            eventually(lambda: dig(self.get(csv), "status", "phase") == "Succeeded", PATIENCE)
        except AssertionError as problem:
            found = (
                obj
                for kind in (SUBSCRIPTION, INSTALL_PLAN, CSV)
                for obj in self.api.items(kind, csv.namespace)
            )
            states = {name_of(obj): {**obj.get("status", {}), "plan": None} for obj in found}
            raise AssertionError(f"{csv} never succeeded: {states}") from problem

    def run_doctor_fix(self, orphan):
        """As a user does when a busy OLM has orphaned a CSV, by overwriting its Subscription's status."""
        self.orphaned.add(orphan)
        with self.one_run_at_a_time:
            self.olm("doctor", "--fix", "--yes", "-n", orphan.namespace, expect=None)

    def _is_installing(self, namespace):
        plans = self.api.items(INSTALL_PLAN, namespace)
        return any(dig(plan, "status", "phase") == "Installing" for plan in plans)

    def phases(self):
        csvs = self.api.items(CSV, labels="!olm.copiedFrom")
        return {name_of(csv): dig(csv, "status", "phase") for csv in csvs}

    def packages(self):
        return set(map(name_of, self.api.items(PACKAGE, "olm")))


def offer_plugin_image(real):
    """With BUILT_IMAGE, what `make image` built. Else a stand-in: this machine's Python, with the plugin."""
    if os.environ.get("BUILT_IMAGE"):
        folders = {
            f"/{each.name}": each
            for each in image.file_system().iterdir()
            if each.name in ("opt", "lib", "lib64")
        }
        real.registry.others[IMAGE] = ImageContents(folders, variables=image.variables(), is_confined=True)
        return
    places = {"/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix, str(ROOT / "kubectl_olm")}
    places |= {
        each for each in sys.path if each.endswith("site-packages") and not each.startswith(tuple(places))
    }
    folders = {place: Path(place) for place in places if Path(place).is_dir()}
    real.registry.others[IMAGE] = ImageContents(folders | {"/bin": SCRIPTS}, is_confined=True)


def _has_lost_status(subscription):
    return bool(subscription) and not {"currentCSV", "installedCSV"} & map_at(subscription, "status").keys()


@contextmanager
def running_real_cluster(kubernetes, olm, source):
    with running_real_sandbox(kubernetes, olm) as (sandbox, registry):
        cluster = RealCluster(sandbox, source, registry)
        cluster.olm_programs = olm
        try:
            yield cluster
        finally:
            cluster.api.client.close()
