"""`operator list`, for people and for monitors; and that a problem is told once, with whose it is."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from kubectl_olm.cli.output.console import Console
from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from tests.support.bundles import bundle, series
from tests.support.operators import Operator, catalog, true_condition
from tests.support.shared_namespaces import needing
from tests.support.still_namespaces import StillNamespace

ETCD, VAULT = series("etcd", "1.0.0", "1.1.0"), series("vault", "1.0.0", "1.1.0")
OUTDATED, UNHEALTHY = "--fail-on=outdated", "--fail-on=unhealthy"


@pytest.fixture
def team(memory, tmp_path):
    return lambda bundles, *conditions: StillNamespace(memory, tmp_path, bundles, *conditions)


def forbid(cluster, monkeypatch, kind, *, but_in=None):
    items = cluster.api_type.items

    def refusing(self, asked, namespace="", *more, **settings):
        if asked == kind and namespace != but_in:
            raise ApiError(403, "forbidden")
        return items(self, asked, namespace, *more, **settings)

    monkeypatch.setattr(cluster.api_type, "items", refusing)


def test_a_row_has_its_catalog_its_pin_and_the_newer_channels(team):
    others = [bundle("etcd", "2.0.0", channels=("fast",)), bundle("etcd", "0.9.0", channels=("old",))]
    (here := team([*others, *ETCD, *VAULT])).pin("etcd")
    assert here.rows("catalog", "pinned", "newerChannels", "next", "head", "holds", "outdated") == {
        "etcd": (Operator.catalog, True, ["fast"], None, "1.1.0", ["pinned"], False),
        "vault": (Operator.catalog, False, [], "1.1.0", "1.1.0", [], True),
    }


def test_a_neighbours_range_holds_it_back(team):
    here = team([*ETCD, needing(VAULT[0], "etcd", "<1.1.0")])
    assert here.rows("next", "holds", "heldBy", "outdated")["etcd"] == (None, ["neighbour"], ["vault"], True)
    assert (
        "team/etcd is held back from 1.1.0: vault needs"
        in here.listed().finding("no-upgrade-path")["message"]
    )


@pytest.mark.parametrize("is_lasting", [True, False])
def test_a_pin_holds_back_what_needs_the_next_version(team, is_lasting):
    here = team([*ETCD, VAULT[0], needing(VAULT[1], "etcd", ">=1.1.0")])
    assert here.rows("next", "heldBy") == {"etcd": ("1.1.0", []), "vault": ("1.1.0", [])}
    here.pin("etcd", is_lasting=is_lasting)
    assert here.rows("next", "heldBy") == {"etcd": (None, []), "vault": (None, ["etcd"])}


def test_next_is_unknown_beside_an_unreadable_catalog(team):
    here = team([*ETCD, VAULT[0]])
    here.cluster.add(catalog("closed"))
    here.put(*Operator("other", "team", catalog="closed").installed())
    assert here.rows("next", "nextKnown", "outdated") == {
        "etcd": (None, False, True),
        "other": (None, False, None),
        "vault": (None, True, False),
    }


def test_fail_on(team):
    here = team([*ETCD, VAULT[0]])
    here.listed(OUTDATED, expect=3)
    here.pin("etcd")
    here.listed(OUTDATED, UNHEALTHY)
    here.put(Operator("vault", "team").csv("Failed"))
    here.listed(OUTDATED)
    here.listed(OUTDATED, UNHEALTHY, expect=3)


@pytest.mark.parametrize(
    ("kind", "but_in", "flag"),
    [
        (kinds.DEPLOYMENT, None, UNHEALTHY),
        (CSV, None, UNHEALTHY),
        (CSV, None, OUTDATED),
        (SUBSCRIPTION, "default", OUTDATED),
    ],
)
def test_what_cannot_be_seen_does_not_read_clear(team, monkeypatch, kind, but_in, flag):
    here = team(ETCD[:1])
    forbid(here.cluster, monkeypatch, kind, but_in=but_in)
    here.listed()
    assert set(here.listed(flag, expect=1).codes("error")) == {"cannot-read"}
    assert metrics(here)["list_complete"][0].value == 0


def test_an_unknown_head_does_not_read_clear(team):
    cluster = team(ETCD[:1]).cluster
    blind = cluster.report("operator", "list", OUTDATED, expect=1)
    assert "whether these are outdated: team/etcd" in blind.finding("cannot-read")["message"]
    cluster.olm("operator", "list", UNHEALTHY)


def metrics(here):
    text = here.cluster.olm("operator", "list", here.flag, "-o=prometheus").out
    families = text_string_to_metric_families(text)
    return {each.name.removeprefix("kubectl_olm_operator_"): each.samples for each in families}


def test_prometheus_parses_the_metrics_whatever_a_name_holds(team):
    here = team([*ETCD, VAULT[0]])
    assert metrics(here)["list_complete"][0].value == 1
    odd = 'a"} 1\nfake{b="\\n\\'
    here.put(
        Operator("vault", "team").installed()[0]
        | {"spec": Operator("vault").subscription(spec={"channel": odd})["spec"]}
    )
    found = metrics(here)
    assert [each.labels["channel"] for each in found["info"]] == ["stable", odd]
    assert [(each.labels["name"], each.value) for each in found["outdated"]] == [("etcd", 1)]
    assert [each.value for each in (*found["unhealthy"], *found["list_complete"])] == [0, 0, 0]


@pytest.mark.parametrize("width", [80, 100, 160, None])
def test_the_table_fits_and_loses_nothing(team, monkeypatch, width):
    long = series("rabbitmq-messaging-topology-operator", "1.0.0", "1.1.0", "1.14.2")
    here = team(
        [bundle("etcd", "2.0.0", channels=("fast",)), *ETCD, *long, needing(VAULT[0], "etcd", "<1.1.0")]
    )
    here.pin("vault")
    monkeypatch.setattr(Console, "width", width)
    table = here.cluster.olm("operator", "list", here.flag).out.partition("\n\n")[0]
    words = ("team", Operator.catalog, "Automatic", "1.14.2", "pinned", "held back by vault", "newer in fast")
    assert [word for word in words if word not in table] == []
    assert max(map(len, table.splitlines())) <= width if width else len(table.splitlines()) == 4


def test_each_warning_names_its_operator(team):
    here = team([*ETCD, *VAULT])
    note = {"reference": {"schema": "olm.channel", "name": "stable"}, "message": "use fast"}
    blobs = ({"schema": "olm.deprecations", "package": each, "entries": [note]} for each in ("etcd", "vault"))
    here.file.write_text("\n".join([here.file.read_text(), *map(json.dumps, blobs)]))
    for words in (("list",), ("plan", "--all")):
        text = here.cluster.olm("operator", *words, here.flag, expect=None).out
        for name in ("etcd", "vault"):
            assert f"Subscription team/{name}: channel stable is deprecated" in text


@pytest.mark.parametrize("words", ["operator list", "operator plan etcd", "operator plan --all", "doctor"])
def test_a_resolver_error_is_printed_once(team, words):
    failure = true_condition("ResolutionFailed", "ConstraintsNotSatisfiable", "the moon is in the way")
    here = team([*ETCD, *VAULT, bundle("nfd")], failure)
    told = here.cluster.olm(*words.split(), *[here.flag] * (words != "doctor"), expect=None)
    assert (told.out + told.err).count("the moon is in the way") == 1


def test_one_wrong_channel_stops_all_hops_of_its_namespace(team):
    here = team([*ETCD, bundle("vault", channels=("fast",))])
    assert here.rows("next", "holds", "newerChannels") == {
        "etcd": (None, ["unresolved"], []),
        "vault": (None, ["no such channel", "unresolved"], []),
    }
    assert "Subscription vault" in here.listed().finding("resolution-failed")["message"]
