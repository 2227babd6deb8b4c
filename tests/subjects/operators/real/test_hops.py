"""Made-up operators. Each story has a package and a namespace of its name, and they share a cluster."""

import json
from collections import defaultdict
from dataclasses import replace

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of, labels_of, name_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.install_plans import planned_csvs
from kubectl_olm.olm.kinds import CSV, OPERATOR_CONDITION, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.packages import read_packages
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support.access import forbid
from tests.support.bundles import bundle, catalog_text, series
from tests.support.cluster import eventually, finished
from tests.support.operator_commands import add_resource, assert_runs, hops_of, operator, with_rbac
from tests.support.operators import LONG_AGO, crd, make, true_condition
from tests.support.real_cluster import PATIENCE
from tests.support.teams import run_stories

TEXT = {"type": "string"}


def team(cluster, name, *bundles, **subscription):
    cluster.team(name).catalog(*bundles, name=name, namespace=name)
    spec = {
        "source": name,
        "sourceNamespace": name,
        "channel": "stable",
        "starting": "1.0.0",
        "approval": "Manual",
    }
    cluster.subscribe(name, name, **spec | subscription)
    if subscription.get("approval") != "Automatic":
        cluster.approve(name, name)
    cluster.running(name, "1.0.0", name)


def spec_of(cluster, name):
    spec = cluster.subscription(name, name)["spec"]
    return spec["channel"], spec["installPlanApproval"]


def verdicts_of(dry_run):
    """By action. The checkpoint is left out, since it cannot be checked on a cluster's first run."""
    verdicts = defaultdict(set)
    for each in dry_run.json["checks"]:
        verdicts[each["id"].partition(":")[0]].add(each["passed"])
    verdicts.pop("checkpoint", None)
    return verdicts


def automatic(real):
    """It stops at --to, says that it is left Manual, and is Automatic again at the head."""
    first, *later = series("automatic", "1.0.0", "1.1.0", "1.2.0")
    team(
        real, "automatic", first, *(replace(each, channels=("fast",)) for each in later), approval="Automatic"
    )
    yield
    with real.writing_nothing():
        dry_run = operator(real, "upgrade", "automatic", "--channel=fast", "--dry-run")
    assert verdicts_of(dry_run) == {"hold": {True}, "track": {True}}
    done = operator(real, "upgrade", "automatic", "--channel=fast", "--to=1.1.0", "--soak=2s")
    assert "stays at 1.1.0" in done.finding("left-manual")["message"]
    real.pending_plan("automatic", "automatic")
    assert_runs(real, "automatic", "1.1.0", "automatic")
    assert spec_of(real, "automatic") == ("fast", "Manual")

    operator(real, "rollback", "automatic")
    assert spec_of(real, "automatic") == ("stable", "Manual")
    assert operator(real, "rollback", "automatic", expect=1).codes("error") == ["no-run"]
    real.api.patch(SUBSCRIPTION.ref("automatic", "automatic"), {"spec": {"installPlanApproval": "Automatic"}})
    assert "left-manual" not in operator(real, "upgrade", "automatic", "--channel=fast", "--to=head").codes(
        "warning"
    )
    assert_runs(real, "automatic", "1.2.0", "automatic")
    assert spec_of(real, "automatic") == ("fast", "Automatic")


