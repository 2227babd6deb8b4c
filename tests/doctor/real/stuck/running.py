"""CSVs and their pods."""

import time
from functools import partial

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import OPERATOR_CONDITION
from tests.doctor.real.stuck.team import deployment_in, on_every_release, pod_in
from tests.support.cluster import eventually
from tests.support.operators import LONG_AGO, make, namespace
from tests.support.real_cluster import PATIENCE


@on_every_release
def changed_selector(team):
    """OLM#952"""

    def relabel(spec, others):
        labels = {"name": team.name, "generation": "second"}
        deployment_in(spec)["selector"]["matchLabels"] = deployment_in(spec)["template"]["metadata"][
            "labels"
        ] = labels

    team.before_upgrade(team.bundle(), team.bundle("1.1.0", relabel))
    with team.keeping_data_of(team.deployment):
        with team.undisturbed():
            assert team.approve().is_told("selector-changed", "field is immutable").ref == team.deployment
        team.follow(drastic=True).running("1.1.0")
    eventually(lambda: len(list(team.api.items(kinds.POD, team.name, f"name={team.name}"))) == 1, PATIENCE)


@on_every_release
def upgrade_cannot_be_pulled(team):
    """OLM calls the working version unreferenced meanwhile, and resolves nothing else there."""
    team.behaviour.unpullable.add(image := f"example/{team.name}:1.1.0")
    team.offer(team.bundle(), team.bundle("1.1.0"), team.bundle(package="latecomer"))
    with team.subscribe(starting="1.0.0", approval="Manual").approve().running().undisturbed():
        team.approve().is_told("image-pull", image)
        team.subscribe().subscribe("latecomer")
        eventually(
            lambda: "is not referenced" in str(team.cluster.subscription("latecomer", team.name)), PATIENCE
        )
        finding = team.is_told("image-pull", f"{team.name}/latecomer")
        assert "delete" not in finding.fix
    team.behaviour.unpullable.remove(image)
    team.running("1.1.0").running(package="latecomer")


def broken_before_its_upgrade(team):
    """OLM#3388"""
    team.behaviour.crashing.add(f"example/{team.name}:1.0.0")
    team.offer(team.bundle(edit=_impatient), team.bundle("1.1.0")).subscribe(
        starting="1.0.0", approval="Manual"
    ).approve()
    eventually(lambda: phase_of(team.api.get(team.csv())) == "Failed", PATIENCE)
    team.approve().is_told("image-out-of-step", f"upgrade to {team.name}.v1.1.0 waits")
    team.follow().running("1.1.0")


def _impatient(spec, others):
    deployment_in(spec)["progressDeadlineSeconds"] = 10


def _mounts(secret):
    mount = {"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}
    return mount, {"volumes": [{"name": "keys", "secret": {"secretName": secret}}]}


def missing_secret(team):
    def mount(spec, others):
        mounts, volumes = _mounts("licence")
        pod_in(spec).update(volumes)
        pod_in(spec)["containers"][0].update(mounts)

    team.offer(team.bundle(edit=mount)).subscribe().is_told(
        "container-creating", 'secret "licence" not found'
    )
    team.cluster.add(make(kinds.SECRET, "licence", team.name))
    team.running()


def mistake_in_config(team):
    mounts, volumes = _mounts("typo")
    team.offer().subscribe(config=mounts | volumes).is_told("container-creating", "spec.config")
    team.api.patch(team.ref, {"spec": {"config": None}})
    team.follow().running()


def never_ready(team):
    """red-hat-storage/ocs-ci#14873"""

    def probe(spec, others):
        _impatient(spec, others)
        pod_in(spec)["containers"][0]["readinessProbe"] = {"httpGet": {"port": 8081}}

    team.behaviour.slow[f"example/{team.name}:"] = 3600
    pod = team.offer(team.bundle(edit=probe)).subscribe().is_told("never-ready", "Readiness probe failed").ref
    del team.behaviour.slow[f"example/{team.name}:"]
    team.api.delete(pod)
    team.running()


def privileged_pod(team):
    """apache/camel-k#4476"""
    level = "pod-security.kubernetes.io/enforce"
    team.cluster.add(namespace(team.name, {level: "baseline"}))
    team.offer(team.bundle(edit=lambda spec, others: pod_in(spec).update(hostNetwork=True))).subscribe()
    team.is_told("pods-refused", "violates PodSecurity")
    team.cluster.add(namespace(team.name, {level: "privileged"}))
    team.running()


@on_every_release
def newer_kubernetes(team):
    """OLM#2000"""
    team.offer(team.bundle(edit=lambda spec, others: spec.update(minKubeVersion="9.0.0"))).subscribe()
    team.is_told("requirements-not-met", "another version of Kubernetes", "9.0.0")
    team.close()


def unreadable_kubernetes_version(team):
    """operator-framework/operator-sdk#5995"""
    team.offer(team.bundle(edit=lambda spec, others: spec.update(minKubeVersion="1.20"))).subscribe()
    team.is_told("requirements-not-met", "parsing error")
    team.close()


def native_api(team):
    """streamshub/console#2749"""
    route = {"group": "route.example.com", "version": "v1", "kind": "Route"}
    team.offer(team.bundle(edit=lambda spec, others: spec.update(nativeAPIs=[route]))).subscribe()
    team.is_told("requirements-not-met", "Route v1.route.example.com")
    team.close()


def unserved_version(team):
    """OLM#2866"""
    team.offer(team.bundle(edit=lambda spec, others: others[0]["spec"]["versions"][0].update(served=False)))
    team.subscribe().is_told("requirements-not-met", team.crd.name, "not served")
    team.close()


def _with_rights(account):
    def edit(spec, others):
        rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]
        spec["install"]["spec"]["clusterPermissions"] = [{"serviceAccountName": account, "rules": rules}]
        pod_in(spec)["serviceAccountName"] = account

    return edit


