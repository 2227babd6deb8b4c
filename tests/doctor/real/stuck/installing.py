"""Unpacking, approval, InstallPlans and OperatorGroups."""

import json
from dataclasses import replace

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import annotations_of, is_true, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import INSTALL_PLAN, OPERATOR_GROUP, PACKAGE
from tests.doctor.real.stuck.team import deployment_in, on_every_release
from tests.support.advice import commands_in
from tests.support.cluster import eventually
from tests.support.operators import crd, make, pod_spec
from tests.support.real_cluster import PATIENCE


def _fail_to_unpack(team):
    image = team.bundle().image
    team.behaviour.unpullable.add(image)
    team.api.patch(
        team.group, {"metadata": {"annotations": {"operatorframework.io/bundle-unpack-timeout": "40s"}}}
    )
    team.offer(inline=False).subscribe()
    job = team.is_told("unpack-failed", f"unpack {image}", "failed to pull image", after="unpack-stuck").ref
    team.behaviour.unpullable.remove(image)
    return job


@on_every_release
def bundle_image_gone(team):
    """OLM#2265. Somebody's own failed Job looks much the same."""
    team.behaviour.unpullable.add("example/backup")
    template = {"spec": pod_spec("example/backup:1", "extract", restartPolicy="Never")}
    theirs = team.cluster.add(
        make(kinds.JOB, "backup", team.name, spec={"template": template, "activeDeadlineSeconds": 1})
    )
    _fail_to_unpack(team)
    team.follow().running()
    assert is_true(team.api.get(Ref.of(theirs)), "Failed")
    assert not annotations_of(team.api.get(team.ref))


def bundle_image_late(team):
    team.behaviour.unpullable.add(image := team.bundle().image)
    team.offer(inline=False).subscribe().is_told("unpack-stuck", f"cannot pull image {image}")
    team.behaviour.unpullable.remove(image)
    team.running()


def unpack_job_gone(team):
    job = _fail_to_unpack(team)
    # Until OLM has seen the failure, it looks every few seconds, and would make the Job again.
    eventually(lambda: "BundleUnpackFailed" in str(team.api.get(team.ref)["status"]), PATIENCE)
    team.is_told("unpack-failed")
    team.api.delete(job)
    team.is_told("unpack-waiting", severity="warning")
    team.follow().running()


def _quota(team, resource):
    """No quota controller runs here, so its part is written."""
    limit = {resource: "0"}
    kind = Kind("v1", "ResourceQuota", "resourcequotas")
    return team.cluster.add(
        make(kind, "limits", team.name, spec={"hard": limit}, status={"hard": limit, "used": limit})
    )


def no_pod_to_unpack(team):
    """operator-framework/operator-registry#926"""
    quota = _quota(team.offer(inline=False), "pods")
    team.subscribe().is_told("unpack-stuck", "exceeded quota")
    team.cluster.remove(quota)
    team.running()


def deployment_refused(team):
    """OLM#3111"""
    quota = _quota(team.offer(), "count/deployments.apps")
    team.subscribe().is_told("install-refused", "exceeded quota")
    team.cluster.remove(quota)
    team.follow().running()


def manual_neighbour(team):
    """OLM#1859"""
    team.offer(team.bundle(), team.bundle(package="careful")).subscribe("careful", approval="Manual")
    team.cluster.approve("careful", team.name)
    with team.running(package="careful").undisturbed("careful"):
        team.subscribe().is_told(
            "approval-pending", f"Subscription {team.name}/careful is Manual", severity="warning"
        )
        team.follow().running()


def automatic_too_late(team):
    """OLM#2341"""
    team.offer().subscribe(approval="Manual").cluster.pending_plan(team.name, team.name)
    team.subscribe().is_told("approval-pending", "a plan keeps that", severity="warning")
    team.follow().running()


def upgrade_unapproved(team):
    team.before_upgrade(team.bundle(), team.bundle("1.1.0"))
    team.is_told(
        "approval-pending", f"operator upgrade {team.name} -n {team.name} --to 1.1.0", severity="warning"
    )
    team.follow().running("1.1.0")


def rolled_back_by_hand(team):
    team.behaviour.crashing.add(f"example/{team.name}:1.1.0")
    team.before_upgrade(team.bundle(), team.bundle("1.1.0")).approve().is_told("image-out-of-step")
    for ref in (team.ref, team.csv("1.1.0"), team.csv()):
        team.api.delete(ref)
        eventually(lambda ref=ref: not team.api.get(ref), PATIENCE)
    eventually(lambda: not list(team.api.items(INSTALL_PLAN, team.name)), PATIENCE)
    team.subscribe(starting="1.0.0", approval="Manual").approve().running()
    finding = team.is_told("approval-pending", "v1.1.0 was installed before", severity="warning")
    assert commands_in(finding.fix) == []
    team.api.delete(team.ref)


