import pytest

from kubectl_olm.olm.kinds import SUBSCRIPTION
from tests.support import judge
from tests.support.bundles import series
from tests.support.teams import simulated_teams


@pytest.fixture
def team(either, tmp_path):
    with simulated_teams(either, tmp_path) as teams:
        yield teams("team", *series("etcd", "1.0.0", "1.1.0"))


def test_its_files_are_clean_and_leave_nothing_to_sync(team, tmp_path):
    marks = {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps", "tier": "gold"}}
    config = {"resources": {"limits": {"memory": "1Gi"}}, "env": [{"name": "LOG_LEVEL", "value": "debug"}]}
    team.api.patch(team.ref(SUBSCRIPTION), {"metadata": marks, "spec": {"config": config}})
    group, subscription = judge.documents(team.cluster.olm("operator", "export").out)
    assert (group["metadata"], group["spec"]) == (
        {"name": "group", "namespace": "team"},
        {"targetNamespaces": ["team"]},
    )
    assert subscription.keys() == {"apiVersion", "kind", "metadata", "spec"}
    assert subscription["metadata"] == {"name": "etcd", "namespace": "team", "labels": {"tier": "gold"}}
    assert (subscription["spec"]["startingCSV"], subscription["spec"]["config"]) == ("etcd.v1.0.0", config)

    for _ in range(2):
        team.cluster.olm("operator", "export", f"--to={tmp_path / 'git'}")
    assert team.cluster.report("operator", "diff", f"-f={tmp_path / 'git'}").json["findings"] == []
    (file := tmp_path / "git/team/subscription-etcd.yaml").write_text(edited := f"# Mine\n{file.read_text()}")
    team.cluster.olm("operator", "export", f"--to={tmp_path / 'git'}", expect=1)
    assert file.read_text() == edited


def test_a_withheld_value_cannot_be_synced_by_mistake(team, tmp_path):
    team.api.patch(
        team.ref(SUBSCRIPTION), {"spec": {"config": {"env": [{"name": "DB", "value": "hunter22"}]}}}
    )
    held_back = team.cluster.olm("operator", "export", expect=1)
    assert ("hunter22" in held_back.text, "value-withheld" in held_back.err) == (False, True)
    (file := tmp_path / "all.yaml").write_text(held_back.out)
    assert team.cluster.report("operator", "sync", f"-f={file}", "--yes", expect=1).codes("error") == [
        "bad-file"
    ]
    assert "hunter22" in team.cluster.olm("operator", "export", "--show-values").out


@pytest.mark.real_releases
def test_olms_schema_refuses_a_withheld_value(cluster, tmp_path):
    with simulated_teams(cluster, tmp_path) as teams:
        team = teams("team", *series("etcd", "1.0.0", "1.1.0"))
        config = {"env": [{"name": "DB", "value": "hunter22"}]}
        team.api.patch(team.ref(SUBSCRIPTION), {"spec": {"config": config}})
        exported = cluster.olm("operator", "export", expect=1).out
        for flags in ([], ["--validate=false"], ["--server-side", "--force-conflicts"]):
            assert cluster.plane.kubectl("apply", *flags, "-f", "-", stdin=exported).returncode
        assert team.api.get(team.ref(SUBSCRIPTION))["spec"]["config"] == config
