import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.exhaustive.matrix import RECIPES, Cell
from tests.support import judge
from tests.support.advice import commands_in
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, SERVER_CSV
from tests.support.custom_releases import edited, in_namespace


@pytest.mark.parametrize("tag", [pytest.param("0.15.0", marks=pytest.mark.real_releases), "v0.46.0"])
def test_an_install_on_an_empty_cluster(cluster, tag):
    nothing = cluster.report("status", expect=1).json
    assert (nothing["installed"], nothing["version"], nothing["healthy"]) == (False, None, False)
    assert "kubectl olm install" in cluster.olm("upgrade", tag, "--yes", expect=1).err
    assert cluster.report("install", tag, "--yes").json["from"] is None
    judge.assert_fresh(cluster, tag)
    assert cluster.report("status").json["version"] == tag
    assert cluster.report("install", tag, "--yes").json["steps"] == []


@pytest.mark.thorough
@pytest.mark.real_releases
@pytest.mark.parametrize(
    ("cell", "outcome"),
    [
        (
            Cell("v0.18.2", "v0.18.3", "apply"),
            "converged; rolled back, but for one CRD, as its plan had warned",
        ),
        (Cell("v0.37.0", "v0.38.0", "create"), "converged; rolled back"),
        (Cell("v0.35.0", "v0.36.0", "server-side"), "refused before any write: `kind-not-served`"),
    ],
    ids=["limited rollback", "pruning", "refusal"],
)
def test_a_sample_of_the_matrix(_cluster, source, cell, outcome):
    _cluster.source = source
    assert list(cell(_cluster).values()) == [outcome]


def test_the_usual_advice_fails_across_the_strategy_change(small):
    assert Cell("v0.25.0", "v0.31.0", "create").by_recipe(small, RECIPES[1]) == "failed partway"


def test_install_does_not_upgrade(reading):
    assert "kubectl olm upgrade v0.31.0" in reading.olm("install", "v0.31.0", "--yes", expect=1).err


@pytest.mark.parametrize(("command", "fixture"), [("install", "cluster"), ("upgrade", "small")])
def test_the_half_install_that_kubectl_apply_leaves_is_finished(request, command, fixture):
    cluster = request.getfixturevalue(fixture)
    release = cluster.source / "v0.31.0"
    assert "262144" in cluster.plane.kubectl("apply", "-f", release / "crds.yaml").stderr
    backdate_crds(cluster.sandbox)
    assert cluster.plane.kubectl("apply", "-f", release / "olm.yaml").returncode
    finding = cluster.report("doctor", expect=1).finding("half-installed")
    assert CSV.resource in finding["message"]
    assert commands_in(finding["fix"]) == [
        ("kubectl olm install v0.31.0", False),
        ("kubectl olm uninstall", True),
    ]
    cluster.olm(command, "v0.31.0", "--yes")
    judge.assert_fresh(cluster, "v0.31.0")


def test_missing_parts_come_back_at_the_same_version(small):
    small.install("v0.25.0")
    for ref in (CATALOG_OPERATOR, SERVER_CSV, kinds.CLUSTER_ROLE_BINDING.ref("olm-operator-binding-olm")):
        small.api.delete(ref)
    small.olm("upgrade", "v0.25.0", "--yes")
    judge.assert_fresh(small, "v0.25.0")


def test_a_skipped_catalog_stays_away_until_reset(small):
    small.olm("install", "v0.28.0", "--yes", "--skip", f"CatalogSource/{DEFAULT_CATALOG.name}")
    assert small.report("upgrade", "v0.31.0", "--yes").finding("stays-away")
    assert small.get(DEFAULT_CATALOG) is None
    small.olm("upgrade", "v0.31.0", "--yes", "--reset")
    judge.assert_fresh(small, "v0.31.0")


def test_a_skip_must_name_something_that_olm_can_do_without(reading):
    assert "names no object" in reading.olm("plan", "v0.31.0", "--skip", "Typo/name", expect=1).err
    needed = reading.report("plan", "v0.31.0", "--skip", "deploy/olm-operator", expect=1)
    assert needed.codes("error") == ["skip-needed"]


def test_olm_in_another_namespace_is_upgraded_where_it_is(cluster, tmp_path):
    for tag in ("v0.25.0", "v0.46.0"):
        edited(cluster.source, tag, tmp_path, lambda objects: in_namespace(objects, "lifecycle"))
    cluster.install("v0.25.0", source=tmp_path)
    assert cluster.report("status").json["namespace"] == "lifecycle"
    assert "local-change" not in cluster.report("upgrade", "v0.46.0", "--yes").codes("info")
    assert cluster.get(kinds.NAMESPACE.ref("olm")) is None
    cluster.source = tmp_path
    judge.assert_fresh(cluster, "v0.46.0")


def test_a_failed_install_leaves_nothing(small):
    small.behaviour.crashing.add("v0.31.0")
    assert small.report("install", "v0.31.0", "--yes", expect=1).json["run"]["state"] == "rolled-back"
    assert judge.state(small, "v0.31.0") == {}