def _until_it_gives_up(team):
    eventually(lambda: "InstallPlanFailed" in str(team.api.get(team.ref)), PATIENCE)


@on_every_release
def newly_required_field(team):
    """mariadb-operator/mariadb-operator-helm#10"""

    def require(spec, others):
        others[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"] = [
            "tier"
        ]

    fields = {"size": {"type": "integer"}, "tier": {"type": "string"}}
    team.before_upgrade(team.bundle(fields=fields), team.bundle("1.1.0", require, fields=fields))
    resource = team.add_resource(size=1)
    with team.undisturbed():
        team.approve().is_told("install-plan-failed", f"{resource} does not fit", "spec.tier")
        _until_it_gives_up(team)
        team.is_told("install-plan-failed", f"{resource} does not fit", "spec.tier")
    team.api.patch(resource, {"spec": {"tier": "gold"}})
    team.follow().running("1.1.0")


def _versions(*names):
    """The last is stored."""

    def edit(spec, others):
        (only,) = others[0]["spec"]["versions"]
        others[0]["spec"]["versions"] = [
            only | {"name": name, "storage": name == names[-1]} for name in names
        ]
        spec["customresourcedefinitions"]["owned"][0]["version"] = names[-1]

    return edit


@on_every_release
def stored_version(team):
    """DataDog/datadog-operator#1389"""
    team.offer(
        team.bundle(), team.bundle("1.1.0", _versions("v1", "v2")), team.bundle("1.2.0", _versions("v2"))
    )
    resource = team.subscribe(starting="1.0.0", approval="Manual").approve().running().add_resource(size=1)
    team.approve().running("1.1.0").approve().is_told("crd-stored-version", "drops version v1", "must stay")
    team.follow().running("1.2.0")
    assert json.loads(team.cluster.kubectl("get", team.crd.name, resource.name, "-n", team.name, "-ojson"))[
        "spec"
    ] == {"size": 1}


def storage_version_dropped(team):
    team.before_upgrade(team.bundle(), team.bundle("1.1.0", _versions("v2"))).approve()
    assert commands_in(team.is_told("crd-stored-version", "by way of a bundle that has v1").fix) == []
    team.close()


