import json
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft4Validator

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind, schemas, storage_version
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead, Read, Snapshot
from kubectl_olm.manifests.crd_safety import crd_findings, narrowings
from kubectl_olm.manifests.schema import without_unknown_fields
from kubectl_olm.subjects.olm_release.releases.source import Source
from tests.support.memory.api import MemoryApi
from tests.support.operators import crd, make
from tests.support.snapshots import snapshot_of

THING = kinds.Kind("example.com/v1", "Thing", "things")
TEXT = {"type": "string"}
POSITIVE = {"type": "integer", "minimum": 0}
LIST = {"type": "array", "items": {"type": "object", "properties": {"name": TEXT, "note": TEXT}}}
KEYED = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


def verdict(old, new, value):
    before, after = (
        crd("Thing", "example.com", {"other": TEXT} | ({"x": each} if each else {})) for each in (old, new)
    )
    thing = make(THING, "mine", "default", spec={} if value is None else {"x": value})
    return list(crd_findings(snapshot_of([thing]), before, after, {}))


@pytest.mark.parametrize(
    ("old", "new", "harmless", "hurt", "harm"),
    [
        (TEXT, None, None, "a", "loses spec.x"),
        (TEXT | {"default": "a"}, None, "a", "b", "loses spec.x"),
        (TEXT, TEXT | {"enum": ["a"]}, "a", "b", "invalid at spec.x (enum"),
        (TEXT, TEXT | {"maxLength": 1}, "a", "ab", "maxLength"),
        (TEXT, TEXT | {"pattern": r"^\p{L}$"}, "é", "1", "pattern"),
        (TEXT, TEXT | {"pattern": "^[[:alpha:]]$"}, "b", "a]", "pattern"),
        (POSITIVE, POSITIVE | {"exclusiveMinimum": True}, 1, 0, "minimum: 0"),
        (TEXT, {"type": "integer"}, None, "a", "type: integer"),
        (LIST, LIST | KEYED, [{"name": "a"}], [{"name": "a"}, {"name": "a"}], "unique"),
        (
            LIST,
            LIST | {"items": LIST["items"] | {"required": ["name"]}},
            [{"name": "a"}],
            [{}],
            "x[0] (name is",
        ),
        (LIST, LIST | {"items": {"type": "object"}}, [], [{"note": "a"}], "loses spec.x[0].note"),
    ],
)
def test_a_narrowing_is_an_error_only_where_it_hurts(old, new, harmless, hurt, harm):
    assert [each.severity for each in verdict(old, new, harmless)] == ["info"]
    (finding,) = verdict(old, new, hurt)
    assert (finding.code, finding.severity) == ("data-loss", "error")
    assert harm in finding.message


def test_a_widening_is_no_finding():
    assert verdict(TEXT | {"enum": ["a"]}, TEXT | {"enum": ["a", "b"], "description": "new"}, "a") == []


def test_objects_that_cannot_be_listed_are_not_taken_as_unhurt():
    refused = {Read(THING.ref("")): FailedRead("list", THING.resource, "", "", "forbidden")}
    old, new = (crd("Thing", "example.com", {name: TEXT}) for name in "xy")
    (finding,) = crd_findings(Snapshot(objects={}, reads=refused), old, new, {})
    assert (finding.code, finding.severity) == ("data-loss", "error")


def graded(findings):
    return [(each.code, each.severity) for each in findings]


def versioned(*versions, **spec):
    """Each version is its name, the fields of its spec, and what else it sets."""
    made = [
        crd("Thing", "example.com", fields)["spec"]["versions"][0] | {"name": name, "storage": False} | more
        for name, fields, more in versions
    ]
    whole = crd("Thing", "example.com")
    return whole | {"spec": whole["spec"] | {"versions": made} | spec}


def judged(old, new, **fields):
    thing = make(THING, "mine", "default", **(fields or {"spec": {"x": "a"}}))
    return list(crd_findings(snapshot_of([thing]), old, new, {}))


