import io
import json

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.subjects.operators.gitops.files import read_desired

PLAIN = """\
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: etcd
  namespace: team
spec:
  name: etcd
  channel: stable
  source: main
  sourceNamespace: olm
  startingCSV: etcd.v1.0.0
"""
OTHERS = """\
apiVersion: apps.open-cluster-management.io/v1
kind: Subscription
metadata: {name: not-olms}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data: {text: "{{ .Values.text }}"}
"""


def read(text, namespace=None):
    return read_desired(["-"], io.BytesIO(text if isinstance(text, bytes) else text.encode()), namespace)


def in_folder(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return read_desired([str(folder)], io.BytesIO(), None)


def manifests(state):
    return [each.manifest for each in state.operators]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        f"---\n# Source: chart/{{{{ name }}}}.yaml\n---\n{OTHERS}---\n{PLAIN}---\n",
        PLAIN + "status:\n  state: AtLatestKnown\n",
        PLAIN.replace("  name: etcd\n  namespace", "  resourceVersion: '7'\n  name: etcd\n  namespace"),
        "apiVersion: v1\nkind: List\nitems:\n- " + PLAIN.replace("\n", "\n  "),
        json.dumps({"kind": "List", "items": manifests(read(PLAIN))}, indent="\t"),
    ],
)
def test_as_people_save_it(text):
    assert manifests(read(text)) == manifests(read(PLAIN))


def test_only_one_with_no_namespace_takes_the_flags():
    assert read(PLAIN.replace("  namespace: team\n", ""), "given").operators[0].ref.namespace == "given"
    assert read(PLAIN, "given").operators[0].ref.namespace == "team"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("  source: main\n", "", "line 1: this is a patch, not a whole Subscription: it lacks spec.source"),
        ("stable", "{{ .Values.channel }}", "line 8: this is a template"),
        ("stable", "'{{hub .channel hub}}'", "line 8: this is a template"),
        ("stable", "${CHANNEL}", "line 8: this is a template"),
        ("spec:\n", "{{- if .Values.on }}\nspec:\n", "line 6: this is a template"),
        ("stable", "4.20", "line 8: spec.channel is not text"),
        ("startingCSV", "startingCsv", "line 11: a Subscription has no field spec.startingCsv"),
        ("  namespace: team\n", "", "line 4: Subscription etcd names no namespace"),
        ("team", "../team", "line 5: '../team' is no namespace's name"),
        ("v1.0.0\n", "v1.0.0\n  config: {env: [{name: A, value: 1}]}\n", "line 12: a variable's value"),
        ("v1.0.0\n", "v1.0.0\n  config: {env: A}\n", "line 12: spec.config.env is unknown to OLM, or"),
        ("v1.0.0\n", "v1.0.0\n  config: {env: [{name: A, value: {fill-in: '***'}}]}\n", "was withheld"),
        (
            "v1.0.0\n",
            f"v1.0.0\n---\n{PLAIN}",
            "line 13: Subscription team/etcd is also in standard input, line 1",
        ),
        ("v1.0.0\n", f"v1.0.0\n---\n{PLAIN.replace('etcd', 'b', 1)}", "line 13: package etcd is also in"),
        (PLAIN, "- {op: replace, path: /spec/channel, value: fast}", "line 1: this is a JSON patch"),
        (PLAIN, "", "there is no Subscription in standard input"),
        (PLAIN, OTHERS, "there is no Subscription"),
    ],
)
def test_a_flaw_is_named_with_its_line(old, new, said):
    with pytest.raises(OlmError) as problem:
        read(PLAIN.replace(old, new))
    assert said in problem.value.message


def test_a_folder_may_hold_anything_else(tmp_path):
    namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: team}\n"
    files = {"a/etcd.yml": PLAIN, "a/ns.yaml": namespace, "b/ns.yaml": namespace, "others.yaml": OTHERS}
    files |= {"chart.yaml": "{{ range . }}", "README.md": PLAIN, ".git/etcd.yaml": PLAIN}
    state = in_folder(tmp_path, files)
    assert (manifests(state), [ref.name for ref in state.others]) == (manifests(read(PLAIN)), ["team"])


def test_a_kustomization_that_only_lists_is_followed(tmp_path):
    files = {"kustomization.yaml": "namespace: outer\nresources: [base]", "base/etcd.yaml": PLAIN}
    files["base/kustomization.yaml"] = "namespace: inner\nresources: [etcd.yaml]"
    assert in_folder(tmp_path, files).operators[0].ref.namespace == "outer"


@pytest.mark.parametrize(
    ("index", "said"),
    [
        (
            "resources: [etcd.yaml]\npatches: [{path: fast.yaml}]",
            "line 2: this kustomization adds or changes",
        ),
        ("resources:\n- etcd.yaml\n- ../elsewhere", "line 3: this kustomization adds or changes"),
        ("resources: []", "does not list this file"),
    ],
)
def test_any_other_must_be_built(tmp_path, index, said):
    with pytest.raises(OlmError) as problem:
        in_folder(tmp_path, {"kustomization.yaml": index, "etcd.yaml": PLAIN})
    assert (said in problem.value.message, "kustomize build" in problem.value.fix) == (True, True)
