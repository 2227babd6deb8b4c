"""Catalogs, and resolution."""

import json

from kubectl_olm.kube.objects import dig, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, INSTALL_PLAN, PACKAGE, SUBSCRIPTION, UPDATE_POD_LABEL
from kubectl_olm.olm.pins import pin_manifest
from tests.doctor.real.stuck.team import on_every_release
from tests.support.bundles import catalog_text
from tests.support.cluster import eventually
from tests.support.mesh import add_proxy, injecting
from tests.support.operators import make, namespace
from tests.support.real_cluster import PATIENCE
from tests.support.shared_namespaces import needing


def _catalog(team, **spec):
    spec = {"sourceType": "grpc", "image": team.cluster.catalog_image(team.bundle())} | spec
    team.cluster.add(make(CATALOG, team.name, team.name, spec=spec))


@on_every_release
def pod_security(team):
    team.cluster.add(namespace(team.name, {"pod-security.kubernetes.io/enforce": "restricted"}))
    _catalog(team, grpcPodConfig={"securityContextConfig": "legacy"})
    team.subscribe().is_told("catalog-pod-security", "level restricted", "securityContextConfig is legacy")
    team.follow().running()


def catalog_image_gone(team):
    team.behaviour.unpullable.add(image := team.cluster.catalog_image(team.bundle()))
    _catalog(team)
    assert team.subscribe().is_told("image-pull", image).ref == team.catalog_ref
    team.behaviour.unpullable.remove(image)
    team.running()


def invalid_catalog(team):
    """openshift/hypershift#9711"""
    image = team.cluster.catalog_image(team.bundle(), team.bundle("2.0.0"))
    _catalog(team, image=image)
    team.is_told("crash-loop", "multiple channel heads")
    team.offer()


@on_every_release
def dead_catalog_beside(team):
    """OLM#3349"""
    team.offer().subscribe().running()
    dead = make(CATALOG, "dead", team.name, spec={"sourceType": "grpc", "address": "127.0.0.1:1"})
    team.cluster.add(dead)
    eventually(lambda: "ResolutionFailed" in str(team.api.get(team.ref)), PATIENCE)
    finding = team.is_told("catalog-down", "failed to list bundles")
    assert (finding.ref, finding.affects) == (Ref.of(dead), (team.ref,))
    team.cluster.remove(dead)


def sidecar(team):
    """OLM#2343"""
    with injecting(team.cluster, team.name, lambda pod: [add_proxy("0")]):
        _catalog(team)
        team.is_told("catalog-sidecar", "container istio-proxy")
        team.follow().subscribe().running()


def update_cannot_be_pulled(team):
    """OLM#1733"""
    team.offer().subscribe().running()
    team.behaviour.unpullable.add(
        fault := f"{team.api.get(team.catalog_ref)['spec']['image']} {UPDATE_POD_LABEL}"
    )
    team.api.patch(team.catalog_ref, {"spec": {"updateStrategy": {"registryPoll": {"interval": "5s"}}}})
    team.is_told("catalog-stale", "old content", "event: Failed", severity="warning")
    team.api.patch(team.catalog_ref, {"spec": {"updateStrategy": {"registryPoll": {"interval": "1h"}}}})
    team.behaviour.unpullable.remove(fault)


def bad_interval(team):
    _catalog(team, updateStrategy={"registryPoll": {"interval": "45 minutes"}})
    team.subscribe().is_told("catalog-interval", "45 minutes", severity="warning")
    team.follow().running()


@on_every_release
def no_such_catalog(team):
    team.offer().subscribe(source="typo")
    eventually(lambda: team.name in map(name_of, team.api.items(PACKAGE, team.name)), PATIENCE)
    team.is_told("wrong-catalog", "spec.source is wrong", team.catalog_ref.path)
    team.follow().running()


def foreign_catalog(team):
    """OLM#2230"""
    other = team.neighbour("other").offer(team.bundle())
    team.subscribe(source=other.name, sourceNamespace=other.name)
    team.is_told("wrong-catalog", "serves its own namespace only", "the global one is olm")
    team.offer().subscribe().running()


@on_every_release
def no_such_package(team):
    """redhat-marketplace/redhat-marketplace-operator#410"""
    team.offer().subscribe(name="no-such-pakage")
    team.is_told("wrong-package", "spec.name", f"These exist: {team.name}")
    team.follow().running()


@on_every_release
def no_such_channel(team):
    """cloud-native-toolkit/multi-tenancy-gitops#320. It holds up a neighbour too."""
    team.offer(team.bundle(), team.bundle(package="patient")).subscribe(channel="beta").subscribe("patient")
    finding = team.is_told("wrong-channel", "spec.channel", "These exist: stable")
    assert finding.ref == team.ref
    team.follow().running().running(package="patient")


@on_every_release
def no_such_version(team):
    team.offer().subscribe(starting="0.9.0").is_told("wrong-starting-csv", f"These exist: {team.name}.v1.0.0")
    team.follow().running()


def _orphan(team):
    def subscribe_anew():
        """A busy OLM writes the old Subscription's status onto the new one."""
        if dig(team.api.get(team.ref), "status", "currentCSV"):
            team.api.delete(team.ref)
            eventually(lambda: not list(team.api.items(INSTALL_PLAN, team.name)), PATIENCE)
            team.subscribe()

    team.offer().subscribe().running()
    assert team.is_told("orphaned-csv", meanwhile=subscribe_anew).ref == team.csv()


@on_every_release
def orphan_adopted(team):
    """OLM#2201"""
    _orphan(team)
    with team.undisturbed():
        team.follow().is_well()
    team.offer(team.bundle(), team.bundle("1.1.0")).running("1.1.0")


