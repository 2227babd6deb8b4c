"""Planning without the installed release's files, held against planning with them."""

import copy
from functools import cache

import pytest

from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.target.goal import release_goal
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV
from tests.support.custom_releases import container_of, pod_of
from tests.support.snapshots import snapshot_of

pytestmark = pytest.mark.shared_material
TARGET = "v0.46.0"
EDITS = {
    "requests.memory": lambda each: container_of(each[OLM_OPERATOR])["resources"]["requests"].update(
        memory="1Gi"
    ),
    "replicas": lambda each: each[CATALOG_OPERATOR]["spec"].update(replicas=3),
    "nodeSelector": lambda each: pod_of(each[SERVER_CSV]).pop("nodeSelector"),
    "].image": lambda each: container_of(each[OLM_OPERATOR]).update(image="example.com/fork:7"),
    "spec.image": lambda each: each[DEFAULT_CATALOG]["spec"].update(image="example.com/catalog:frozen"),
    "interval": lambda each: each[DEFAULT_CATALOG]["spec"]["updateStrategy"]["registryPoll"].update(
        interval="9h"
    ),
}


@cache
def release(source, tag):
    return Source(str(source)).load(tag)


def goal(source, tag, edit=None, *, has_files=False, **options):
    objects = {
        ref: obj if "Definition" in ref.kind else copy.deepcopy(obj)
        for ref, obj in release(source, tag).objects.items()
    }
    if edit:
        edit(objects)
    snapshot, facts = snapshot_of(objects.values()), known_facts()
    bases = [release(source, tag)] * has_files
    installation = installation_of(snapshot, facts)
    return release_goal(snapshot, installation, release(source, TARGET), bases, facts, Options(**options))


def errors(made):
    return [each for each in made.findings if each.severity == "error"]


@pytest.mark.parametrize("tag", ["0.15.0", "v0.18.3", "v0.25.0", "v0.31.0", "v0.37.0"])
def test_an_untouched_release_gets_the_same_objects_and_no_question(source, tag):
    without, given = goal(source, tag), goal(source, tag, has_files=True)
    assert errors(without) == []
    assert [ref for ref, obj in given.contents.items() if without.contents.get(ref) != obj] == []


@pytest.mark.parametrize("field", EDITS)
def test_a_built_in_value_is_named_and_can_be_kept_or_given_up(source, field):
    (finding,) = errors(goal(source, "v0.25.0", EDITS[field]))
    assert (finding.code, field in finding.message) == ("edit-overwritten", True)
    kept = goal(source, "v0.25.0", EDITS[field], on_conflict="keep")
    given = goal(source, "v0.25.0", EDITS[field], on_conflict="keep", has_files=True)
    assert kept.contents[finding.ref] == given.contents[finding.ref]
    given_up = goal(source, "v0.25.0", EDITS[field], on_conflict="release")
    assert errors(kept) == errors(given_up) == []
    assert given_up.contents[finding.ref] == goal(source, "v0.25.0").contents[finding.ref]


@pytest.mark.parametrize("has_files", [True, False])
def test_a_field_built_into_a_crd_is_not_dropped_unasked(source, has_files):
    ref = kinds.CRD.ref(CATALOG.resource)

    def with_own_field(objects):
        crd = objects[ref] = copy.deepcopy(objects[ref])
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["team"] = {"type": "string"}

    (finding,) = errors(goal(source, "v0.25.0", with_own_field, has_files=has_files))
    assert (finding.code, finding.ref) == ("edit-overwritten", ref)
    assert (
        errors(goal(source, "v0.25.0", with_own_field, has_files=has_files, skip=(f"crd/{ref.name}",))) == []
    )
