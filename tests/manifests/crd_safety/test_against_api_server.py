"""What CRD safety says of a value is what the real API server does with it."""

import pytest

from kubectl_olm.kube.errors import ApiError
from kubectl_olm.manifests.schema import malformed_keyword
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.manifests.crd_safety.test_findings import KEYED, LIST, TEXT, THING, verdict
from tests.support.operators import crd, make

NUMBER, OPEN = {"type": "number"}, {"x-kubernetes-preserve-unknown-fields": True}
TEXTS, MAP = {"type": "array", "items": TEXT}, {"type": "object", "additionalProperties": TEXT}
PAIR = LIST["items"]
DEFAULTED = LIST | {"items": PAIR | {"properties": {"name": TEXT | {"default": "a"}, "note": TEXT}}}
# The old schema, what the new one sets in it, and values that fit the old one.
TIGHTENED = [
    (TEXT, {"pattern": r"^\p{L}+$"}, ["żółw", "a1"]),
    (TEXT, {"pattern": "^[[:alpha:]]+$"}, ["abc", "a]", "é"]),
    (TEXT, {"pattern": r"^\d$"}, ["1", "1\n", "\N{ARABIC-INDIC DIGIT THREE}"]),
    (TEXT, {"pattern": "b"}, ["abc", "ac"]),
    (TEXT, {"anyOf": [{"pattern": r"^\p{Lu}"}, {"maxLength": 1}]}, ["Éa", "a", "éa"]),
    (TEXT, {"oneOf": [{"minLength": 2}, {"pattern": "a"}]}, ["a", "aa"]),
    (TEXT, {"allOf": [{"minLength": 2}], "not": {"enum": ["no"]}}, ["a", "no", "ok"]),
    (TEXT, {"maxLength": 2}, ["éé", "abc"]),
    (TEXT | {"enum": ["a", "b"]}, {"enum": ["a"]}, ["a", "b"]),
    (NUMBER | {"minimum": 1}, {"exclusiveMinimum": True}, [1, 1.5]),
    (NUMBER | {"maximum": 9, "exclusiveMaximum": True}, {"maximum": 5}, [4, 5]),
    (NUMBER, {"multipleOf": 2}, [3, 4]),
    (NUMBER, {"type": "integer"}, [1, 1.5]),
    (TEXTS, {"x-kubernetes-list-type": "set"}, [["a", "b"], ["a", "a"]]),
    (TEXTS, {"minItems": 1, "maxItems": 1}, [[], ["a"], ["a", "b"]]),
    (TEXTS | {"items": TEXT | {"nullable": True}}, TEXTS, [["a"], [None]]),
    (DEFAULTED, KEYED, [[{"name": "b"}, {}], [{"name": "a"}, {}]]),
    (MAP, {"maxProperties": 1}, [{"a": "a"}, {"a": "a", "b": "b"}]),
    (PAIR, {"required": ["name"]}, [{"name": "a"}, {"note": "a"}]),
    (PAIR, DEFAULTED["items"] | {"required": ["name"]}, [{"note": "a"}]),
    (PAIR, {"properties": {"name": TEXT}}, [{"name": "a"}, {"note": "a"}]),
]
CASES = [
    *((old, old | more, values) for old, more, values in TIGHTENED),
    (MAP, PAIR, [{"name": "a"}, {"other": "a"}]),
    (PAIR | OPEN, PAIR, [{"name": "a"}, {"other": "a"}]),
    (OPEN, MAP, [{"a": "a"}, {"a": 1}]),
    (OPEN, {"x-kubernetes-int-or-string": True}, [1, "a", 1.5]),
]


def keeps(stored, sent):
    """Defaults may have been added."""
    if isinstance(sent, dict):
        return all(key in stored and keeps(stored[key], sent[key]) for key in sent)
    return all(map(keeps, stored, sent)) if isinstance(sent, list) else stored == sent


def by_server(api, field, value):
    try:
        stored = api.create(make(THING, "mine", "default", spec={field: value}), dry_run=True)
    except ApiError as problem:
        assert problem.status == 422, problem.message
        return "invalid"
    return "valid" if keeps(stored["spec"][field], value) else "pruned"


def by_us(old, new, value):
    loss = "".join(each.message for each in verdict(old, new, value) if each.code == "data-loss")
    return "invalid" if "turns invalid" in loss else "pruned" if loss else "valid"


def test_the_verdicts_are_the_api_servers(cluster):
    fields = {f"{side}{n}": case[side == "new"] for n, case in enumerate(CASES) for side in ("old", "new")}
    definition = cluster.add(crd("Thing", "example.com", fields))
    cluster.api.learn(definition)
    backdate_crds(cluster.sandbox)
    for number, (old, new, values) in enumerate(CASES):
        for value in values:
            assert by_server(cluster.api, f"old{number}", value) == "valid", (old, value)
            assert by_us(old, new, value) == by_server(cluster.api, f"new{number}", value), (new, value)


def test_a_schema_is_malformed_only_if_the_api_server_refuses_it(cluster):
    malformed = [
        *({"type": each} for each in ("strng", ["string"], 1)),
        *(NUMBER | {"minimum": "1"}, TEXT | {"maxLength": "9"}, TEXT | {"pattern": 1}, TEXT | {"enum": "a"}),
        *(TEXTS | {"items": [TEXT]}, MAP | {"additionalProperties": "string"}, TEXT | {"anyOf": ["a"]}),
        *(PAIR | {"properties": each} for each in ([TEXT], {"name": "string"}, {"name": None})),
        *(PAIR | {"required": each} for each in (True, [["name"]])),
        TEXT | {"x-kubernetes-validations": ["self != ''"]},
    ]
    for schema in malformed:
        assert malformed_keyword(schema), schema
        with pytest.raises(ApiError):
            cluster.api.create(crd("Thing", "example.com", {"field": schema}), dry_run=True)
    for schema in (
        *(new for _, new, _ in CASES),
        TEXT | {"enum": None},
        MAP | {"additionalProperties": True},
    ):
        assert not malformed_keyword(schema), schema
        cluster.api.create(crd("Thing", "example.com", {"field": schema}), dry_run=True)
