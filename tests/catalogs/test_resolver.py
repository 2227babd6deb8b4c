import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.resolver import successors
from kubectl_olm.olm.properties import BundleProperties
from kubectl_olm.olm.ranges import includes


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        (">=1.0.0 <1.2.0", ["1.0.0", "1.2.0-rc.1"], ["1.2.0", "1.0.0-1"]),
        (">= 1.0.0  < 1.2.0", ["1.1.0"], ["0.9.0"]),
        ("<1.0.0 || >=2.0.0 !2.1.0", ["0.9.4-clusterwide", "2.2.0"], ["1.0.0", "2.1.0"]),
        ("1.2.x", ["1.2.9"], ["1.3.0", "1.1.9"]),
        ("<=1.x", ["1.9.0"], ["2.0.0"]),
        (">1.2.x", ["1.3.0"], ["1.2.9"]),
        ("1.0.0", ["1.0.0+build"], ["1.0.1"]),
        *((broken, [], ["1.0.0"]) for broken in ("", ">=v0.1.0", "<2.0", "~1.0.0", "|| <2.0.0", "<2.0.0 ||")),
    ],
)
def test_ranges(text, inside, outside):
    assert [version for version in inside + outside if includes(text, version)] == inside


@given(st.text("0129.x<>=!| -v", max_size=16), st.text("0129.-", max_size=7))
def test_no_range_raises(text, version):
    assert includes(text, version) in (True, False)


def channel(*entries):
    made = (
        Entry(name=name, channel="c", properties=BundleProperties(version=name), **edges)
        for name, edges in entries
    )
    return Graph(default_channel="c", entries=tuple(made))


def next_hop(graph, start):
    return [each.name for each in successors(graph, "c", start, start)][:1]


def test_the_entry_nearest_the_head_wins_whatever_its_number():
    graph = channel(
        ("1.0.0", {}),
        ("3.0.0", {"replaces": "1.0.0"}),
        ("2.0.0", {"replaces": "3.0.0", "skip_range": "<2.0.0"}),
    )
    assert next_hop(graph, "1.0.0") == ["2.0.0"]


def test_a_skipped_entry_is_left_but_never_entered():
    graph = channel(
        ("1.0.0", {}), ("1.1.0", {"replaces": "1.0.0"}), ("1.2.0", {"replaces": "1.0.0", "skips": ("1.1.0",)})
    )
    assert next_hop(graph, "1.0.0") == next_hop(graph, "1.1.0") == ["1.2.0"]


@pytest.mark.parametrize(
    ("entries", "flaw"),
    [
        ([("1.0.0", {}), ("2.0.0", {})], "2 heads"),
        ([("1.0.0", {"replaces": "2.0.0"}), ("2.0.0", {"replaces": "1.0.0"})], "0 heads"),
        (
            [
                ("1.0.0", {"replaces": "2.0.0"}),
                ("2.0.0", {"replaces": "1.0.0"}),
                ("3.0.0", {"replaces": "2.0.0"}),
            ],
            "cycle",
        ),
    ],
)
def test_a_malformed_channel_is_named(entries, flaw):
    with pytest.raises(OlmError, match=flaw):
        next_hop(channel(*entries), "1.0.0")
