"""What the engine relies on. It must hold of a real API server, and of the cluster in memory."""

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.actions.apply import entries_patch
from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.objects import field_entries, is_deleting, is_true, name_of, owners_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.simulated_operators import owner_reference
from tests.support.cluster import eventually
from tests.support.operators import crd, make, namespace

TEXT = {"type": "string"}
THING = kinds.Kind("example.com/v1", "Thing", "things")
MAP = kinds.CONFIG_MAP.ref("map", "team")


def config(**data):
    return make(kinds.CONFIG_MAP, MAP.name, MAP.namespace, data=data)


def status_of(request):
    with pytest.raises(ApiError) as refusal:
        request()
    return refusal.value.status


def owners(obj):
    return {
        (each["manager"], each["operation"]): set(each["fieldsV1"]["f:data"]) - {"."}
        for each in field_entries(obj)
    }


@pytest.fixture
def api(either):
    either.add(namespace("team"))
    return either.api


def test_a_write_is_refused_if_it_rests_on_a_wrong_belief(api):
    first = api.create(config(a="1"))
    stale = {"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}}
    assert api.patch(MAP, stale | {"data": {"a": "1"}}) == first
    assert api.patch(MAP, stale | {"data": {"a": "2"}})["data"] == {"a": "2"}
    for request in (
        lambda: api.create(config()),
        lambda: api.patch(MAP, stale | {"data": {"a": "3"}}),
        lambda: api.replace(first),
        lambda: api.apply(config() | {"metadata": config()["metadata"] | stale["metadata"]}),
        lambda: api.delete(MAP, preconditions={"uid": "another"}),
    ):
        assert status_of(request) == 409
    assert status_of(lambda: api.patch(kinds.CONFIG_MAP.ref("none", "team"), {})) == 404
    assert status_of(lambda: api.create(make(kinds.CONFIG_MAP, "map", "nowhere"))) == 404
    assert api.get(MAP)["data"] == {"a": "2"}


def test_an_apply_removes_only_what_it_alone_owns(api):
    api.apply(config(a="1", b="1", c="1"))
    edited = api.patch(MAP, {"data": {"b": "2", "d": "2"}})
    assert owners(edited) == {("test", "Apply"): {"f:a", "f:c"}, ("test", "Update"): {"f:b", "f:d"}}
    applied = api.apply(config(a="1", d="3"))
    assert applied["data"] == {"a": "1", "b": "2", "d": "3"}
    assert owners(applied) == {("test", "Apply"): {"f:a", "f:d"}, ("test", "Update"): {"f:b"}}


def test_fields_change_hands_by_a_patch_of_their_entries(api):
    live = api.create(config(a="1", b="1"))
    api.patch(MAP, entries_patch(live, [field_entries(live)[0] | {"operation": "Apply"}]))
    assert api.apply(config(a="1"))["data"] == {"a": "1"}
    assert field_entries(api.patch(MAP, entries_patch(api.get(MAP), []))) == []


def test_a_dry_run_and_a_refused_guard_store_nothing(api):
    def refuse():
        raise OlmError("no")

    assert api.create(config(a="1"), dry_run=True)["data"] == {"a": "1"}
    with pytest.raises(OlmError, match="no"):
        api.guarded(refuse).create(config())
    assert api.guarded(refuse).get(MAP) is None
    api.create(config())
    api.delete(MAP, dry_run=True)
    assert api.get(MAP)


def test_lists_select(api):
    def names(**selectors):
        return "".join(map(name_of, api.items(kinds.SECRET, "team", **selectors)))

    for name, labels in (("a", {"app": "x"}), ("b", {"app": "y"}), ("c", None)):
        api.create(make(kinds.SECRET, name, "team", labels, data={"key": "eA=="}))
    assert [names(labels=each) for each in ("app", "!app", "app=x", "app in (y,z),!other")] == [
        "ab",
        "c",
        "a",
        "b",
    ]
    assert names(fields="metadata.name=c") == "c"
    assert "data" not in next(api.items(kinds.SECRET, "team", metadata_only=True))


def test_a_finalizer_holds_an_object_and_an_owner_takes_its_dependents_along(api):
    owner = api.create(make(kinds.SECRET, "owner", "team", metadata={"finalizers": ["example.com/hold"]}))
    link = {"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": uid_of(owner)}
    api.create(make(kinds.CONFIG_MAP, MAP.name, "team", metadata={"ownerReferences": [link]}))
    api.delete(Ref.of(owner))
    assert is_deleting(api.get(Ref.of(owner)))
    api.patch(Ref.of(owner), {"metadata": {"finalizers": None}})
    eventually(lambda: api.get(MAP) is None)
    assert api.get(Ref.of(owner)) is None


def test_a_dependent_goes_only_with_its_last_owner_and_not_if_it_is_orphaned(api):
    first, second, third = (api.create(make(kinds.SECRET, name, "team")) for name in ("a", "b", "c"))
    shared, orphan = (
        Ref.of(api.create(make(kinds.CONFIG_MAP, name, "team", metadata={"ownerReferences": links})))
        for name, links in (
            ("shared", [owner_reference(first), owner_reference(second)]),
            ("orphan", [owner_reference(third)]),
        )
    )
    api.delete(Ref.of(first))
    api.delete(Ref.of(third), propagationPolicy="Orphan")
    eventually(lambda: owners_of(api.get(shared)) == [owner_reference(second)] and not api.get(Ref.of(third)))
    api.delete(Ref.of(second))
    eventually(lambda: api.get(shared) is None)
    assert api.get(orphan) and not owners_of(api.get(orphan))


def test_a_crd_drops_the_fields_that_it_lacks_and_a_holder_takes_all_that_it_holds(api):
    wide, narrow = (crd("Thing", "example.com", fields) for fields in ({"x": TEXT, "y": TEXT}, {"x": TEXT}))
    assert list(api.items(THING)) == []
    api.learn(api.apply(wide))
    eventually(lambda: is_true(api.get(Ref.of(wide)), "Established"))
    thing = Ref.of(api.create(make(THING, "mine", "default", spec={"x": "1", "y": "2", "z": "3"})))
    assert api.get(thing)["spec"] == {"x": "1", "y": "2"}
    api.apply(narrow)
    eventually(lambda: api.get(thing)["spec"] == {"x": "1"})
    api.create(config())
    for holder in (Ref.of(wide), kinds.NAMESPACE.ref("team")):
        api.delete(holder)
    eventually(lambda: not (api.get(thing) or api.get(MAP)))
