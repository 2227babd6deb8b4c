import io
import json
from unittest.mock import patch

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_olm.base import yaml_input
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import load_documents, load_values
from kubectl_olm.manifests.serialize import manifests_text

_TEXT = st.text('ab1.:e-"\\ \n{]é#') | st.sampled_from(
    ["true", "null", "1e3", "-1e3", "<<", "items", "x" * 80]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(_TEXT, inner, max_size=4),
    max_leaves=10,
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.dictionaries(_TEXT, _VALUES, max_size=3), max_size=4), st.integers(1, 50))
def test_a_list_reads_the_same_wherever_the_stream_is_cut(items, chunk):
    listed = {"apiVersion": "v1", "items": items, "kind": "List"}
    for text in (json.dumps(listed, ensure_ascii=False), manifests_text([listed])):
        with patch.object(yaml_input, "_CHUNK", chunk):
            read = yaml_input.read_values(
                io.BytesIO(text.encode() * 2), "x", yaml_input.Budget(), lambda _: True
            )
            assert list(read) == [listed, listed]
            assert load_values(text.encode(), "x") == [listed]


@pytest.mark.slow
@pytest.mark.parametrize("written", [json.dumps, yaml.safe_dump])
def test_only_what_is_kept_counts_against_the_limit(written):
    items = [{"copy": number, "text": "x" * 30_000} for number in range(100)]
    data = written({"apiVersion": "v1", "items": items, "kind": "List"}).encode()

    def read(keep):
        return list(yaml_input.read_values(io.BytesIO(data), "x", yaml_input.Budget(2**20, 50), keep))

    assert read(lambda value: not value.get("copy"))[0]["items"] == items[:1]
    with pytest.raises(OlmError, match="the limit"):
        read(lambda value: True)


@pytest.mark.parametrize(
    "text",
    [
        "a: 1\nb:\n  c: 1\n  c: 2\n",
        "c: 1\nb: 2\n\n'c': 3\n",
        '{"c": {"c": "{"},\n"b": [{"c": 1},\n{"c": 1,\n"c": 2}]}',
    ],
)
def test_a_repeated_key_is_an_error_that_names_its_line(text):
    with pytest.raises(OlmError, match="x, line 4: the key 'c' is repeated"):
        load_values(text.encode(), "x")


def test_a_bundles_manifest_may_repeat_a_key():
    for text in (b"a: 1\na: 2", b'{"a": 1, "a": 2}'):
        assert load_values(text, "x", last_key_wins=True) == [{"a": 2}]


def test_aliases_merges_and_scalars_are_read_as_kubernetes_reads_them():
    text = b"a: &a {x: [1], y: 2}\nb: {y: 3, <<: *a}\n1: [2020-01-02, 1:30, =, yes, !!str 5, 0x10, ~]"
    (value,) = load_documents(text, "x")
    assert value["b"] == {"x": [1], "y": 3}
    assert value["b"]["x"] is not value["a"]["x"]
    assert value["1"] == ["2020-01-02", "1:30", "=", True, "5", 16, None]


def test_a_number_with_an_exponent_is_a_number():
    (value,) = load_documents(b"[1e+06, -1E3, 25e-1, .5e1, 1.5e+30, '1e3', !!str 1e3, 1e999, 1e, e3]", "x")
    assert json.dumps(value) == '[1000000, -1000, 2.5, 5, 1.5e+30, "1e3", "1e3", "1e999", "1e", "e3"]'
    texts = ["1e3", "-1e3", "+.5e1"]
    assert load_documents(manifests_text([texts]).encode(), "x") == [texts]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a: {<<: [1]}", "needs a map"),
        (b"a: !!int one", "line 1"),
        (b"a: .inf", "line 1"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"kind": "List", "kind": "List"}', "kind"),
        (b'{"items": [{}}', "line 1"),
    ],
)
def test_what_kubernetes_could_not_read_is_refused_with_its_cause(data, cause):
    with pytest.raises(OlmError, match=cause):
        load_values(data, "x")
