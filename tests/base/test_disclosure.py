"""Which values may leave a cluster."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kubectl_olm.base.disclosure import chosen, hidden, settings_in, stand_in
from kubectl_olm.engine.planning import document
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import Address
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.recorded.recording import Recording
from kubectl_olm.manifests.crd_safety.harms import harms, verdicts_on
from kubectl_olm.manifests.crd_safety.versions import transitions
from kubectl_olm.manifests.field_change import path_text
from kubectl_olm.manifests.merge import changes
from kubectl_olm.manifests.normalize import content_hash
from kubectl_olm.olm.addon import OLM
from kubectl_olm.snapshots.masking import Masker
from kubectl_olm.subjects.olm_release.releases.source import Source
from tests.support.cluster import OLM_OPERATOR
from tests.support.operators import crd, make


def deployment(**container):
    pod = {"containers": [{"name": "main", "image": "olm:1", **container}]}
    return make(kinds.DEPLOYMENT, "d", "olm", spec={"template": {"spec": pod}})


@given(st.from_regex(r"[A-Za-z][A-Za-z0-9_]{0,12}", fullmatch=True), st.sampled_from(["Tr0ub4dor", "480713"]))
def test_a_value_is_withheld_under_any_name(name, value):
    own = deployment(
        env=[{"name": name, "value": value}],
        args=[f"--{name}", value, f"--{name}2={value}", f"-p{value}", value],
        command=["sh", "-c", value],
    )
    own["metadata"]["annotations"] = {name: value}
    edits = changes(OLM, deployment(args=["-v"]), own)
    assert value not in str(
        [chosen(own, hidden), *map(str, edits), *(path_text(each.path) for each in edits)]
    )


def test_limits_log_levels_and_references_stay():
    reference = {"name": "DB_PASS", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
    own = deployment(
        env=[{"name": "LOG_LEVEL", "value": "debug"}, {"name": "GOMEMLIMIT", "value": "900MiB"}, reference],
        args=["--namespace", "olm", "--debug", "-v=4"],
        resources={"limits": {"memory": "1Gi"}},
    )
    assert chosen(own, hidden) == own


@pytest.mark.shared_material
def test_no_value_of_a_release_is_withheld(source):
    """So a snapshot needs no release's files to give the same plans."""
    releases = Source(str(source))
    withheld = {tag: settings_in(releases.load(tag).objects.values()) for tag in releases.local_tags()}
    assert {tag: each for tag, each in withheld.items() if each} == {}


@pytest.mark.parametrize("group", ["example.com", "gateway.networking.k8s.io"])
def test_no_field_of_a_custom_resource_is_harmless_by_its_name(group):
    definition = crd("Pay", group, {"size": {"type": "string", "enum": ["big"]}})
    (recording := Recording(address=Address("memory", None, "default"), taken=0)).add([definition])
    spec = {"size": "big", "username": "Tr0ub4dor", "rules": ["Tr0ub4dor"], "pin": 480713, "replicas": 3}
    managed = {"managedFields": [{"fieldsV1": {"f:spec": {"f:rules": {'v:"Tr0ub4dor"': {}}}}}]}
    mine = make(defined_kind(definition), "mine", "team", spec=spec, metadata=managed)
    masked = Masker(recording, []).masked(mine)
    assert masked["spec"] == spec | {"username": "***0", "rules": ["***0"], "pin": "***1"}
    assert "Tr0ub4dor" not in str(masked)


RULES = [
    *({"type": "string", key: rule} for key, rule in (("pattern", "^a"), ("maxLength", 3), ("enum", ["b"]))),
    {"type": "integer", "minimum": 5000},
    {"type": "integer", "maximum": 5000, "exclusiveMaximum": True},
]


@given(st.sampled_from(["abcdef", "xy", 4999, 5000, 5001]), st.sampled_from(RULES), st.sampled_from(RULES))
def test_a_stand_in_breaks_the_rules_that_its_value_breaks(value, old, new):
    assume(old != new)
    (transition,) = transitions(*(crd("Pay", "example.com", {"a": each}) for each in (old, new)))
    real, withheld = (
        list(harms({"spec": {"a": each}}, transition))
        for each in (value, stand_in(0, verdicts_on(value, [old, new])))
    )
    assert withheld == real


def test_a_plan_whose_digests_cover_every_value_still_runs(memory, tmp_path, monkeypatch):
    plan_file, spec = tmp_path / "plan.json", memory.install("v0.25.0").get(OLM_OPERATOR)["spec"]
    spec["template"]["spec"]["containers"][0]["env"] = [{"name": "DB", "value": "Tr0ub4dor"}]
    memory.api.patch(OLM_OPERATOR, {"spec": spec})
    with monkeypatch.context() as patch:
        patch.setattr(document.plan_document, "__defaults__", (content_hash,))
        memory.olm("plan", "v0.31.0", f"--out={plan_file}")
    assert content_hash(OLM, memory.get(OLM_OPERATOR)) in plan_file.read_text()
    memory.olm("upgrade", f"--plan={plan_file}", "--yes")
    assert "Tr0ub4dor" in json.dumps(memory.get(OLM_OPERATOR))


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        ("operator list --read-catalog=operatorhubio-catalgo=x", 1, "olm/operatorhubio-catalog"),
        ("operator list --source=x", 2, "--source"),
        ("packages --source=x", 2, "--source"),
        ("images v0.31.0 --snapshot=x", 2, "--snapshot"),
        ("plan v0.31.0 --diff -o dot", 2, "--diff"),
        ("doctor --fix --show-values", 2, "--show-values"),
        ("render v0.31.0 --show-values", 2, "--from-cluster"),
    ],
)
def test_a_flag_that_has_no_effect_is_an_error(memory, words, code, complaint):
    assert complaint in memory.install("v0.31.0").olm(*words.split(), expect=code).err