def status_overwritten(team):
    """What a busy OLM does by itself now and then: it writes back the status from before the install."""

    def overwrite():
        fields = ("currentCSV", "installedCSV", "installPlanRef", "installplan", "state")
        team.api.patch(team.ref, {"status": dict.fromkeys(fields)}, "status")

    team.before_upgrade(team.bundle(), team.bundle("1.1.0")).cluster.pending_plan(team.name, team.name)
    with team.keeping_data_of(team.csv(), team.deployment):
        assert "may replace" not in team.is_told("orphaned-csv", "doctor --fix", meanwhile=overwrite).message
        team.api.patch(team.ref, {"spec": {"installPlanApproval": "Automatic"}})
        team.is_told("orphaned-csv", f"may replace {team.csv()} without asking")
        team.cluster.run_doctor_fix(team.csv())
        team.running("1.1.0")
        eventually(lambda: not team.api.get(team.csv()), PATIENCE)


def orphan_deleted(team):
    _orphan(team)
    with team.keeping_data_of(team.csv(), team.deployment):
        team.follow(drastic=True).running()


@on_every_release
def missing_dependency(team):
    needed = team.bundle(package=f"{team.name}-base")
    needs = {
        "type": "olm.package.required",
        "value": {"packageName": needed.package, "versionRange": ">=1.0.0"},
    }
    team.offer(team.bundle(requires=(needs,))).subscribe()
    team.is_told("resolution-failed", f"requires an operator with package: {needed.package}", "add a catalog")
    team.offer(team.bundle(requires=(needs,)), needed).running()


def no_edge(team):
    """k8ssandra/cass-operator#859"""
    team.offer(team.bundle(webhook=True)).subscribe().running().offer(team.bundle("1.2.0", webhook=True))
    team.is_told("no-upgrade-path", "never reach 1.2.0", "no edge leads from 1.0.0", severity="warning")
    with team.keeping_data_of(team.csv(), team.deployment):
        team.follow(drastic=True).running("1.2.0")


def way_to_the_head_overwritten(team):
    """What is left of the advice for `no_edge` when a busy OLM overwrites its change of status."""
    team.offer().subscribe().running().offer(team.bundle("1.2.0"))
    team.is_told("no-upgrade-path", "never reach 1.2.0", severity="warning")
    team.api.patch(team.ref, {"spec": {"startingCSV": team.csv("1.2.0").name}})
    team.api.delete(team.csv())
    team.is_told("csv-missing", team.csv().name)
    team.follow().running("1.2.0")


def subscribed_twice(team):
    team.offer().subscribe().running()
    spec = team.api.get(team.ref)["spec"]
    with team.undisturbed():
        again = team.cluster.add(make(SUBSCRIPTION, "again", team.name, spec=spec))
        assert team.is_told("second-copy", str(team.ref)).ref == Ref.of(again)
        team.follow().is_well()


def _pin(team, version):
    pin = pin_manifest(team.api.get(team.ref), version, is_lasting=True)
    team.api.apply(pin)
    return Ref.of(pin)


def pin_in_the_way(team):
    """A newcomer needs a later version of what is pinned."""
    _pin(team.offer().subscribe().running(), "1.0.0")
    newcomer = needing(team.bundle(package="newcomer"), team.name, ">=1.1.0")
    team.offer(team.bundle(), team.bundle("1.1.0"), newcomer).subscribe("newcomer")
    team.is_told("resolution-failed", f"pins {team.name} at 1.0.0", "operator unpin")
    team.follow().running("1.1.0").running(package="newcomer")


def pin_at_another_version(team):
    _pin(team.offer().subscribe().running(), "0.9.0")
    team.api.patch(team.ref, {"metadata": {"annotations": {"example.com/touched": "true"}}})
    with team.undisturbed():
        team.is_told("stray-pin", "at 0.9.0, but 1.0.0 runs", "cannot resolve")
        team.follow().is_well()


def pin_without_subscription(team):
    pin = _pin(team.offer().subscribe().running(), "1.0.0")
    team.api.delete(team.ref, propagationPolicy="Orphan")
    assert team.is_told("stray-pin", "no Subscription owns it", severity="warning").ref == pin
    team.follow()


def deprecated_channel(team):
    note = {"reference": {"schema": "olm.channel", "name": "stable"}, "message": "use fast"}
    deprecations = {"schema": "olm.deprecations", "package": team.name, "entries": [note]}
    text = f"{catalog_text([team.bundle()], inline=True)}\n{json.dumps(deprecations)}"
    team.cluster.catalog(text=text, name=team.name, namespace=team.name)
    team.subscribe(channel="stable").running()
    team.is_told("deprecated", "its channel is deprecated", "use fast", severity="warning")
    team.api.delete(team.ref)


def catalog_renamed(team):
    """As after a move to another mirror."""
    team.offer().subscribe().running().cluster.catalog(team.bundle(), name="mirror", namespace=team.name)
    team.api.delete(team.catalog_ref)

    def offering():
        return {dig(each, "status", "catalogSource") for each in team.api.items(PACKAGE, team.name)}

    eventually(lambda: all("mirror" in offering() for _ in range(12)), PATIENCE)  # there are two servers
    with team.undisturbed():
        team.is_told("wrong-catalog", f"--catalog={team.name}/mirror --to 1.0.0", after="catalog-down")
        team.follow().is_well()


def channel_withdrawn(team):
    team.offer().subscribe(channel="stable").running().offer(team.bundle(channels=("stable-v1",)))
    with team.undisturbed():
        team.is_told("wrong-channel", "--channel=stable-v1 --to 1.0.0")
        team.follow().is_well()
