"""Each runs under a cap on memory, which a file that was expanded or built in full would break."""

import json
import resource
import shutil

import pytest

from tests.support.environment import ROOT
from tests.support.offline import olm

pytestmark = pytest.mark.slow

_CAP = 400 * 2**20
_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
HOSTILE = {
    "huge": (lambda: b"#" * (17 * 2**20), "limit of 16 MiB"),
    "deep": (lambda: b"- " * 100_000, "limit of 100 levels"),
    "deep in brackets": (lambda: b"[" * 100_000, "nest"),
    "wide": (lambda: b"[" + b"0," * 4_000_000 + b"]", "limit of 500,000 values"),
    "aliases": (_ALIASES.encode, "aliases expand to"),
    "circular": (lambda: b"&a [*a]", "contains itself"),
    "not yaml": (lambda: b"a: b: c", "line 1: not valid YAML"),
    "not text": (lambda: b"\x1f\x8b\x08\x00", "not UTF-8 text"),
    "python": (lambda: b"!!python/object/apply:os.getcwd []", "not valid YAML"),
}


def refusal(*words):
    cap = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))}
    return olm(*words, expect=1, settings=cap).err


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_releases_and_plans_are_refused(samples, tmp_path, name):
    content, cause = HOSTILE[name]
    file = shutil.copytree(samples / "v0.31.0", tmp_path / "v0.31.0") / "olm.yaml"
    file.write_bytes(content())
    assert cause in refusal("images", "v0.31.0", "--source", tmp_path)
    assert cause in refusal("upgrade", "--plan", file, "--yes")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"apiVersion": "kubectl-olm/v2"}, "use a newer kubectl-olm"),
        ({"kind": "Pod"}, "is not a saved plan"),
        ({"steps": [{"id": 1}]}, "is damaged at $.steps[0]"),
        ({"to": "latest"}, "not an OLM version"),
    ],
)
def test_a_damaged_or_newer_plan_is_a_clear_error(tmp_path, damage, cause):
    plan = json.loads((ROOT / "tests/formats/plan-v1.json").read_text())
    (tmp_path / "plan.json").write_text(json.dumps(plan | damage))
    assert cause in refusal("upgrade", "--plan", tmp_path / "plan.json", "--yes")
