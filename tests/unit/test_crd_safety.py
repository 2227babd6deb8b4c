import pytest

from kubectl_olm.model import kinds
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot, Unseen
from kubectl_olm.planning.crd_safety import crd_findings
from tests.support.operators import crd, make

THING = kinds.Kind("example.com/v1", "Thing", "things")
TEXT = {"type": "string"}
LIST = {"type": "array", "items": {"type": "object", "properties": {"name": TEXT, "note": TEXT}}}
KEYED = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


def verdict(old, new, value, unseen=()):
    before, after = (
        crd("Thing", "example.com", {"other": TEXT} | ({"x": each} if each else {})) for each in (old, new)
    )
    thing = make(THING, "mine", "default", spec={} if value is None else {"x": value})
    return list(crd_findings(Snapshot({Ref.of(thing): thing}, unseen=unseen), before, after, {}))


@pytest.mark.parametrize(
    ("old", "new", "harmless", "hurt", "harm"),
    [
        (TEXT, None, None, "a", "loses spec.x"),
        (TEXT | {"default": "a"}, None, "a", "b", "loses spec.x"),
        (TEXT, TEXT | {"enum": ["a"]}, "a", "b", "invalid at spec.x (enum"),
        (TEXT, TEXT | {"maxLength": 1}, "a", "ab", "maxLength"),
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
    (finding,) = verdict(TEXT, None, None, (Unseen("list", THING.resource, "", "", "forbidden"),))
    assert (finding.code, finding.severity) == ("data-loss", "error")