def _delete_all(team, kind, labels=""):
    """OLM makes them again if it runs the plan twice, so a case repeats this."""
    for obj in team.api.items(kind, team.name if kind.namespaced else "", labels):
        if name_of(obj) != "default":
            team.api.delete(Ref.of(obj))


def account_deleted(team):
    """OLM#1174, instana/instana-agent-operator#85. Nothing makes OLM look at the CSV again."""
    team.offer(team.bundle(edit=_with_rights("runner"))).subscribe().running()
    lose = partial(_delete_all, team, kinds.SERVICE_ACCOUNT)
    team.is_told("account-missing", f"ServiceAccount {team.name}/runner", meanwhile=lose)
    team.follow().running()


def account_never_made(team):
    """The pods name an account that the bundle neither ships nor gives permissions."""
    team.offer(team.bundle(edit=lambda spec, others: pod_in(spec).update(serviceAccountName="runner")))
    team.subscribe().is_told("account-missing", f"ServiceAccount {team.name}/runner", after="pods-refused")
    team.follow().running()


def binding_deleted(team):
    """OLM#2869"""

    def lose_and_resync():
        """OLM checks requirements at its next resync, minutes away. An annotation brings that forward."""
        _delete_all(team, kinds.CLUSTER_ROLE_BINDING, f"olm.owner={team.csv().name}")
        team.api.patch(team.csv(), {"metadata": {"annotations": {"resync": str(time.time_ns())}}})

    team.offer(team.bundle(edit=_with_rights("runner"))).subscribe().running()
    with team.keeping_data_of(team.csv(), team.deployment):
        team.is_told("requirements-not-met", "ServiceAccount runner", "nodes", meanwhile=lose_and_resync)
        team.follow(drastic=True).running()


def finalizers_left(team):
    """The operator is removed first, and its custom resource's namespace later."""
    resource = team.offer().subscribe().running().add_resource()
    team.api.patch(resource, {"metadata": {"finalizers": ["example.com/clean-up"]}})
    team.close()
    team.api.delete(place := kinds.NAMESPACE.ref(team.name))
    assert team.is_told("finalizers-orphaned", "example.com/clean-up", str(resource)).affects == (resource,)
    team.follow(drastic=True)
    eventually(lambda: not team.api.get(place), PATIENCE)


@on_every_release
def held_by_itself(team):
    team.before_upgrade(team.bundle(), team.bundle("1.1.0"))
    hold = {"type": "Upgradeable", "status": "False", "reason": "Migrating", "message": "moving data"}
    ref = OPERATOR_CONDITION.ref(team.csv().name, team.name)
    team.api.patch(ref, {"spec": {"conditions": [hold | {"lastTransitionTime": LONG_AGO}]}})
    eventually(lambda: "moving data" in str(team.api.get(ref).get("status")), PATIENCE)
    with team.undisturbed():
        team.approve().is_told("upgrade-held", "moving data", severity="warning")
    team.follow(drastic=True).running("1.1.0")


def webhook_on_olms_group(team):
    """red-hat-storage/odf-operator#24. No rule knows this one."""

    def widen(spec, others):
        spec["webhookdefinitions"][0]["rules"][0]["apiGroups"] = ["operators.coreos.com"]

    team.offer(team.bundle(edit=widen, webhook=True)).subscribe()
    team.is_told(
        "csv-not-succeeded", "no rule knows why", "cannot include the OLM group", "condition: ", "event: "
    )
    team.close()