def dropped(real):
    """The catalog loses the old bundle, and the new version gets data of its own."""
    old = bundle("dropped", fields={"size": TEXT}, webhook=True).edited(with_rbac)
    new = bundle("dropped", "1.1.0", replaces="1.0.0", fields={"size": TEXT, "colour": TEXT}, webhook=True)
    new = new.edited(with_rbac).edited(
        lambda csv, others: others.extend(
            [crd("Extra", "example.com"), make(kinds.CLUSTER_ROLE, "dropped-extra")]
        )
    )
    team(real, "dropped", old, new, config={"env": [{"name": "LEVEL", "value": "debug"}]})
    real.pending_plan("dropped", "dropped")
    yield
    account, settings = (
        kinds.SERVICE_ACCOUNT.ref("dropped", "dropped"),
        kinds.CONFIG_MAP.ref("dropped-settings", "dropped"),
    )

    def roles():
        return sorted(
            map(
                name_of,
                real.api.items(
                    kinds.CLUSTER_ROLE, labels="olm.owner.namespace=dropped,olm.owner=dropped.v1.0.0"
                ),
            )
        )

    old_roles = roles()
    operator(real, "upgrade", "dropped", "--to=1.1.0")
    real.catalog(new, name="dropped", namespace="dropped")
    real.api.patch(account, {"metadata": {"annotations": {"example.com/role": "mine"}}})
    mine = add_resource(real, "droppeds.example.com", namespace="dropped", size="big", colour="red")
    owner = real.get(CSV.ref("dropped.v1.1.0", "dropped"))
    owners = [
        {key: Ref.of(owner).document()[key] for key in ("apiVersion", "kind", "name")}
        | {"uid": uid_of(owner)}
    ]
    real.api.patch(Ref.of(mine), {"metadata": {"ownerReferences": owners}})

    with real.writing_nothing():
        assert (
            "dropped/mine loses spec.colour"
            in operator(real, "rollback", "dropped", expect=1).finding("data-loss")["message"]
        )
    real.api.patch(Ref.of(mine), {"spec": {"colour": None}})
    verdicts = verdicts_of(operator(real, "rollback", "dropped", "--dry-run"))
    assert verdicts == {
        each: {True} for each in ("replace-crd", "remove-csv", "restore", "track", "wait", "prune")
    }
    operator(real, "rollback", "dropped")
    assert_runs(real, "dropped", "1.0.0", "dropped")
    assert real.api.patch(Ref.of(mine), {"spec": {"size": "small"}})["metadata"]["uid"] == uid_of(mine)
    assert annotations_of(real.get(account))["example.com/role"] == "mine"
    assert real.get(settings)["data"] == {"version": "1.0.0"}
    assert roles() == old_roles
    assert labels_of(real.get(shipped := kinds.CLUSTER_ROLE.ref("dropped-reader")))["version"] == "1.0.0"
    assert real.get(kinds.CLUSTER_ROLE.ref("dropped-extra")) is None
    assert real.get(kinds.CRD.ref("extras.example.com")) is None
    assert "debug" in str(real.get(kinds.DEPLOYMENT.ref("dropped", "dropped"))["spec"])
    assert (
        planned_csvs(real.pending_plan("dropped", "dropped"))["dropped.v1.1.0"].replaces == "dropped.v1.0.0"
    )

    operator(real, "upgrade", "dropped", "--to=1.1.0", "--allow=edit-overwritten")  # the account's annotation
    operator(real, "uninstall", "dropped", "--delete-operands", "--delete-crds")
    assert real.get(shipped) is None
    operator(real, "rollback", "dropped")
    assert real.get(shipped)
    assert_runs(real, "dropped", "1.1.0", "dropped")
    assert real.get(Ref.of(mine))["spec"] == {"size": "small"}


def failing(real):
    """A version that cannot be pulled, and one that crashes during the soak."""
    team(real, "failing", *(each.edited(with_rbac) for each in series("failing", "1.0.0", "1.1.0")))
    yield
    real.behaviour.unpullable.add("example/failing:1.1.0")
    failed = operator(real, "upgrade", "failing", "--to=1.1.0", expect=1)
    assert (failed.codes("error"), failed.json["run"]["state"]) == (["image-pull"], "rolled-back")
    assert_runs(real, "failing", "1.0.0", "failing")

    real.behaviour.unpullable.remove("example/failing:1.1.0")
    run = real.start("operator", "upgrade", "failing", "--to=1.1.0", "--yes", "--soak=2m", "-o=json")
    assert any("must stay so" in line for line in run.stderr)
    real.behaviour.between_crashes.add("example/failing:1.1.0")
    assert finished(run, 1).codes("error") == ["crash-loop"]
    assert_runs(real, "failing", "1.0.0", "failing")


def refused_halfway(real):
    """OLM keeps retrying a step of the plan, and must not go on with it after the rollback."""
    team(real, "halfway", *(each.edited(with_rbac) for each in series("halfway", "1.0.0", "1.1.0")))
    probe = ("create", "configmap", "halfway-settings", "-n=default", "--from-literal=version=1.1.0")
    forbid(
        real,
        "configmaps",
        "object.metadata.name == 'halfway-settings' && object.data.version == '1.1.0'",
        probe,
    )
    yield
    refused = operator(real, "upgrade", "halfway", "--to=1.1.0", expect=1)
    assert "house rules" in refused.finding("dry-run-refused")["evidence"][0]
    words = ("--to=1.1.0", "--timeout=25s", "--allow=dry-run-refused")
    failed = operator(real, "upgrade", "halfway", *words, expect=1)
    assert "house rules" in failed.finding("timed-out")["message"]
    assert failed.json["run"]["rollbackSteps"][0]["id"].startswith("withdraw:")
    assert_runs(real, "halfway", "1.0.0", "halfway")


