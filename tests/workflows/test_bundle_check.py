import json

import pytest

from tests.support.bundles import bundle
from tests.support.offline import olm

pytestmark = pytest.mark.slow

SIZE, COLOUR = {"size": {"type": "integer"}}, {"colour": {"type": "string"}}


def with_example(**spec):
    example = {"apiVersion": "example.com/v1", "kind": "Etcd", "metadata": {"name": "sample"}, "spec": spec}
    return lambda csv, _: csv["metadata"].update(annotations={"alm-examples": json.dumps([example])})


def check(*words, expect=0):
    return olm("operator", "check", *words, "-o=json", expect=expect)


def test_a_dropped_field_fails_if_an_example_has_it_and_else_warns(tmp_path):
    old = bundle("etcd", fields=SIZE | COLOUR)
    new = bundle("etcd", "1.1.0", fields=SIZE, modes=("AllNamespaces",)).write(tmp_path / "new")
    hurt = old.edited(with_example(colour="red")).write(tmp_path / "hurt")
    failed = check(hurt, new, expect=1)
    assert failed.json.items() >= {"from": "1.0.0", "to": "1.1.0", "reversible": True, "objects": 1}.items()
    assert "Etcd sample loses spec.colour" in failed.finding("data-loss")["message"]
    first, tried, *_, verdict = olm("operator", "check", hurt, new, expect=1).out.splitlines()
    assert first == "Operator: etcd 1.0.0 -> 1.1.0, can be undone"
    assert tried == "Tried:    1 custom resource, from the alm-examples of 1.0.0"
    assert verdict == "Failed:   1 error; an upgrade would be refused."
    assert "data-loss" in check(hurt, new, "--allow=data-loss").codes("warning")
    spared = check(old.edited(with_example(size=3)).write(tmp_path / "spared"), new)
    assert spared.codes("warning") == ["crd-narrowed", "unsupported-install-mode"]


def test_what_olm_could_not_install_fails(tmp_path):
    def break_it(csv, others):
        csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["selector"] = {"matchLabels": {"a": "b"}}
        others[:] = [
            {"apiVersion": "monitoring.coreos.com/v1", "kind": "PodMonitor", "metadata": {"name": "it"}}
        ]

    new = bundle("etcd", "1.1.0").edited(break_it).write(tmp_path / "new")
    failed = check(bundle("etcd").write(tmp_path / "old"), new, expect=1)
    assert sorted(failed.codes("error")) == ["requirements-not-met", "selector-changed", "unsupported-kind"]


def test_bad_input_is_named_and_a_misspelt_folder_is_no_image(tmp_path):
    good = bundle("etcd").write(tmp_path / "good")
    cut = bundle("etcd").edited(lambda _, others: others[0].pop("spec")).write(tmp_path / "cut")
    other = bundle("vault").write(tmp_path / "other")
    misspelt = bundle("etcd", fields={"size": {"type": "intger"}}).write(tmp_path / "misspelt")
    cases = {"team/bundle": "is not a folder", tmp_path: "no bundle", cut: "its CRD", other: "two packages"}
    cases[misspelt] = "no API server accepts: spec.size.type in v1"
    for place, words in cases.items():
        failed = check(good, place, expect=1).json
        assert failed["reversible"] is None
        assert words in failed["findings"][0]["message"]


@pytest.mark.parametrize("scope", [{}, {"scope": ""}])
def test_a_crd_of_the_old_api_needs_no_scope(tmp_path, scope):
    def age(_, others):
        del others[0]["spec"]["scope"]
        others[0].update(apiVersion="apiextensions.k8s.io/v1beta1", spec=others[0]["spec"] | scope)

    old, new = (bundle("etcd", each).edited(age).write(tmp_path / each) for each in ("1.0.0", "1.1.0"))
    assert "crd-change-unchecked" in check(old, new, expect=None).codes("warning")


@pytest.mark.shared_material
def test_a_published_image_against_a_published_folder(registry, source):
    folder = source.parent / "operators/bundles/hawtio-operator"
    old = registry.push_bundle("published/hawtio:0.5.0", folder / "0.5.0")
    failed = check(old, folder / "1.0.0", expect=1)
    assert (failed.json["reversible"], failed.codes("error")) == (False, ["one-way", "data-loss"])
    assert failed.finding("data-loss")["message"].endswith("hawtio-online loses spec.version")
    assert check(folder / "0.4.0", f"docker://{old}").json["reversible"] is True
