"""The doctor's rules, on what OLM's real controllers made of the cases in tests/doctor/real/stuck."""

import re
from dataclasses import replace
from functools import cache

import pytest

from kubectl_olm.doctor.advice import delete_alone
from kubectl_olm.doctor.diagnosis import diagnose, diagnose_one
from kubectl_olm.doctor.tree import tree_of
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import own_deployments
from kubectl_olm.olm.kinds import CATALOG, CSV, SUBSCRIPTION
from kubectl_olm.olm.versions.release import known_facts
from tests.support.advice import commands_in
from tests.support.environment import ROOT
from tests.support.recordings import recorded_names, replay

NAMES = recorded_names()
_FAILED = ("Failed", "TRANSIENT_FAILURE", "none found", "nothing chosen")


@cache
def diagnosed(name):
    snapshot, expected, taken = replay(name)
    return snapshot, expected, taken, diagnose(snapshot, known_facts())


def links_of(link):
    return [link, *(each for child in link.children for each in links_of(child))]


@pytest.mark.parametrize("name", NAMES)
def test_each_cause_is_one_finding_and_shows_in_the_tree(name):
    snapshot, expected, _, findings = diagnosed(name)
    assert expected.is_met_by(findings), findings
    expected.assert_said_by(findings[0])
    for operator in (each for each in snapshot.operators() if each.ref in findings[0].affects):
        assert [each.code for each in diagnose_one(operator, known_facts())] == [expected.code]
        _, *links = links_of(tree_of(operator))
        assert {"error": "broken", "warning": "waiting"}[expected.severity] in {each.state for each in links}
        assert [
            each for each in links if each.state == "ok" and any(word in each.detail for word in _FAILED)
        ] == []


def test_each_kind_of_command_is_followed_by_some_case():
    offered, followed = set(), set()
    for _, expected, taken, (finding,) in map(diagnosed, NAMES):
        offered |= {(expected.code, drastic) for _, drastic in commands_in(finding.fix)}
        followed |= {(expected.code, drastic) for drastic in taken}
    assert offered == followed


def test_what_deletes_something_that_runs_says_so_and_comes_last():
    for snapshot, *_, findings in map(diagnosed, NAMES):
        commands = commands_in(findings[0].fix)
        assert commands == sorted(commands, key=lambda each: each[1])
        running = [csv for csv in snapshot.all(CSV) if own_deployments(snapshot, csv)]
        removals = [delete_alone(Ref.of(each)) for each in (*running, *snapshot.all(kinds.DEPLOYMENT))]
        assert [
            each for each, drastic in commands if not drastic and set(removals) & set(each.split(" && "))
        ] == []


def test_no_advice_deletes_what_an_object_owns_but_a_replica_sets_pods():
    fixes = (findings[0].fix for *_, findings in map(diagnosed, NAMES))
    commands = [each for fix in fixes for line, _ in commands_in(fix) for each in line.split(" && ")]
    deletions = [each for each in commands if each.startswith("kubectl delete")]
    cascading = {each.split()[2].partition("/")[0] for each in deletions if "--cascade=orphan" not in each}
    assert cascading == {"replicaset"}


@pytest.mark.parametrize(
    ("name", "replaced"),
    [
        ("newly-required-field", "1.0.0"),  # the approved plan has failed
        ("held-by-itself", "1.0.0"),  # the new CSV waits
        ("stored-version", "1.1.0"),
        ("api-not-served", None),  # a first install
        ("no-edge", None),
        ("orphan-adopted", None),  # at the channel's head
    ],
)
def test_advice_that_lets_an_upgrade_go_on_says_what_goes_with_the_old_csv(name, replaced):
    (finding,) = diagnose(replay(f"{name}-1-v0.31.0")[0], known_facts())
    warned = re.findall(r"may replace \S+ \S+\.v(\S+) without asking. Claims, Secrets", finding.message)
    assert warned == [replaced] * bool(replaced)


