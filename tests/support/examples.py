"""Keeps the example plans in plans/ current. UPDATE_EXAMPLES=1 writes them anew."""

import json
import os

from tests.support.environment import ROOT

_NO_CLUSTER = {"id": "00000000-0000-0000-0000-000000000000", "server": "https://127.0.0.1:6443"}


def assert_example_is_current(name, plan):
    path = ROOT / "plans" / f"{name}.json"
    # An example shows the steps, and none of the release's own text.
    steps = [{key: value for key, value in step.items() if key != "changes"} for step in plan["steps"]]
    example = plan | {"cluster": plan["cluster"] | _NO_CLUSTER, "steps": steps}
    if os.environ.get("UPDATE_EXAMPLES"):
        path.write_text(json.dumps(example, indent=1) + "\n")
    assert json.loads(path.read_text()) == example, "run the tests with UPDATE_EXAMPLES=1"
