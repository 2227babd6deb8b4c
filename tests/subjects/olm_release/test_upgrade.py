import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.locate import CONTROLLER_LABELS
from tests.support import judge
from tests.support.advice import follow
from tests.support.cluster import CATALOG_OPERATOR, OLM_OPERATOR, SERVER_CSV, writes
from tests.support.custom_releases import container_of, copy_releases, edited
from tests.support.examples import assert_example_is_current
from tests.support.operators import Operator, catalog, make


@pytest.mark.parametrize(
    ("old", "method", "new"),
    [
        ("v0.20.0", "apply", "v0.31.0"),
        ("v0.25.0", "create", "v0.31.0"),
        ("v0.25.0", "server-side", "v0.31.0"),
        ("v0.18.3", "create", "v0.46.0"),
    ],
)
def test_an_upgrade_ends_equal_to_a_fresh_install(request, cluster, old, method, new):
    cluster.install(old, method)
    theirs = [*Operator("etcd").installed()[:3], catalog("own")]
    cluster.add(*theirs)

    def their_objects():
        return [(obj["spec"], obj["metadata"]["uid"]) for obj in map(cluster.get, map(Ref.of, theirs))]

    uids, before = judge.uids(cluster, old), their_objects()
    with cluster.writing_nothing():
        plan = cluster.report("plan", new, "--exit-code", expect=3)
        assert "0 refused" in cluster.olm("upgrade", new, "--dry-run").out
    if request.config.releases.are_shared:
        assert_example_is_current(f"{old}-by-{method}-to-{new}", plan.json)

    assert f"OLM {new} is running and healthy" in cluster.olm("upgrade", new, "--yes").out

    judge.assert_fresh(cluster, new, after=old)
    assert uids.items() <= judge.uids(cluster, new).items()
    assert their_objects() == before
    assert cluster.report("plan", new, "--exit-code").json["steps"] == []
    with cluster.writing_nothing():
        assert "Nothing to do" in cluster.olm("upgrade", new, "--yes").out


def test_the_judge_fails_an_install_that_kubectl_forced_across_the_strategy_change(small):
    small.install("v0.25.0")
    force = ("apply", "--server-side", "--force-conflicts", "-f")
    small.kubectl(*force, small.source / "v0.31.0/crds.yaml")
    assert "rollingUpdate" in small.plane.kubectl(*force, small.source / "v0.31.0/olm.yaml").stderr
    small.settle()
    with pytest.raises(AssertionError):
        judge.assert_fresh(small, "v0.31.0")

    mixed = small.report("status", expect=1).finding("mixed-versions")["message"]
    assert "olm-operator is v0.25.0" in mixed
    assert "packageserver is v0.31.0" in mixed
    follow(small, small.report("doctor", expect=1).finding("mixed-versions"))
    judge.assert_fresh(small, "v0.31.0")


def test_writes_follow_the_graph_and_the_checkpoint_comes_first(small):
    small.install("v0.25.0")
    with small.audited() as events:
        small.olm("upgrade", "v0.31.0", "--yes")
    done = [
        (each["verb"], each["objectRef"]["resource"], each["objectRef"].get("name"))
        for each in writes(events)
    ]
    applied = [
        what for what, each in zip(done, writes(events), strict=True) if "force=true" in each["requestURI"]
    ]
    before_checkpoint = done[: done.index(("create", "configmaps", "run-1"))]
    assert {resource for _, resource, _ in before_checkpoint} == {"leases", "namespaces", "secrets"}
    order = [name for _, _, name in applied]
    assert order.index(CSV.resource) < order.index("olm-operator") < order.index("packageserver")
    assert ("patch", "deployments", "packageserver") not in done
    assert {resource for verb, resource, _ in done if verb == "delete"} == {"pods"}


def test_a_stale_succeeded_does_not_end_the_run(small):
    small.install("v0.28.0").behaviour.stale_seconds = 3
    small.olm("upgrade", "v0.31.0", "--yes")
    judge.assert_running(small)


def test_taking_over_restarts_no_controller(small):
    """packageserver's pods do restart: olm-operator has copied the CSV's annotation to them."""
    small.install("v0.20.0", "apply")

    def pods():
        return {pod["metadata"]["uid"] for pod in small.api.items(kinds.POD, "olm", CONTROLLER_LABELS)}

    before = pods()
    steps = small.report("upgrade", "v0.20.0", "--yes").json["steps"]
    assert {step["action"] for step in steps} == {"strip-annotation", "convert-to-ssa"}
    judge.assert_fresh(small, "v0.20.0")
    assert pods() == before != set()


def test_what_the_target_drops_goes_and_a_rollback_brings_it_back(small, tmp_path):
    extra = make(kinds.CONFIG_MAP, "retired", "olm", data={"key": "value"})

    def older_release(objects):
        objects[Ref.of(extra)] = extra
        container_of(objects[OLM_OPERATOR])["env"] = [{"name": "RETIRED", "value": "1"}]
        container_of(objects[CATALOG_OPERATOR])["args"].append("--retired")
        objects[SERVER_CSV]["metadata"]["labels"]["retired"] = "yes"

    small.source = copy_releases(
        edited(small.source, "v0.28.0", tmp_path, older_release), small.source, "v0.31.0"
    )
    before = judge.state(small.install("v0.28.0", "server-side"), "v0.28.0")
    small.olm("upgrade", "v0.31.0", "--yes")
    judge.assert_fresh(small, "v0.31.0", after="v0.28.0")
    assert small.get(Ref.of(extra)) is None
    small.olm("rollback", "--yes")
    judge.assert_restored(small, before, "v0.28.0")


def test_a_release_newer_than_the_facts_works(small, tmp_path):
    future = edited(small.source, "v0.46.0", tmp_path, lambda objects: None, as_tag="v0.77.0")
    small.source = copy_releases(future, small.source, "v0.31.0")
    small.install("v0.31.0").olm("upgrade", "v0.77.0", "--yes")
    judge.assert_fresh(small, "v0.77.0")
    assert small.report("status").json["version"] == "v0.77.0"


def test_every_command_works_while_the_packages_api_is_down(small):
    small.install("v0.28.0").break_packages_api(403)
    assert "packages-api-refused" in small.report("status", expect=1).codes("error")
    assert set(small.report("plan", "v0.31.0").codes("warning")) == {"already-unhealthy"}
    small.olm("upgrade", "v0.31.0", "--dry-run")
    small.olm("history")
    assert "front-proxy" in small.olm("packages", expect=1).err
    small.olm("uninstall", "--dry-run")


def test_without_a_terminal_or_yes_nothing_changes(reading):
    with reading.writing_nothing():
        assert "--yes" in reading.olm("upgrade", "v0.31.0", expect=1).err
        assert "--yes needs a VERSION" in reading.olm("upgrade", "--yes", expect=2).err


def test_without_a_version_it_takes_the_last_planned_else_the_newest_good_one(reading):
    home = reading.new_home()
    assert "v0.46.0, the newest" in reading.olm("upgrade", expect=1, HOME=home).err
    reading.olm("plan", "V0.31", HOME=home)
    assert "v0.31.0, the version last planned" in reading.olm("upgrade", "--dry-run", HOME=home).err


def test_a_missing_release_is_an_error_before_any_write(reading):
    with reading.writing_nothing():
        assert "v0.19.1" in reading.olm("upgrade", "v0.19.0", "--yes", expect=1).err
        assert reading.report("upgrade", "v0.88.0", "--yes", expect=1).codes("error") == ["release-not-found"]
