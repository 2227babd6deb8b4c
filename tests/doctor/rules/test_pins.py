"""No command takes a pin for an operator, and `doctor` names one that is left behind."""

import shlex

import pytest

from kubectl_olm.olm.kinds import OPERATOR_GROUP
from kubectl_olm.olm.pins import Pin
from kubectl_olm.olm.recordings import open_snapshot
from tests.support.advice import commands_in
from tests.support.bundles import series
from tests.support.operators import Operator, group
from tests.support.still_namespaces import StillNamespace

READING = (
    *("status", "doctor", "doctor etcd", "doctor vault", "operator list", "readiness", "readiness --olm-v1"),
    *("plan v0.31.0", "plan v0.30.0 --allow=downgrade"),
)


@pytest.fixture
def team(memory, tmp_path):
    return StillNamespace(memory, tmp_path, [*series("etcd", "1.0.0", "1.1.0"), *series("vault", "1.0.0")])


def answers(team, *flags):
    def answer(words):
        catalog = [team.flag] * (words[0] in ("operator", "readiness"))
        return team.cluster.report(*words, *catalog, *flags, expect=None).json

    return {each: answer(each.split()) for each in READING}


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["Succeeded", "Installing"])
def test_the_reading_commands_beside_pins_live_and_from_a_snapshot(team, tmp_path, phase):
    before, file = answers(team), tmp_path / "snapshot.gz"
    pins = [team.pin("etcd", phase=phase), team.pin("vault", is_lasting=False, phase=phase)]
    team.cluster.olm("snapshot", f"--to={file}", team.flag)
    for ref in pins:
        assert Pin.of(open_snapshot(file).get(ref)) == Pin.of(team.cluster.api.get(ref))
    for now in (answers(team), answers(team, f"--snapshot={file}")):
        assert now["status"]["operators"] == before["status"]["operators"]
        assert [(row["name"], row["pinned"]) for row in now["operator list"]["items"]] == [
            ("etcd", True),
            ("vault", False),
        ]
        assert "pinned at 1.0.0" in str(now["doctor etcd"]["chain"])
        assert "required by" not in str([now["doctor etcd"], now["doctor vault"]])
        for words in READING:
            codes = [[each["code"] for each in told[words]["findings"]] for told in (now, before)]
            assert codes[0] == codes[1] + ["stray-pin"] * (words in ("doctor", "doctor vault")), words
            assert words.startswith("doctor") or "pin.etcd" not in str(now[words]), words


def test_removing_olm_or_an_operator_counts_no_pin(team):
    team.pin("etcd")
    refused = team.cluster.report("uninstall", "--dry-run", expect=1).json["findings"][0]
    assert refused["message"].endswith("would stop: team/etcd.v1.0.0, team/vault.v1.0.0")
    team.pin("vault", is_lasting=False)
    assert team.cluster.report("operator", "uninstall", "etcd", "--dry-run").codes("error") == []


def test_a_pin_does_not_keep_an_operator_group_from_being_changed(memory, tmp_path):
    team = StillNamespace(memory, tmp_path, series("etcd", "1.0.0"))
    team.pin("etcd")
    team.put(group("team", targets=["team"]), Operator("etcd", "team").csv("Failed"))
    finding = memory.report("doctor", expect=1).finding("unsupported-install-mode")
    assert f"kubectl patch {OPERATOR_GROUP.name.lower()}" in finding["fix"]


def follow(team, finding):
    for words in commands_in(finding["fix"])[0][0].split(" && "):
        team.cluster.olm(*shlex.split(words)[2:], "--yes")


@pytest.mark.parametrize(("age", "severity"), [(5, "info"), (600, "info"), (1000, "warning")])
def test_temporary_pins_are_stray_once_no_prompt_is_likely_to_be_open(team, age, severity):
    pins = [team.pin(each, is_lasting=False, age=age) for each in ("etcd", "vault")]
    (finding,) = team.cluster.report("doctor").json["findings"]
    assert (finding["code"], finding["severity"]) == ("stray-pin", severity)
    follow(team, finding)
    assert (list(map(team.cluster.api.get, pins)), team.cluster.report("doctor").json["findings"]) == (
        [None] * 2,
        [],
    )


def test_the_pins_of_a_killed_run_are_stray_only_once_its_lock_has_lapsed(memory, tmp_path):
    bundles = [*series("etcd", "1.0.0", "1.1.0"), *series("vault", "1.0.0", "1.1.0")]
    team = StillNamespace(memory, tmp_path, bundles)
    words = ("operator", "upgrade", "etcd", "--to=1.1.0", "--yes", team.flag)
    expire_lock, memory.expire_lock = memory.expire_lock, lambda: None
    assert memory.kill(words, "kubectl-olm-temporary-pin.vault #1")
    assert memory.report("doctor").codes("warning") == ["unfinished-run"]
    expire_lock()
    finding = memory.report("doctor").finding("stray-pin")
    assert (finding["severity"], commands_in(finding["fix"])[0][0]) == ("warning", "kubectl olm resume")
    follow(team, finding)
    assert memory.report("doctor").json["findings"] == []


def test_a_lasting_pin_at_another_version_is_set_right(team):
    pin = team.pin("etcd", "0.9.0")
    follow(team, team.cluster.report("doctor").finding("stray-pin"))
    assert Pin.of(team.cluster.api.get(pin)).version == "1.0.0"
