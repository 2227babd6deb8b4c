"""Who manages a Subscription, and which approval it is left with. A story prepares up to its `yield`."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.sandbox.simulated_operators import owner_reference
from tests.support.bundles import catalog_text, series
from tests.support.cluster import eventually

VERSIONS = ("1.0.0", "1.1.0", "1.2.0")
RECORD = "kubectl-olm/chosen-approval"
POLICY = "operatorpolicy.policy.open-cluster-management.io/managed"


def edit(team, **change):
    team.api.patch(team.ref(SUBSCRIPTION), change)


def approval(team):
    subscription = team.api.get(team.ref(SUBSCRIPTION))
    return subscription["spec"]["installPlanApproval"], annotations_of(subscription).get(RECORD)


def automatic(team):
    """OLM leaves the plan that it has already made waiting."""
    edit(team, spec={"installPlanApproval": "Automatic"})
    return team


def listed(team):
    return team.cluster.report("operator", "list", f"-n={team.name}", *team.flags)


def refused_later(teams, folder):
    """The catalog has no manifests, so the second hop is refused only when its turn comes."""
    *fit, last = series("refused", *VERSIONS)
    bundles = [*fit, last.edited(lambda csv, _: csv["spec"].update(minKubeVersion="1.99.0"))]
    team = automatic(teams("refused", *bundles))
    (catalog := folder / "bare.json").write_text(catalog_text(bundles, inline=False))
    team.flags = (f"--read-catalog=refused={catalog}",)
    yield
    stopped = team.run("upgrade", "--to=head", expect=1)
    assert (stopped.codes("error"), team.versions()) == (["requirements-not-met"], {"1.1.0": "Succeeded"})
    for told in (stopped, team.run("plan", expect=1), listed(team)):
        assert "stays at 1.1.0" in told.finding("left-manual")["message"]
    assert approval(team) == ("Manual", "Automatic")


def interrupted(teams, folder):
    team = automatic(teams("interrupted", *series("interrupted", *VERSIONS)))
    yield
    words = ("operator", "upgrade", "interrupted", "--to=head", "--yes", "--soak=0s", *team.flags)
    assert team.cluster.kill(words, f"{Ref.of(team.waiting_plan()).name} #1")
    assert "left-manual" in team.cluster.report("resume", "--yes").codes("warning")
    assert "left Manual" in listed(team).json["items"][0]["holds"]
    assert "left-manual" not in team.run("upgrade", "--to=head").codes("warning")
    assert (approval(team), team.versions()) == (("Automatic", None), {"1.2.0": "Succeeded"})


def gone_back(teams, folder):
    """The choice outlasts a rollback, and a removal that is undone."""
    team = automatic(teams("back", *series("back", *VERSIONS[:2])))
    yield
    team.run("upgrade", "--to=head")
    assert "left-manual" in team.run("rollback").codes("warning")
    team.run("uninstall")
    assert "left-manual" in team.run("rollback").codes("warning")
    assert (approval(team), team.versions()) == (("Manual", "Automatic"), {"1.0.0": "Succeeded"})
    team.run("upgrade", "--to=head")
    assert approval(team) == ("Automatic", None)

    edit(team, spec={"installPlanApproval": "Manual"})
    eventually(lambda: automatic(team).api.get(team.ref(SUBSCRIPTION))["status"]["state"] == "AtLatestKnown")
    team.run("uninstall")
    team.run("rollback")
    assert approval(team) == ("Automatic", None)


def chosen_anew(teams, folder):
    """A user who sets a held Subscription to Automatic, and later to Manual, has chosen Manual."""
    team = automatic(teams("anew", *series("anew", *VERSIONS)))
    yield
    assert "stays at 1.1.0" in team.run("upgrade", "--to=1.1.0").finding("left-manual")["message"]
    team.waiting_plan()
    edit(automatic(team), spec={"installPlanApproval": "Manual"})
    assert "left-manual" not in team.run("upgrade", "--to=head").codes("warning")
    assert (approval(team)[0], team.versions()) == ("Manual", {"1.2.0": "Succeeded"})


def owned(teams, folder):
    """An owning controller blocks only edits of its Subscription; an OperatorPolicy blocks approvals too."""
    team = teams("owned", *series("owned", *VERSIONS))
    yield

    def refusal():
        assert "managed-elsewhere" in team.run("plan").codes("warning")
        refused = team.run("upgrade", "--to=1.1.0", expect=1)
        assert (refused.codes("error"), refused.json["runs"]) == (["managed-elsewhere"], [])
        return refused.finding("managed-elsewhere")["message"]

    edit(team, metadata={"labels": {POLICY: ""}, "annotations": {POLICY: "policies.etcd"}})
    assert refusal().startswith("OperatorPolicy policies.etcd manages")
    owners = [owner_reference(team.own(kinds.CONFIG_MAP, "platform")) | {"controller": True}]
    marks = {POLICY: None, "argocd.argoproj.io/tracking-id": "x"}
    edit(
        automatic(team), metadata={"labels": {POLICY: None}, "annotations": marks, "ownerReferences": owners}
    )
    assert refusal().startswith("ConfigMap platform manages")

    edit(team, spec={"installPlanApproval": "Manual"})
    before = team.api.get(team.ref(SUBSCRIPTION))
    for words in (("plan",), ("upgrade", "--to=1.1.0"), ("rollback",)):
        assert "managed-elsewhere" not in team.run(*words).codes("warning")
    now = team.api.get(team.ref(SUBSCRIPTION))
    assert (now["spec"], annotations_of(now)) == (before["spec"], annotations_of(before))
    assert team.run("uninstall", expect=1).codes("error") == ["managed-elsewhere"]


STORIES = (refused_later, interrupted, gone_back, chosen_anew, owned)