X, Y, STORED, UNSERVED = {"x": TEXT}, {"y": TEXT}, {"storage": True}, {"served": False}
PLAIN = versioned(("v1", X, STORED))
LOSS, UNCHECKED = ("data-loss", "error"), ("crd-change-unchecked", "warning")


def test_a_version_that_is_no_longer_served_is_named():
    old, new = (versioned(("v1", X, STORED), ("v2", X, more)) for more in ({}, UNSERVED))
    for target in (new, PLAIN):
        (finding,) = judged(old, target)
        assert (finding.code, "v2" in finding.message) == ("crd-version-unserved", True)
    assert narrowings(old, new) == []


def test_objects_must_fit_a_new_storage_version_unless_a_webhook_converts_them():
    old, moved = (("v1", X, STORED), ("v2", Y, {})), (("v1", X, {}), ("v2", Y, STORED))
    (finding,) = judged(versioned(*old), versioned(*moved))
    assert (finding.code, "loses spec.x" in finding.message) == ("data-loss", True)
    hook = {"conversion": {"strategy": "Webhook"}}
    assert graded(judged(versioned(*old, **hook), versioned(*moved, **hook))) == [UNCHECKED]


def test_a_served_version_counts_though_it_is_not_stored():
    old, new = (versioned(("v1", X, STORED), ("v2", fields, {})) for fields in (X, Y))
    assert graded(judged(old, new)) == [LOSS]


def test_objects_are_read_in_a_version_that_is_served():
    assert defined_kind(versioned(("v1", X, {}), ("v2", X, STORED))).api_version == "example.com/v2"
    assert (
        defined_kind(versioned(("v1", X, STORED | UNSERVED), ("v2", X, {}))).api_version == "example.com/v2"
    )


def test_a_crd_that_serves_nothing_is_not_taken_as_empty():
    old, new = (versioned(("v1", fields, STORED | UNSERVED)) for fields in (X, Y))
    assert graded(crd_findings(snapshot_of([]), old, new, {})) == [LOSS]
    reader = Reader(MemoryApi())
    read_custom_resources(reader, [old])
    assert not reader.snapshot().knows(THING)


def test_harm_to_status_is_a_warning():
    old, new = (versioned(("v1", X, STORED)) for _ in range(2))
    schemas(old)["v1"]["properties"]["status"] = {"type": "object", "properties": X}
    (finding,) = judged(old, new, status={"x": "a"})
    assert graded([finding]) == [("crd-status-loss", "warning")]
    assert (finding.affects, "loses status" in finding.message) == ((THING.ref("mine", "default"),), True)


@pytest.mark.parametrize(
    ("old", "new", "value", "relying"),
    [
        ("a", "b", "a", [1]),
        ("a", "b", "c", [0]),
        (None, "b", None, [1]),
        (None, "b", "c", []),
        ("a", None, "a", [1]),
    ],
)
def test_a_changed_default_names_the_objects_that_rely_on_it(old, new, value, relying):
    findings = verdict(*(TEXT | ({"default": each} if each else {}) for each in (old, new)), value)
    assert [(each.code, len(each.affects)) for each in findings] == [
        ("crd-default-changed", n) for n in relying
    ]


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ({"format": "date-time"}, "crd-change-unchecked"),
        ({"anyOf": [{"format": "ipv4"}]}, "crd-change-unchecked"),
        ({"pattern": "(?!a)"}, "crd-change-unchecked"),
        ({"x-kubernetes-validations": [{"rule": "self != 'a'"}]}, "crd-rules-unchecked"),
    ],
)
def test_a_rule_that_is_not_evaluated_is_a_warning_where_it_applies(rule, code):
    assert graded(verdict(TEXT, TEXT | rule, "a")) == [(code, "warning")]
    assert graded(verdict(TEXT, TEXT | rule, None)) == [("crd-narrowed", "info")]


