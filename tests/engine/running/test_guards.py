"""Nothing is lost that nobody was shown, however long a run has lain."""

import json

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, OPERATOR_GROUP
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV
from tests.support.operators import Operator, frozen, group, make
from tests.support.proxy import Faults

OLD, NEW = "v0.25.0", "v0.46.0"
UNINSTALL, DOWNGRADE = ("uninstall", "--yes"), ("upgrade", "v0.20.0", "--yes", "--allow=downgrade")
RECORDED = "POST /api/v1/namespaces/kubectl-olm/configmaps #1"
SECRET = make(kinds.SECRET, "mine", "operators", data={"key": "eA=="})
POLICY, DENIAL = (
    kinds.NETWORK_POLICY.ref(name, "olm") for name in ("olm-operator", "default-deny-all-traffic")
)
GROUP = OPERATOR_GROUP.ref("olm-operators", "olm")


def tuned_catalog(name):
    return frozen(
        CATALOG, name, "default", spec={"sourceType": "grpc", "grpcPodConfig": {"memoryTarget": "1Gi"}}
    )


class Meanwhile(Faults):
    """Somebody acts just after a write."""

    def __init__(self, path, act):
        self._path, self._act = path, act

    def after(self, request):
        if request.is_write and request.path.endswith(self._path) and self._act:
            act, self._act = self._act, None
            act()


def test_a_resumed_uninstall_names_what_has_come_since(either):
    assert either.install(OLD).kill(UNINSTALL, RECORDED)
    either.add(SECRET, subscription := Operator("etcd").subscription())

    refusal = either.report("resume", "--yes", expect=1)

    assert set(refusal.codes("error")) == {"operators-installed", "namespace-not-empty"}
    assert "Secret operators/mine" in refusal.out
    assert "Subscription operators/etcd" in refusal.out
    assert all(either.get(ref) for ref in (Ref.of(SECRET), Ref.of(subscription), OLM_OPERATOR))
    either.olm("resume", "--yes", "--allow=operators-installed", "--allow=namespace-not-empty")
    assert either.get(Ref.of(SECRET)) is None


def test_allow_covers_the_losses_that_were_shown_and_no_later_one(either):
    either.install(OLD).add(SECRET)
    assert either.kill((*UNINSTALL, "--allow=namespace-not-empty"), RECORDED)
    later = Ref.of(either.add(make(kinds.CONFIG_MAP, "later", "operators")))

    assert (
        "ConfigMap operators/later"
        in either.report("resume", "--yes", expect=1).finding("namespace-not-empty")["message"]
    )

    either.api.delete(later)
    either.olm("resume", "--yes")
    assert either.get(Ref.of(SECRET)) is None


def test_what_comes_during_an_uninstall_ends_it_and_olm_comes_back(either):
    before = set(either.install(OLD).report("status").json["signals"][0].values())
    outsider = Meanwhile("deployments/olm-operator", lambda: either.add(SECRET))

    result = either.report(*UNINSTALL, faults=outsider, expect=1)

    assert result.codes("error") == ["namespace-not-empty"]
    assert either.get(Ref.of(SECRET))
    assert set(either.report("status").json["signals"][0].values()) == before


@pytest.mark.parametrize("name", ["mine", None], ids=["a new object", "an edit of the release's own"])
def test_a_resumed_downgrade_drops_no_field_that_has_come_since(either, name):
    assert either.install(OLD).kill(DOWNGRADE, RECORDED)
    tuning = {"spec": {"grpcPodConfig": {"memoryTarget": "1Gi"}}}
    if name:
        ref = Ref.of(either.add(tuned_catalog(name)))
    else:
        ref = Ref.of(either.api.patch(DEFAULT_CATALOG, tuning))

    assert ref.name in either.report("resume", "--yes", expect=1).finding("data-loss")["message"]

    assert either.get(ref)["spec"]["grpcPodConfig"]["memoryTarget"] == "1Gi"


def test_a_resumed_rollback_leaves_a_crd_that_would_now_lose_data(either):
    either.install("v0.20.0").olm("upgrade", OLD, "--yes")
    shown = either.add(tuned_catalog("shown"))
    assert either.kill(("rollback", "--yes", "--allow=data-loss"), "configmaps/run-1 #1")
    later = either.add(tuned_catalog("later"))

    assert "except as noted above" in either.olm("resume", "--yes").out

    assert [either.get(Ref.of(each))["spec"] for each in (shown, later)] == [shown["spec"], later["spec"]]


def test_an_object_that_a_run_would_delete_is_edited_before_the_resume(either):
    either.install(NEW)
    assert either.kill(("upgrade", "v0.31.0", "--yes", "--allow=downgrade"), RECORDED)
    either.api.patch(POLICY, {"metadata": {"labels": {"audit": "yes"}}})

    assert either.report("resume", "--yes", expect=1).finding("edited-since")["object"]["name"] == POLICY.name


def test_a_rollback_shows_an_edit_of_what_the_run_created(either):
    either.install("v0.31.0").olm("upgrade", NEW, "--yes")
    either.api.patch(DENIAL, {"spec": {"podSelector": {"matchLabels": {"app": "mine"}}}})

    assert (
        "spec.podSelector" in either.report("rollback", "--yes", expect=1).finding("edited-since")["message"]
    )
    assert "except as noted above" in either.olm("rollback", "--yes", "--on-conflict=keep").out

    # Alone, the denial would cut OLM off.
    assert either.get(DENIAL)
    assert either.get(POLICY)
    assert either.get(kinds.NETWORK_POLICY.ref("default-allow-all", "operators")) is None


@pytest.mark.parametrize(
    ("words", "code"), [(("rollback",), "edited-since"), (("upgrade", "v0.31.0"), "conflict")]
)
def test_no_second_operator_group_is_made_beside_the_admins(either, words, code):
    either.install(OLD).olm("upgrade", "v0.28.0", "--yes")
    either.api.delete(GROUP)
    either.add(group("olm", "mine", ["olm"]))

    assert "mine" in either.report(*words, "--yes", expect=1).finding(code)["message"]
    either.olm(*words, "--yes", "--on-conflict=keep")

    assert list(map(name_of, either.api.items(OPERATOR_GROUP, "olm"))) == ["mine"]


def test_the_closing_words_say_what_runs(either):
    either.install(OLD).olm("upgrade", "v0.28.0", "--yes")
    for ref in (OLM_OPERATOR, CATALOG_OPERATOR, SERVER_CSV):
        spec = json.loads(json.dumps(either.get(ref)["spec"]).replace("0.28.0", "0.31.0"))
        either.api.patch(ref, {"spec": spec})
    either.settle()

    last_line = either.olm("rollback", "--yes", "--on-conflict=keep").out.splitlines()[-1]

    assert "OLM is not at v0.25.0: Deployment olm-operator is v0.31.0" in last_line


def test_a_rollback_to_an_unhealthy_olm_says_so(memory):
    memory.behaviour.crashing.add(OLD)
    memory.install(OLD).olm("upgrade", "v0.28.0", "--yes")

    # The old olm-operator crashes, so nothing replaces packageserver's pods.
    said = memory.olm("rollback", "--yes").out
    assert f"OLM is not at {OLD}" in said
    assert "Deployment packageserver is v0.28.0. Not ready: olm-operator, " in said