def listed(real):
    """A deprecated channel, whose head no edge leads to."""
    team(real, "listed", bundle("listed"))
    note = {"reference": {"schema": "olm.channel", "name": "stable"}, "message": "use \x1b[31mfast"}
    deprecations = {"schema": "olm.deprecations", "package": "listed", "entries": [note]}
    text = catalog_text(series("listed", "2.0.0", "2.1.0"), inline=True)
    real.catalog(text=f"{text}\n{json.dumps(deprecations)}", name="listed", namespace="listed")
    yield
    (row,) = operator(real, "list", "-n=listed").json["items"]
    assert (row["installed"], row["next"], row["head"], row["healthy"]) == ("1.0.0", None, "2.1.0", True)
    assert row["holds"] == ["deprecated", "no path"]
    assert "channel stable is deprecated: use \\x1b[31mfast" in real.olm("operator", "list").out
    assert operator(real, "plan", "listed", "--exit-code").json["hops"] == []
    assert (
        "no edge leads on from 1.0.0"
        in operator(real, "plan", "listed", "--to=2.1.0", expect=1).finding("no-upgrade-path")["message"]
    )


def stale(real):
    """The catalog moves on while a plan waits, and then that plan's successor is deleted."""
    first, second, third, fourth = series("stale", "1.0.0", "1.1.0", "1.2.0", "1.3.0")
    team(real, "stale", first, second)
    real.pending_plan("stale", "stale")
    third = third.edited(lambda csv, _: csv["metadata"].update(annotations={"olm.skipRange": "<1.2.0"}))
    real.catalog(first, second, third, fourth, name="stale", namespace="stale")
    yield
    drawn = real.olm("operator", "plan", "stale", "-o=mermaid", "--exit-code", expect=3).out
    assert (drawn.count("==>"), drawn.count("-->")) == (2, 2)
    assert (
        "example/stale:1.2.0"
        in real.olm("operator", "plan", "stale", "--diff").out.partition("~ ")[2].split("\n")[0]
    )
    assert hops_of(operator(real, "plan", "stale", "--to=1.1.0")) == [("1.1.0", True)]
    assert "install-plan-stale" in operator(real, "upgrade", "stale", "--to=1.2.0").codes("info")
    real.api.delete(Ref.of(real.pending_plan("stale", "stale")))
    operator(real, "upgrade", "stale", "--to=head")
    assert_runs(real, "stale", "1.3.0", "stale")


def invalid(real):
    """A plan that was approved by hand has failed on an object, and left its CSV behind."""
    old, new = (
        bundle("invalid", fields={"size": TEXT}),
        bundle("invalid", "1.1.0", replaces="1.0.0", fields={"size": TEXT | {"enum": ["big"]}}),
    )
    team(real, "invalid", old.edited(with_rbac), new.edited(with_rbac))
    mine = add_resource(real, "invalids.example.com", namespace="invalid", size="huge")
    plan = Ref.of(real.pending_plan("invalid", "invalid"))
    assert operator(real, "plan", "invalid", expect=1).finding("data-loss")["affects"] == [
        Ref.of(mine).document()
    ]
    real.approve("invalid", "invalid")
    eventually(lambda: real.get(plan)["status"]["phase"] == "Failed", PATIENCE)
    yield
    assert "install-plan-stale" in operator(real, "plan", "invalid", expect=1).codes("warning")
    real.api.patch(Ref.of(mine), {"spec": {"size": "big"}})
    operator(real, "upgrade", "invalid", "--to=1.1.0")
    assert_runs(real, "invalid", "1.1.0", "invalid")


def stored(real):
    """1.1.0 stores v2, and 1.2.0 drops v1."""

    def with_versions(*names):
        def edit(csv, others):
            template = others[0]["spec"]["versions"][0]
            others[0]["spec"]["versions"] = [
                template | {"name": name, "storage": name == names[-1]} for name in names
            ]
            csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = names[-1]

        return edit

    first, second, third = series("stored", "1.0.0", "1.1.0", "1.2.0")
    team(real, "stored", first, second.edited(with_versions("v1", "v2")), third.edited(with_versions("v2")))
    mine = add_resource(real, "storeds.example.com", namespace="stored", size="big")
    yield
    done = operator(real, "upgrade", "stored", "--to=1.2.0", "--allow=one-way")
    assert "storage-migration" in done.codes("warning")
    assert [step["action"] for step in done.json["steps"]][:3] == [
        "migrate-storage",
        "trim-versions",
        "approve",
    ]
    assert real.get(kinds.CRD.ref("storeds.example.com"))["status"]["storedVersions"] == ["v2"]
    now = real.get(replace(Ref.of(mine), version="v2"))
    assert now["spec"] == mine["spec"]
    assert now["metadata"]["resourceVersion"] != mine["metadata"]["resourceVersion"]


