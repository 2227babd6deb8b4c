"""`operator plan --out` and `operator upgrade --plan`."""

import json
import random
from pathlib import Path

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.subjects.operators.saved_plan import SavedOperatorPlan
from tests.support.bundles import bundle, catalog_text, series
from tests.support.interrupting import Writes
from tests.support.operator_commands import with_rbac
from tests.support.teams import simulated_teams

FORMATS = Path(__file__).parents[2] / "formats"
SAMPLE = FORMATS / "operator-plan-v1.yaml"
BUNDLES = [each.edited(with_rbac) for each in series("etcd", "1.0.0", "1.1.0", "1.2.0", "1.3.0")]

pytestmark = pytest.mark.slow


@pytest.fixture
def team(teams):
    return teams("etcd", *BUNDLES)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "plan.yaml"


def run(team, file, **settings):
    words = ("operator", "upgrade", f"--plan={file}", "--yes", "--soak=0s", *team.flags)
    return team.cluster.report(*words, **settings)


def why_stale(team, file):
    refused = run(team, file, expect=1, faults=(writes := Writes()))
    assert writes.names == []
    return refused.finding("plan-stale")["message"]


def offer(tmp_path, *bundles):
    (tmp_path / "etcd.json").write_text(catalog_text(bundles, inline=True))


def test_it_runs_its_versions_once_though_the_catalog_gains_a_head(team, file, tmp_path):
    offer(tmp_path, *BUNDLES[:3])
    team.run("plan", f"--out={file}")
    assert file.stat().st_mode & 0o777 == 0o600
    offer(tmp_path, *BUNDLES)
    assert run(team, file).json["kind"] == "OperatorPlan"
    assert team.versions() == {"1.2.0": "Succeeded"}
    assert "was etcd.v1.0.0 and is now etcd.v1.2.0" in why_stale(team, file)


def test_a_plan_of_all_from_a_snapshot_runs_on_its_cluster_and_holds_no_secret(teams, team, file, tmp_path):
    other = teams("vault", *series("vault", "1.0.0", "1.0.1", "2.0.0"))
    team.flags += other.flags
    config = {"env": [{"name": "PLAIN", "value": "hunter2"}]}
    team.api.patch(team.ref(SUBSCRIPTION), {"spec": {"config": config}})
    team.cluster.olm("snapshot", "--to", snapshot := str(tmp_path / "snapshot"), *team.flags)
    team.cluster.olm("operator", "plan", "--all", "--to=minor", f"--out={file}", "--snapshot", snapshot)
    assert "hunter2" not in file.read_text()
    assert [each["result"] for each in run(team, file).json["items"]] == ["upgraded"] * 2
    assert (team.versions(), other.versions()) == ({"1.3.0": "Succeeded"}, {"1.0.1": "Succeeded"})


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"channel": "beta"}, "was stable and is now beta"),
        (None, "is gone"),
    ],
)
def test_a_changed_subscription_makes_it_stale(team, file, spec, said):
    team.run("plan", f"--out={file}")
    team.api.patch(team.ref(SUBSCRIPTION), {"spec": spec}) if spec else team.api.delete(
        team.ref(SUBSCRIPTION)
    )
    assert said in why_stale(team, file)


def test_on_an_api_server_an_edit_of_the_config_makes_it_stale(small, file, tmp_path):
    with simulated_teams(small, tmp_path) as make_team:
        team = make_team("etcd", *BUNDLES[:2])

        def configure(value):
            team.api.patch(
                team.ref(SUBSCRIPTION), {"spec": {"config": {"env": [{"name": "A", "value": value}]}}}
            )

        configure("one")
        team.run("plan", f"--out={file}")
        configure("two")
        with small.writing_nothing():
            assert "has been edited" in run(team, file, expect=1).finding("plan-stale")["message"]
        small.olm("snapshot", "--to", snapshot := str(tmp_path / "snapshot"), *team.flags)
        small.olm("operator", "plan", "etcd", f"--out={file}", "--snapshot", snapshot)
        run(team, file)
        assert team.versions() == {"1.1.0": "Succeeded"}


def test_other_hops_make_it_stale(team, file, tmp_path):
    team.run("plan", "--to=1.2.0", f"--out={file}")
    between = bundle("etcd", "1.1.5", replaces="1.1.0")
    offer(tmp_path, *BUNDLES[:2], between, bundle("etcd", "1.2.0", replaces="1.1.5"))
    assert "are now etcd.v1.1.0, etcd.v1.1.5" in why_stale(team, file)
    offer(tmp_path, *BUNDLES[:2])
    assert "the catalog has no such version" in why_stale(team, file)


def test_its_allow_covers_only_the_losses_that_it_lists(team, file):
    settings, service = team.ref(kinds.CONFIG_MAP, "etcd-settings"), team.ref(kinds.SERVICE, "etcd-metrics")
    team.api.patch(settings, {"data": {"version": "mine"}})
    team.run("plan", "--to=1.1.0", "--allow=edit-overwritten", f"--out={file}")
    team.api.patch(service, {"spec": {"selector": {"name": "mine"}}})
    assert "etcd-metrics" in why_stale(team, file)
    team.run("plan", "--to=1.1.0", "--allow=edit-overwritten", f"--out={file}")
    run(team, file)
    assert team.versions() == {"1.1.0": "Succeeded"}


def test_a_hop_that_olm_plans_otherwise_is_not_approved(teams, file, tmp_path):
    team = teams("etcd", *series("etcd", "1.0.0", "1.1.0", "1.1.5", "1.2.0"))
    offer(tmp_path, *series("etcd", "1.0.0", "1.1.0", "1.2.0"))
    team.run("plan", f"--out={file}")
    assert "OLM would install etcd.v1.1.5" in run(team, file, expect=1).finding("plan-stale")["message"]
    assert team.versions() == {"1.1.0": "Succeeded"}


def test_the_wrong_file_or_flags_are_refused(team, file):
    assert "another cluster" in why_stale(team, SAMPLE)
    (finding,) = run(team, FORMATS / "plan-v1.json", expect=1).json["findings"]
    assert "kubectl olm upgrade --plan=" in finding["fix"]
    (finding,) = team.cluster.report("upgrade", f"--plan={SAMPLE}", "--yes", expect=1).json["findings"]
    assert "kubectl olm operator upgrade --plan=" in finding["fix"]
    for word in ("etcd", "--all", "--to=head", "--allow=one-way", "-n=elsewhere"):
        team.cluster.olm("operator", "upgrade", f"--plan={SAMPLE}", word, expect=2)


def test_the_stored_format_opens_as_users_save_it(file):
    saved = SavedOperatorPlan.read(SAMPLE)
    assert {ref.path: to.version for ref, to in saved.goals.items()} == {
        "etcd/etcd": "1.3.0",
        "vault/vault": "1.0.1",
    }
    file.write_bytes(b"\xef\xbb\xbf# reviewed\r\n---\r\n" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    assert SavedOperatorPlan.read(file).document == saved.document


def test_a_damaged_file_is_a_clear_error(file):
    text, choose = SAMPLE.read_text(), random.Random(1)
    for end in choose.sample(range(text.index("  server:")), 30):
        file.write_text(text[:end])
        with pytest.raises(OlmError, match=file.name):
            SavedOperatorPlan.read(file)
    file.write_text(json.dumps(SavedOperatorPlan.read(SAMPLE).document | {"items": [{"name": 1}]}))
    with pytest.raises(OlmError, match=r"damaged at \$.items\[0\]"):
        SavedOperatorPlan.read(file)