def together(*names):
    snapshots = [replay(f"{name}-1-v0.31.0")[0] for name in names]
    objects = {ref: obj for each in snapshots for ref, obj in each.objects.items()}
    packages = tuple(package for each in snapshots for package in each.packages)
    return replace(snapshots[0], objects=objects, packages=packages, now=max(each.now for each in snapshots))


def test_findings_with_drastic_advice_come_last():
    findings = diagnose(together("changed-selector", "no-such-channel"), known_facts())
    assert [each.code for each in findings] == ["wrong-channel", "selector-changed"]


def test_one_operator_is_not_told_of_others():
    snapshot = together("two-groups", "catalog-image-gone", "bad-interval")
    (operator,) = snapshot.operators("two-groups")
    assert [each.code for each in diagnose_one(operator, known_facts())] == ["too-many-operator-groups"]
    assert [each.code for each in diagnose(snapshot, known_facts(), "two-groups")] == [
        "too-many-operator-groups"
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dead-catalog-beside", CATALOG.ref("dead", "dead-catalog-beside")),
        ("orphan-deleted", CSV.ref("orphan-deleted.v1.0.0", "orphan-deleted")),
        ("subscribed-twice", SUBSCRIPTION.ref("again", "subscribed-twice")),
    ],
)
def test_a_condition_that_outlives_its_cause_is_no_error(name, cause):
    snapshot = together(name)
    del snapshot.objects[cause]
    assert any(operator.failed_condition("ResolutionFailed") for operator in snapshot.operators())
    assert errors(diagnose(replace(snapshot), known_facts())) == []


def test_every_rule_about_operators_has_a_recording():
    section = (ROOT / "docs/findings.md").read_text().partition("## Catalogs and operators")[2]
    documented = {code for row in section.splitlines() for code in re.findall("`(.*?)`", row.split(" | ")[0])}
    # Two answer a mistyped name. The others quote what OLM may come to say, and show while all goes well.
    assert documented - {diagnosed(name)[1].code for name in NAMES} == {
        *("no-subscription", "ambiguous-package", "subscription-condition", "not-installed-yet")
    }


def test_an_unlike_package_is_listed_but_not_advised():
    snapshot = together("no-such-package")
    unlike = tuple(replace(each, name="vault") for each in snapshot.packages)
    (finding,) = diagnose(replace(snapshot, packages=unlike), known_facts())
    assert ("These exist: vault" in finding.message, commands_in(finding.fix)) == (True, [])


def test_a_spare_plan_does_not_hide_the_one_that_failed():
    snapshot = together("storage-version-dropped")
    (operator,) = snapshot.operators()
    plan = operator.install_plan
    spare = plan | {"spec": plan["spec"] | {"approved": False}, "status": {"phase": "RequiresApproval"}}
    twin = plan | {"metadata": plan["metadata"] | {"name": "twin"}}
    objects = {**snapshot.objects, Ref.of(spare): spare, Ref.of(twin): twin}
    assert [each.code for each in diagnose(replace(snapshot, objects=objects), known_facts())] == [
        "crd-stored-version"
    ]


def test_one_crd_that_fails_two_namespaces_gets_a_fix_for_each():
    snapshot = together("stored-version")
    (operator,) = snapshot.operators()
    copies = [
        obj | {"metadata": obj["metadata"] | {"namespace": "other"}}
        for ref, obj in snapshot.objects.items()
        if ref.namespace == operator.ref.namespace
    ]
    objects = {**snapshot.objects, **{Ref.of(each): each for each in copies}}
    findings = diagnose(replace(snapshot, objects=objects), known_facts())
    failed = [each for each in findings if each.code == "crd-stored-version"]
    assert sorted(ref.namespace for each in failed for ref in each.affects) == [
        "other",
        operator.ref.namespace,
    ]
    assert len(failed) == 2
