from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import LAST_APPLIED
from kubectl_olm.manifests import ownership
from kubectl_olm.manifests.ownership import owning_entries
from kubectl_olm.olm.addon import OLM
from tests.support.operators import make


def entry(manager, *fields, **more):
    owned = {}
    for field in fields:
        node = owned
        for key in field:
            node = node.setdefault(f"f:{key}", {})
    return {"manager": manager, "operation": "Update", "apiVersion": "apps/v1", "fieldsV1": owned, **more}


def owned_by(*entries, **spec):
    return make(kinds.DEPLOYMENT, "d", "olm", metadata={"managedFields": list(entries)}, spec=spec)


def test_installers_are_told_by_what_they_own_and_not_by_a_prefix():
    obj = owned_by(
        entry("terraform", ("spec", "selector")),
        entry("some-applier", ("metadata", "annotations", LAST_APPLIED)),
        entry("kubectl-edit", ("spec", "replicas")),
    )
    found = ownership.installers(OLM, [obj])
    assert {"terraform", "some-applier", "before-first-apply"} <= found
    assert "kubectl-edit" not in found


def test_conversion_merges_the_installers_and_leaves_editors_and_subresources():
    others = [
        entry("kubectl-edit", ("spec", "paused")),
        entry("kubectl", ("spec", "replicas"), subresource="scale"),
    ]
    obj = owned_by(
        entry("kubectl-create", ("spec", "selector")), entry("kubectl", ("spec", "strategy")), *others
    )
    ours, *rest = ownership.converted(obj, ["kubectl-create", "kubectl"])
    assert (ours["manager"], ours["operation"], rest) == ("kubectl-olm", "Apply", others)
    assert ours["fieldsV1"] == {"f:spec": {"f:selector": {}, "f:strategy": {}}}
    assert ownership.converted(owned_by(ours, *rest), ["kubectl-create", "kubectl"]) is None


def test_a_default_that_nobody_owns_is_claimed_so_that_it_can_go():
    live = owned_by(strategy={"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}})
    (ours,) = ownership.claiming(OLM, live, owned_by(strategy={"type": "Recreate"}))
    assert ours["fieldsV1"] == {"f:spec": {"f:strategy": {"f:rollingUpdate": {}}}}


def test_the_maker_of_a_map_does_not_own_a_key_that_another_has_taken():
    made, taken = (
        {"manager": name, "fieldsV1": {"f:data": keys}} for name, keys in (("a", {}), ("b", {"f:key": {}}))
    )
    assert owning_entries({"metadata": {"managedFields": [made, taken]}}, ("data", "key")) == [taken]
    assert owning_entries({"metadata": {"managedFields": [made]}}, ("data", "key")) == [made]
    assert owning_entries({"metadata": {"managedFields": [taken]}}, ("data", "other")) == []
