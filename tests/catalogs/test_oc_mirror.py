"""The configuration, held against a model of oc-mirror's filter as its documentation describes it."""

import random
from dataclasses import replace

import pytest

from kubectl_olm.catalogs.file_catalog import FileCatalog
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.oc_mirror import KeptPackage, image_set_configuration
from kubectl_olm.olm.properties import BundleProperties
from tests.support.oc_mirror import filtered, olm_path


def configured(graph, channel, names):
    kept = KeptPackage(graph, {channel}, set(names))
    (catalog,) = image_set_configuration({"a.test/index:1": {"it": kept}})["mirror"]["operators"]
    return catalog


def assert_every_path_survives(graph, step=1):
    for start in graph.entries[::step]:
        path = olm_path(graph, start)
        catalog = configured(graph, start.channel, path)
        mirrored = filtered(graph, catalog, catalog["packages"][0])
        assert start in mirrored.entries
        assert olm_path(mirrored, start) == path


def entry(version, **edges):
    return Entry(name=version, channel="stable", properties=BundleProperties(version=version), **edges)


@pytest.mark.slow
@pytest.mark.shared_material
def test_every_path_of_the_published_catalogs_survives(source):
    folder = source.parent / "operators/catalogs"
    graphs = FileCatalog.at(folder).graphs([each.name for each in folder.iterdir()])
    assert len(graphs) == 12
    for graph in graphs.values():
        assert_every_path_survives(graph, step=len(graph.entries) // 10 + 1)


@pytest.mark.parametrize("seed", range(40))
def test_every_path_of_a_random_channel_survives(seed):
    chance, entries = random.Random(seed), []
    versions = [f"1.{minor}.0{chance.choice(['', '', '-rc.1', '+7'])}" for minor in range(8)]
    versions[2:5] = chance.sample(versions[2:5], 3)
    for version in versions:
        replaces, skips = entries[-1].name if entries else "", ()
        if len(entries) > 1 and chance.random() < 0.4:
            replaces, skips = entries[-1].replaces, (replaces, *entries[-1].skips)
        entries.append(entry(version, replaces=replaces, skips=skips))
    assert_every_path_survives(Graph(default_channel="stable", entries=tuple(entries)))


def test_it_keeps_no_more_than_it_must_and_the_default_would_lose_the_path():
    entries = entry("1.0.0"), entry("1.1.0", replaces="1.0.0"), entry("1.2.0", replaces="1.1.0")
    graph = Graph(default_channel="fast", entries=(*entries, replace(entries[0], channel="fast")))
    catalog = configured(graph, "stable", ["1.1.0", "1.2.0"])
    package = {
        "name": "it",
        "defaultChannel": "stable",
        "channels": [{"name": "stable", "minVersion": "1.1.0"}],
    }
    assert catalog == {"catalog": "a.test/index:1", "packages": [package]}
    assert filtered(graph, catalog, package).entries == entries[1:]
    assert filtered(graph, catalog, package | {"channels": [{"name": "stable"}]}).entries == entries[2:]
