"""Keeps the example plans in plans/ current. UPDATE_EXAMPLES=1 writes them anew."""

import json
import os

from tests.support.environment import ROOT

_NO_CLUSTER = {"id": "00000000-0000-0000-0000-000000000000", "server": "https://127.0.0.1:6443"}


def _without(unwanted, items):
    return [{key: value for key, value in each.items() if key != unwanted} for each in items]


def assert_example_is_current(name, plan):
    path = ROOT / "plans" / f"{name}.json"
    # An example shows the steps, and none of the release's own text.
    example = plan | {
        "cluster": plan["cluster"] | _NO_CLUSTER,
        "steps": _without("changes", plan["steps"]),
        "findings": _without("evidence", plan["findings"]),
    }
    if os.environ.get("UPDATE_EXAMPLES"):
        path.write_text(json.dumps(example, indent=1) + "\n")
    assert json.loads(path.read_text()) == example, "run the tests with UPDATE_EXAMPLES=1"
