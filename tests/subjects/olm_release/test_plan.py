import json

import pytest
import yaml

from kubectl_olm.kube.reader import Reader
from tests.support.access import READ, grant, rule


def test_the_text_fits_a_screen_and_ends_with_the_next_command(reading):
    lines = reading.olm("plan", "0.31.0", "--context", "sandbox").out.splitlines()
    assert len(lines) <= 24
    assert "v0.25.0 -> v0.31.0" in lines[1]
    assert lines[-1].endswith("kubectl olm upgrade v0.31.0 --context=sandbox")


def test_the_diff_shows_fields_and_sums_up_schemas(reading):
    text = reading.olm("plan", "v0.31.0", "--diff").out
    assert 'spec.strategy: {"type": "RollingUpdate"} -> {"type": "Recreate"}' in text
    assert "spec.versions[v1alpha1]" in text
    assert len(text.splitlines()) < 100


def test_the_same_inputs_give_the_same_plan_in_running_order(reading):
    first = reading.report("plan", "v0.31.0", PYTHONHASHSEED=1)
    assert first.out == reading.report("plan", "v0.31.0", PYTHONHASHSEED=2).out
    plan = first.json
    assert plan == yaml.safe_load(reading.olm("plan", "v0.31.0", "-o", "yaml").out)
    header = {"apiVersion": "kubectl-olm/v1", "kind": "Plan", "from": "v0.25.0", "to": "v0.31.0"}
    assert header.items() <= plan.items()
    seen = set()
    for step in plan["steps"]:
        assert step["reason"]
        assert set(step["needs"]) <= seen
        seen.add(step["id"])


@pytest.mark.parametrize(
    ("form", "start", "arrow"), [("dot", "digraph", "->"), ("mermaid", "flowchart", "-->")]
)
def test_the_graph_leads_from_olm_operator_to_the_csv(reading, form, start, arrow):
    lines = reading.olm("plan", "v0.31.0", "-o", form).out.splitlines()

    def node(kind, name):
        return next(line for line in lines if kind in line and name in line).partition("[")[0].strip()

    assert lines[0].startswith(start)
    edge = f"{node('Deployment', 'olm/olm-operator')} {arrow} {node('ClusterServiceVersion', 'olm/pack')}"
    assert edge in [line.strip(" ;") for line in lines]


def test_an_object_that_cannot_be_read_is_not_planned_as_missing(small):
    kubeconfig = grant(small.install("v0.25.0"), rule(READ, groups=["apps", "operators.coreos.com"]))
    assert "permission-denied" in small.report("plan", "v0.31.0", expect=1, KUBECONFIG=kubeconfig).codes(
        "error"
    )


def test_the_server_version_is_the_one_that_kubectl_reads(reading):
    reader = Reader(reading.api)
    reader.server_version()
    server = json.loads(reading.kubectl("version", "-o", "json"))["serverVersion"]
    assert reader.snapshot().kubernetes == (int(server["major"]), int(server["minor"]))