def conversion_webhook_gone(team):
    """An earlier install has left its CRD and an object, and taken the conversion webhook with it."""

    def convert(spec, others):
        _versions("v1beta1", "v1")(spec, others)
        hook = {"type": "ConversionWebhook", "conversionCRDs": [team.crd.name], "rules": []}
        spec["webhookdefinitions"][0] |= hook
        spec["install"]["spec"]["permissions"] = [{"serviceAccountName": "runner", "rules": []}]

    made = team.bundle(edit=convert, webhook=True, modes=["AllNamespaces"])
    service = {"name": "former", "namespace": team.name, "path": "/convert"}
    webhook = {"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]}
    (left,) = made.others
    team.cluster.add(
        left | {"spec": left["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    )
    eventually(lambda: team.api.kind_of(defined_kind(left).ref("mine", team.name)), PATIENCE)
    resource = team.add_resource(size=1)
    before = team.api.get(resource)
    team.api.patch(team.group, {"spec": {"targetNamespaces": None}})
    team.offer(made).subscribe()
    assert team.is_told("conversion-broken", f"no Service {team.name}/former", "must stay").ref == team.crd
    team.follow().running()
    assert team.api.get(team.crd)["spec"]["conversion"]["strategy"] == "Webhook"
    assert team.api.get(resource) == before
    assert team.api.get(replace(resource, version="v1beta1"))["spec"] == {"size": 1}


@on_every_release
def api_not_served(team):
    """jaegertracing/jaeger-operator#1683"""
    monitor = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "ServiceMonitor",
        "metadata": {"name": "metrics"},
    }
    team.offer(team.bundle(edit=lambda spec, others: others.append(monitor))).subscribe()
    _until_it_gives_up(team)
    team.is_told("install-plan-failed", "ServiceMonitor")
    team.cluster.add(crd("ServiceMonitor", "monitoring.coreos.com"))
    team.follow().running()


def removed_crd_api(team):
    """k8s-operatorhub/community-operators#323"""

    def age(spec, others):
        others[0]["apiVersion"] = "apiextensions.k8s.io/v1beta1"
        others[0]["spec"] |= {"version": "v1", "versions": [{"name": "v1", "served": True, "storage": True}]}

    team.offer(team.bundle(edit=age)).subscribe().is_told("install-plan-failed", "v1beta1")
    team.close()


def invalid_csv(team):
    """quay/quay-operator#241"""
    team.offer(team.bundle(edit=lambda spec, others: deployment_in(spec).pop("selector"))).subscribe()
    team.is_told("install-plan-failed", "selector")
    team.close()


@on_every_release
def csv_deleted(team):
    """OLM#1441. The advice must not jump to the head."""
    team.offer().subscribe(approval="Manual").approve().running().offer(team.bundle(), team.bundle("1.1.0"))
    team.cluster.pending_plan(team.name, team.name)
    team.api.delete(team.csv())
    team.is_told("csv-missing", team.csv().name)
    team.follow().approve().running().approve().running("1.1.0")


def plan_deleted(team):
    """OLM#3883. OLM makes another as soon as anything has it look at the Subscription."""

    def delete_plan():
        for plan in team.api.items(INSTALL_PLAN, team.name):
            if not plan["spec"]["approved"]:
                team.api.delete(Ref.of(plan))

    with team.before_upgrade(team.bundle(), team.bundle("1.1.0")).undisturbed():
        team.cluster.pending_plan(team.name, team.name)
        team.is_told("install-plan-missing", severity="warning", meanwhile=delete_plan)
        team.follow().cluster.pending_plan(team.name, team.name)
    team.approve().running("1.1.0")


def no_group(team):
    """OLM#2207"""
    team.offer().api.delete(team.group)
    eventually(lambda: team.name in map(name_of, team.api.items(PACKAGE, team.name)), PATIENCE)
    team.subscribe().is_told("no-operator-group", "this namespace only")
    team.follow().running()


def two_groups(team):
    with team.offer().subscribe().running().undisturbed():
        team.cluster.add(make(OPERATOR_GROUP, "another", team.name, spec={"targetNamespaces": [team.name]}))
        team.is_told("too-many-operator-groups", "keep group", "/another")
        team.follow().running()


def needs_all_namespaces(team):
    """redhat-cop/namespace-configuration-operator#88"""
    team.offer(team.bundle(modes=["AllNamespaces"])).subscribe()
    team.is_told("unsupported-install-mode", "selects OwnNamespace")
    team.follow().running()


def needs_own_namespace(team):
    """operator-framework/community-operators#517"""
    team.api.patch(team.group, {"spec": {"targetNamespaces": None}})
    team.offer(team.bundle(modes=["OwnNamespace"])).subscribe()
    team.is_told("unsupported-install-mode", "selects AllNamespaces")
    team.follow().running()


def _needing(team, package, **more):
    needs = {"type": "olm.package.required", "value": {"packageName": package, "versionRange": ">=1.0.0"}}
    return team.bundle(requires=(needs,), **more)


def dependency_of_another_mode(team):
    """OLM#2927. A change of the group would break the operator that runs."""
    base = team.bundle(package=f"{team.name}-base", modes=["AllNamespaces"])
    team.offer(_needing(team, base.package, modes=["OwnNamespace"]), base).subscribe()
    assert commands_in(team.is_told("unsupported-install-mode", base.name).fix) == []
    team.close()


def overlapping_copies(team):
    """operator-framework/operator-sdk#4116. A third team's copy overlaps with neither."""
    apart, rival = team.neighbour("apart"), team.neighbour("rival", [team.name])
    team.offer().subscribe().running()
    apart.offer(team.bundle()).subscribe(team.name).running(package=team.name)
    with team.undisturbed(), apart.undisturbed(team.name):
        rival.offer(team.bundle()).subscribe(team.name)
        finding = team.is_told("second-copy", "InterOperatorGroupOwnerConflict")
        assert finding.ref.namespace == rival.name
        assert apart.name not in finding.message + finding.fix
        assert f"kubectl olm operator uninstall {team.name} -n {rival.name}" in finding.fix
        team.follow().is_well()


def older_copy_as_dependency(team):
    """Node Feature Discovery on OperatorHub"""
    gpu = team.neighbour("gpu", [])
    gpu.offer(_needing(gpu, team.name), team.bundle()).subscribe().running().running(package=team.name)
    with gpu.undisturbed(team.name):
        team.offer(team.bundle("2.0.0")).subscribe()
        words = (
            f"{team.name}.v2.0.0",
            f"catalog {gpu.catalog_ref.path}",
            f"required by {gpu.csv()}",
            "event: ",
        )
        assert team.is_told("second-copy", *words).ref == team.ref
        team.follow().is_well()
