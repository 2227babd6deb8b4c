import gzip
import json

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.formats import decode_checkpoint, decode_run, encode_checkpoint, encode_run
from kubectl_olm.engine.model import Checkpoint
from kubectl_olm.engine.planning.document import SCHEMA_FILE, read_plan
from kubectl_olm.kube.objects import name_of
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from kubectl_olm.subjects.operators.baseline import OperatorBaseline
from kubectl_olm.subjects.operators.subject import OperatorSubject
from tests.support.environment import ROOT

CHECKPOINT = (ROOT / "tests/formats/checkpoint-1.json.gz").read_bytes()
PAY = OperatorSubject(SUBSCRIPTION.ref("pay", "team"))
RUN = (ROOT / "tests/formats/run-1.json").read_text()


def contents(data):
    """The checkpoint's own keys and its baseline's, wherever its format puts them."""
    stored = json.loads(gzip.decompress(data))
    del stored["format"]
    return stored.pop("baseline", {}) | stored


def test_format_1_opens_whole():
    assert contents(encode_checkpoint(decode_checkpoint(CHECKPOINT, "run 1", OLM_RELEASE))) == contents(
        CHECKPOINT
    )
    assert json.loads(encode_run(decode_run(RUN, "run 1"))) == json.loads(RUN)


def test_a_newer_or_damaged_one_is_a_clear_error():
    with pytest.raises(OlmError, match="has format 2"):
        decode_run(RUN.replace('"format": 1', '"format": 2'), "run 1")
    with pytest.raises(OlmError, match="damaged"):
        decode_checkpoint(CHECKPOINT[:-20], "run 1", OLM_RELEASE)


def test_the_published_schema_is_the_one_in_use_and_takes_the_examples():
    assert (ROOT / "plans/plan.schema.json").read_bytes() == SCHEMA_FILE.read_bytes()
    examples = [read_plan(path) for path in (ROOT / "plans").glob("v*.json")]
    assert len(examples) == 4
    assert "containers" not in json.dumps(examples)


@pytest.mark.parametrize("number", [1, 2])
def test_an_operators_checkpoint_opens_whole(number):
    data = (ROOT / f"tests/formats/checkpoint-{number}-operator.json.gz").read_bytes()
    checkpoint = decode_checkpoint(data, "run 1", PAY)
    before = OperatorBaseline.of(checkpoint)
    assert (name_of(before.csv), before.new_csv, len(before.bundle_objects)) == (
        "pay.v1.0.0",
        "pay.v1.1.0",
        7,
    )
    assert [step.action.name for step in checkpoint.plan.steps] == ["approve", "wait", "track", "soak"]
    again = encode_checkpoint(Checkpoint(checkpoint.plan, before.document()))
    assert contents(again).items() >= contents(data).items()


@pytest.mark.parametrize(("file", "subject"), [("checkpoint-1", OLM_RELEASE), ("checkpoint-1-operator", PAY)])
def test_a_baseline_may_have_any_key(file, subject):
    data = (ROOT / f"tests/formats/{file}.json.gz").read_bytes()
    plan = decode_checkpoint(data, "run 1", subject).plan
    baseline = dict.fromkeys(("format", "baseline", *contents(data)), "the subject's")
    again = decode_checkpoint(encode_checkpoint(Checkpoint(plan, baseline)), "run 1", subject)
    assert (again.plan, again.baseline) == (plan, baseline)