@pytest.mark.parametrize(
    ("new", "named"),
    [
        (versioned(("v1", {"x": TEXT | {"x-novel": 1}}, STORED)), "x-novel of spec.x"),
        (versioned(("v1", X, STORED | {"subresources": {"status": {}}})), "versions[v1].subresources.status"),
        (versioned(("v1", X, STORED), conversion={"strategy": "Webhook"}), "conversion"),
        (versioned(("v1", X, STORED), names={"kind": "Other", "plural": "things"}), "names.kind"),
        (versioned(("v1", X, STORED), novel=True), "novel"),
        (PLAIN | {"apiVersion": "apiextensions.k8s.io/v1beta1"}, "only v1 CRDs"),
    ],
)
def test_a_change_that_no_comparator_knows_is_reported(new, named):
    (finding,) = judged(PLAIN, new)
    assert (graded([finding]), named in finding.message, narrowings(PLAIN, new)) == ([UNCHECKED], True, [])


def test_server_defaults_and_additions_are_no_finding():
    names = PLAIN["spec"]["names"]
    live = versioned(
        ("v1", X, STORED), conversion={"strategy": "None"}, names=names | {"listKind": "ThingList"}
    )
    more = {"deprecated": True, "subresources": {"scale": {"specReplicasPath": ".spec.x"}}}
    assert judged(live, versioned(("v1", X | Y, STORED | more), names=names | {"shortNames": ["t"]})) == []


def test_a_crd_that_starts_to_prune_loses_what_it_does_not_declare():
    old = versioned(("v1", X, STORED), preserveUnknownFields=True)
    assert graded(judged(old, PLAIN, spec={"y": "a"})) == [LOSS]


_SMALL = st.integers(0, 4)
_NUMBERS = st.fixed_dictionaries(
    {"type": st.just("integer"), "minimum": _SMALL},
    optional={
        "exclusiveMinimum": st.booleans(),
        "maximum": _SMALL,
        "multipleOf": st.integers(1, 3),
        "enum": st.lists(_SMALL, min_size=1, unique=True),
    },
)
_LISTS = st.fixed_dictionaries(
    {"type": st.just("array"), "items": _NUMBERS}, optional={"minItems": _SMALL, "maxItems": _SMALL}
)


@given(st.tuples(_NUMBERS, _NUMBERS) | st.tuples(_LISTS, _LISTS))
def test_a_valid_object_is_an_error_exactly_if_the_whole_new_schema_refuses_it(sides):
    old, new = map(Draft4Validator, sides)
    for value in filter(old.is_valid, [*range(6), [], *([n] * size for n in range(6) for size in (1, 3))]):
        assert (LOSS in graded(verdict(*sides, value))) == (not new.is_valid(value))


@pytest.mark.shared_material
def test_no_real_release_or_its_rollback_hurts_a_healthy_olm_or_goes_unchecked(source):
    releases = [Source(str(source)).load(tag).objects for tag in Source(str(source)).local_tags()]
    captures = [json.loads(file.read_text())["items"] for file in (source.parent / "olm-captures").iterdir()]
    codes = set()
    for (old, new), capture in product([*pairwise(releases), *pairwise(releases[::-1])], captures):
        for ref in filter(kinds.CRD.matches, old.keys() & new.keys()):
            before, after = (schemas(side[ref])[storage_version(side[ref])] for side in (old, new))
            kind = defined_kind(old[ref])
            stored = {
                Ref.of(obj): without_unknown_fields(obj, before)
                for obj in capture
                if obj["kind"] == kind.name
            }
            written = {each: without_unknown_fields(new[each], after) for each in stored.keys() & new.keys()}
            codes |= {
                each.code for each in crd_findings(snapshot_of(stored.values()), old[ref], new[ref], written)
            }
    assert codes == {"crd-narrowed", "crd-version-unserved", "rollback-limited"}


def test_a_narrowing_of_the_whole_object_has_a_name():
    before, after = crd("Thing", "example.com"), crd("Thing", "example.com")
    after["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = ["spec"]
    (finding,) = crd_findings(snapshot_of([]), before, after, {})
    assert finding.evidence == ("the top",)
