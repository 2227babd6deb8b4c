"""Several operators in one namespace, on OLM's real controllers."""

from dataclasses import replace

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig, name_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.install_plans import csv_names_in
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.pins import PIN_LABEL
from tests.support.cluster import eventually
from tests.support.operator_commands import operator
from tests.support.real_cluster import PATIENCE


def needing(bundle, package, versions):
    need = {"type": "olm.package.required", "value": {"packageName": package, "versionRange": versions}}
    return replace(bundle, requires=(*bundle.requires, need))


def skipping(bundle, versions):
    return bundle.edited(lambda csv, _: csv["metadata"].update(annotations={"olm.skipRange": versions}))


class SharedNamespace:
    def __init__(self, cluster, name, bundles, packages, *, targets=None, automatic=()):
        """Each of `packages` runs at 1.0.0, and OLM has planned whatever comes next."""
        self.cluster, self.api, self.name, self.bundles = cluster, cluster.api, name, bundles
        firsts = [each for each in bundles if each.csv["spec"]["version"] == "1.0.0"]
        cluster.team(name, targets).catalog(*firsts, name=name, namespace=name)
        for package in packages:
            place = {"source": name, "sourceNamespace": name, "channel": "stable"}
            cluster.subscribe(package, name, **place)
        for package in packages:
            cluster.running(package, "1.0.0", name)
        for package in (each for each in packages if each not in automatic):
            self.api.patch(self.subscription(package), {"spec": {"installPlanApproval": "Manual"}})
        cluster.catalog(*bundles, name=name, namespace=name)

    def subscription(self, package):
        return SUBSCRIPTION.ref(package, self.name)

    def run(self, *words, expect=0):
        return operator(self.cluster, *words, f"-n={self.name}", expect=expect)

    def versions(self):
        """Of each package, if it has exactly one CSV and that has succeeded."""
        found = {}
        for csv in self.api.items(CSV, self.name, f"!olm.copiedFrom,!{PIN_LABEL}"):
            package, _, version = name_of(csv).partition(".v")
            is_sound = package not in found and dig(csv, "status", "phase") == "Succeeded"
            found[package] = version if is_sound else f"{found.get(package)} and {version}, unsound"
        return found

    def pins(self):
        return sorted(map(name_of, self.api.items(CSV, self.name, f"!olm.copiedFrom,{PIN_LABEL}")))

    def approvals(self):
        return {
            name_of(each): each["spec"]["installPlanApproval"]
            for each in self.api.items(SUBSCRIPTION, self.name)
        }

    def csvs_and_pods(self, *packages):
        pods = (pod for each in packages for pod in self.api.items(kinds.POD, self.name, f"name={each}"))
        csvs = (csv for csv in self.api.items(CSV, self.name) if name_of(csv).partition(".v")[0] in packages)
        return {Ref.of(each): uid_of(each) for each in (*pods, *csvs)}

    def olm_offers(self, *csvs):
        """Waits until exactly these are in the InstallPlan that waits."""
        package = csvs[0].partition(".v")[0]
        eventually(
            lambda: set(csv_names_in(self.cluster.pending_plan(package, self.name))) == set(csvs), PATIENCE
        )

    def assert_sound(self):
        """`doctor` finds no error, and OLM resolves the namespace."""

        def resolves():
            conditions = (
                each
                for sub in self.api.items(SUBSCRIPTION, self.name)
                for each in dig(sub, "status", "conditions") or ()
            )
            return not any(
                (each["type"], each["status"]) == ("ResolutionFailed", "True") for each in conditions
            )

        eventually(resolves, PATIENCE)
        assert self.cluster.report("doctor", f"-n={self.name}").codes("error") == []
