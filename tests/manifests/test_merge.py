import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_olm.base.text import showing_values
from kubectl_olm.engine.actions.apply import APPLY
from kubectl_olm.engine.planning.planner import write_step
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.manifests.merge import changes, local_edits, merge, pending_changes
from kubectl_olm.olm.addon import OLM
from kubectl_olm.subjects.olm_release.releases.parse import why_invalid
from kubectl_olm.subjects.olm_release.target.local_changes import LocalEditMerger
from tests.support.custom_releases import container_of
from tests.support.operators import make


def deployment(flags=(), env=(), labels=(), **container):
    main = {"name": "main", "image": "olm:1", **container}
    main.setdefault("args", [f"--{name}={value}" for name, value in dict(flags).items()])
    main["env"] = [{"name": name, "value": value} for name, value in dict(env).items()]
    return make(
        kinds.DEPLOYMENT, "d", "olm", dict(labels), spec={"template": {"spec": {"containers": [main]}}}
    )


def three_way(base, live, target, keep=False):
    return merge(OLM, target, local_edits(OLM, live, [base]), lambda edit: keep)


maps = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("123"))
sides = st.tuples(maps, maps, maps)


@given(sides, sides, sides, st.booleans())
def test_flags_variables_and_labels_merge_key_by_key(base, live, target, keep):
    expected, clashes = [], 0
    for old, ours, theirs in zip(base, live, target, strict=True):
        edited = {key for key in "abcd" if ours.get(key) != old.get(key)}
        clashing = {key for key in edited if theirs.get(key) not in (old.get(key), ours.get(key))}
        winners = edited if keep else edited - clashing
        values = {key: (ours if key in winners else theirs).get(key) for key in "abcd"}
        expected.append({key: value for key, value in values.items() if value})
        clashes += len(clashing)
    merged = three_way(deployment(*base), deployment(*live), deployment(*target), keep)
    assert changes(OLM, merged.content, deployment(*expected)) == []
    assert len(merged.conflicts) == clashes


@given(sides, sides)
def test_objects_compare_equal_only_if_they_are(one, other):
    assert (changes(OLM, deployment(*one), deployment(*other)) == []) == (one == other)


def test_a_flag_and_its_value_move_together_however_they_are_written():
    base, live = deployment(args=["-util-image", "a"]), deployment(args=["-util-image", "a", "--level", "9"])
    merged = three_way(base, live, deployment(args=["--util-image=b"]))
    assert container_of(merged.content)["args"] == ["--util-image=b", "--level", "9"]


def test_defaults_and_respelled_quantities_are_no_edits():
    base = deployment(resources={"limits": {"cpu": 0.5, "memory": "1024Mi"}}, ports=[{"containerPort": 80}])
    stored = {"resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}, "imagePullPolicy": "IfNotPresent"}
    assert (
        local_edits(OLM, deployment(ports=[{"containerPort": 80, "protocol": "TCP"}], **stored), [base]) == []
    )


def test_in_a_mixed_install_a_value_of_either_release_is_no_edit():
    one, other = deployment({"a": "1"}, image="olm:1"), deployment({"a": "2"}, image="olm:2")
    assert local_edits(OLM, deployment({"a": "1"}, image="olm:2"), [one, other]) == []


def test_an_added_port_whose_name_the_target_takes_is_a_conflict():
    ours, theirs = ({"name": "metrics", "containerPort": number} for number in (8081, 8443))
    merged = three_way(deployment(), deployment(ports=[ours]), deployment(ports=[theirs]), keep=True)
    assert [conflict.theirs for conflict in merged.conflicts] == [theirs]
    assert container_of(merged.content)["ports"] == [theirs]


@pytest.mark.parametrize("name", ["Policy", "Role"])
@pytest.mark.parametrize(
    ("field", "items"),
    [("rules", ["deny", "log"]), ("rules", [{"a": 1}, {"b": 2}]), ("args", [1, 2]), ("versions", ["1", "2"])],
)
def test_a_list_of_another_kind_is_one_value_whatever_its_name(name, field, items):
    kind = kinds.Kind("example.com/v1", name, "things")
    base, live = (make(kind, "p", "olm", spec={field: each}) for each in (items, items[::-1]))
    assert three_way(base, live, base).content == live
    assert [each.path for each in pending_changes(OLM, live, base, None)] == [("spec", field)]
    assert why_invalid(base) is None


def test_a_roles_rules_merge_one_by_one():
    def role(*verbs):
        return make(kinds.ROLE, "r", "olm", rules=[{"verbs": [verb]} for verb in verbs])

    assert three_way(role("get"), role("get", "list"), role("watch")).content == role("watch", "list")


@pytest.mark.parametrize("options", [Options(), Options(on_conflict="keep"), Options(reset=True)])
@pytest.mark.parametrize(("kind", "is_shown"), [(kinds.SECRET, False), (kinds.CONFIG_MAP, True)])
@showing_values()
def test_a_secrets_values_show_in_no_change_or_conflict(kind, is_shown, options):
    base, live, target = (make(kind, "s", "olm", data={"tls.crt": f"hunter{n}"}) for n in range(3))
    _, findings = LocalEditMerger("v1", "v2", set(), options).carry_over(live, [base], target, None)
    steps = [
        write_step(APPLY, each, pending_changes(OLM, live, each, None))
        for each in (target, make(kind, "s", "olm"))
    ]
    assert findings
    for shown in (*findings, *steps):
        assert ("hunter" in str(shown.document())) == is_shown
