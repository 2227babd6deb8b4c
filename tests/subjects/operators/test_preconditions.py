import pytest

from kubectl_olm.cli.main import run
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings
from tests.support.bundles import bundle, catalog_text, series
from tests.support.operators import Operator, group, namespace


def test_an_api_is_missed_only_where_nobody_else_gives_it():
    def placed(csv, namespace):
        return csv | {"metadata": csv["metadata"] | {"namespace": namespace}}

    needs = {"required": bundle("pay").csv["spec"]["customresourcedefinitions"]["owned"]}
    user = placed(
        bundle("pay", "9.0.0").edited(lambda csv, _: csv["spec"].update(customresourcedefinitions=needs)).csv,
        "b",
    )
    provider = placed(bundle("pay").csv, "a")
    assert [each.ref.namespace for each in dependent_findings([user, provider], provider, None)] == ["b"]
    assert list(dependent_findings([user, provider], provider, bundle("pay", "2.0.0").csv)) == []
    assert list(dependent_findings([user, provider, placed(provider, "b")], provider, None)) == []


@pytest.mark.parametrize("verb", ["plan", "upgrade", "rollback", "install", "uninstall"])
def test_an_operators_name_in_a_command_about_olm_points_to_the_right_one(capsys, verb):
    assert run([verb, "pay"]) == 2
    assert f"kubectl olm operator {verb} pay" in capsys.readouterr().err


def test_a_subscription_with_no_version_yet_is_refused_in_words(memory, tmp_path):
    (file := tmp_path / "catalog.json").write_text(catalog_text(series("pay", "1.0.0"), inline=True))
    memory.install("v0.31.0").add(namespace("team"), group("team"), Operator("pay", "team").subscription())
    refused = memory.olm(
        "operator", "plan", "pay=1.0.0", f"--read-catalog={Operator.catalog}={file}", expect=1
    )
    assert "1.0.0 cannot be reached: no version runs" in refused.text and "None" not in refused.text


MALFORMED = {
    "spec.size.type in v1": bundle("pay", "1.1.0", replaces="1.0.0", fields={"size": {"type": "intger"}}),
    "spec.size in v1": bundle("pay", "1.1.0", replaces="1.0.0", fields={"size": "integer"}),
    "lacks a group": bundle("pay", "1.1.0", replaces="1.0.0").edited(lambda _, others: others[0].pop("spec")),
}


@pytest.mark.parametrize("words", MALFORMED)
def test_a_bundle_with_a_malformed_crd_is_not_approved(teams, words):
    team = teams("team", bundle("pay"), MALFORMED[words])
    for command in (["plan"], ["upgrade", "--to=1.1.0"]):
        assert words in team.run(*command, expect=1).finding("bad-crd")["message"]
    assert team.versions() == {"1.0.0": "Succeeded"}


def test_a_malformed_crd_of_a_later_hop_stops_the_first(teams):
    last = bundle("pay", "1.2.0", replaces="1.1.0", fields={"size": {"enum": 3}})
    team = teams("team", *series("pay", "1.0.0", "1.1.0"), last)
    assert team.run("upgrade", "--to=1.2.0", expect=1).codes("error") == ["bad-crd"]
    assert team.versions() == {"1.0.0": "Succeeded"}
