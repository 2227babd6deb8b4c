import gzip
import json

import pytest

from kubectl_olm.execution import stored_format
from kubectl_olm.model.errors import OlmError
from kubectl_olm.planning.saved import SCHEMA_FILE, read_plan
from tests.support.environment import ROOT

CHECKPOINT = (ROOT / "tests/formats/checkpoint-1.json.gz").read_bytes()
RUN = (ROOT / "tests/formats/run-1.json").read_text()


def test_format_1_opens_whole():
    again = stored_format.encode_checkpoint(stored_format.decode_checkpoint(CHECKPOINT, "run 1"))
    assert json.loads(gzip.decompress(again)) == json.loads(gzip.decompress(CHECKPOINT))
    assert json.loads(stored_format.encode_run(stored_format.decode_run(RUN, "run 1"))) == json.loads(RUN)


def test_a_newer_or_damaged_one_is_a_clear_error():
    with pytest.raises(OlmError, match="has format 2"):
        stored_format.decode_run(RUN.replace('"format": 1', '"format": 2'), "run 1")
    with pytest.raises(OlmError, match="damaged"):
        stored_format.decode_checkpoint(CHECKPOINT[:-20], "run 1")


def test_the_published_schema_is_the_one_in_use_and_takes_the_examples():
    assert (ROOT / "plans/plan.schema.json").read_bytes() == SCHEMA_FILE.read_bytes()
    examples = [read_plan(path) for path in (ROOT / "plans").glob("v*.json")]
    assert len(examples) == 4
    assert "containers" not in json.dumps(examples)
