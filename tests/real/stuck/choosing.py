"""Catalogs, and resolution."""

import base64
import json

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of, dig, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, INSTALL_PLAN, PACKAGE, SUBSCRIPTION
from kubectl_olm.olm.labels import UPDATE_POD_LABEL
from kubectl_olm.sandbox.tls_server import serving
from tests.real.stuck.team import on_every_release
from tests.support.cluster import eventually
from tests.support.operators import make, namespace, pod_spec
from tests.support.real_cluster import PATIENCE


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


def _inject(target, body):
    request = json.loads(body)["request"]
    change = {
        "op": "add",
        "path": "/spec/containers/0",
        "value": pod_spec("example/proxy:1", "istio-proxy")["containers"][0],
    }
    is_wanted = annotations_of(request["object"]).get("sidecar.istio.io/inject") != "false"
    changes = base64.b64encode(json.dumps([change] * is_wanted).encode()).decode()
    response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": changes}
    return 200, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def sidecar(team):
    """OLM#2343"""
    plane = team.cluster.plane
    with serving(("127.0.0.1", 0), plane.serving_files, _inject) as port:
        authority = base64.b64encode(plane.authority.certificate_pem).decode()
        hook = {
            "name": "mesh.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": authority},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
        }
        team.cluster.add(make(kinds.MUTATING_WEBHOOK, team.name, webhooks=[hook]))
        probe = make(kinds.POD, "probe", team.name, spec=pod_spec("example/probe:1"))
        eventually(lambda: team.api.get(kinds.SERVICE_ACCOUNT.ref("default", team.name)))
        eventually(lambda: "istio-proxy" in str(team.api.create(probe, dry_run=True)))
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


def orphan_deleted(team):
    _orphan(team)
    resource = team.add_resource()
    team.follow(drastic=True).running()
    assert team.api.get(resource)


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
    resource = team.offer().subscribe().running().add_resource()
    team.offer(team.bundle("1.2.0"))
    team.is_told("no-upgrade-path", "never reach 1.2.0", "no edge leads from 1.0.0", severity="warning")
    team.follow(drastic=True).running("1.2.0")
    assert team.api.get(resource)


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