def refusals(real):
    """A neighbour's hop in the same plan, a hold by the operator, and a reader with few rights."""
    bundles = [*series("refusals", "1.0.0", "1.1.0", "1.2.0"), *series("neighbour", "1.0.0", "1.1.0")]
    team(real, "refusals", *bundles)
    real.pending_plan("refusals", "refusals")
    yield
    rules = [
        {
            "apiGroups": ["*"],
            "resources": ["subscriptions", "clusterserviceversions", "installplans", "operatorgroups"],
            "verbs": ["get", "list"],
        }
    ]
    binding = {
        "roleRef": {"kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": "reader"}],
    }
    real.add(
        make(kinds.ROLE, "reader", "refusals", rules=rules),
        make(kinds.ROLE_BINDING, "reader", "refusals", **binding),
    )
    limited = operator(real, "plan", "refusals", "-n=refusals", "--as=reader")
    assert hops_of(limited) == [("1.1.0", None)]
    assert set(limited.codes("warning")) == {"path-unknown", "cannot-read", "permission-denied"}
    (row,) = operator(real, "list", "-n=refusals", "--as=reader").json["items"]
    assert (row["installed"], row["next"], row["holds"]) == ("1.0.0", "1.1.0", ["approval"])
    folder = real.registry.catalogs[real.catalog_image(*bundles)]
    (pod,) = real.api.items(kinds.POD, "refusals", "olm.catalogSource")
    for place in (folder, f"{pod['status']['podIP']}:50051"):
        told = operator(
            real, "plan", "refusals", "-n=refusals", "--as=reader", f"--read-catalog=refusals={place}"
        )
        assert hops_of(told) == [("1.1.0", None), ("1.2.0", None)]

    held = OPERATOR_CONDITION.ref("refusals.v1.0.0", "refusals")
    hold = true_condition("Upgradeable", "Migrating", "wait for me") | {
        "status": "False",
        "lastTransitionTime": LONG_AGO,
    }
    real.api.patch(held, {"spec": {"conditions": [hold]}})
    eventually(lambda: "wait for me" in str(real.get(held).get("status")))
    with real.writing_nothing():
        assert operator(real, "upgrade", "refusals", "--to=head", expect=1).codes("error") == ["upgrade-held"]
    assert operator(real, "list", "-n=refusals").json["items"][0]["holds"] == ["approval", "held by itself"]
    real.api.patch(held, {"spec": {"conditions": [hold | {"status": "True"}]}})

    waiting = name_of(real.pending_plan("refusals", "refusals"))
    real.subscribe("neighbour", "refusals", source="refusals", sourceNamespace="refusals")
    eventually(lambda: name_of(real.pending_plan("neighbour", "refusals")) != waiting, PATIENCE)
    shared = operator(real, "upgrade", "refusals", "--to=1.1.0", expect=1).finding("other-operators")
    assert "install neighbour.v1.1.0" in shared["message"]  # no pin holds what is not installed yet
    operator(real, "upgrade", "refusals", "--to=1.1.0", "--allow=other-operators")
    assert_runs(real, "neighbour", "1.1.0", "refusals")
    assert_runs(real, "refusals", "1.1.0", "refusals")


def offered(real):
    """Two catalogs have the package, and one of them a version that cannot run here."""
    too_new = bundle("offered").edited(lambda csv, _: csv["spec"].update(minKubeVersion="1.99.0"))
    real.catalog(too_new, name="one").catalog(bundle("offered", modes=("AllNamespaces",)), name="two")
    eventually(
        lambda: all(len(read_packages(real.api, "olm", "", "offered")) == 2 for _ in range(12)), PATIENCE
    )
    yield
    assert operator(real, "install", "offered", "-n=offered", expect=1).codes("error") == [
        "ambiguous-package"
    ]
    refused = operator(real, "install", "offered", "-n=offered", "--catalog=one", expect=1)
    assert refused.codes("error") == ["requirements-not-met"]
    assert real.get(kinds.NAMESPACE.ref("offered")) is None
    operator(real, "install", "offered", "-n=offered", "--catalog=two", "--automatic")
    assert_runs(real, "offered", "1.0.0", "offered")
    assert real.get(OPERATOR_GROUP.ref("offered", "offered"))["status"]["namespaces"] == [""]
    assert spec_of(real, "offered") == ("stable", "Automatic")
    assert operator(real, "install", "offered", "-n=second", "--catalog=two", expect=1).codes("error") == [
        "second-copy"
    ]
    operator(real, "rollback", "offered")
    assert real.get(kinds.CRD.ref("offereds.example.com")) is None


_GROUPS = {
    "one": (automatic, dropped, failing, offered, listed),
    "two": (stale, invalid, stored, refusals, refused_halfway),
}
_CASES = [
    pytest.param(group, release, marks=[pytest.mark.thorough] * (release != "v0.31.0"))
    for group in _GROUPS
    for release in RELEASES
]


@pytest.mark.parametrize(("group", "release"), _CASES)
def test_stories(real, subtests, group, release):
    run_stories(subtests, _GROUPS[group], real.install(release))
