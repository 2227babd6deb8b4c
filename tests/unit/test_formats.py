import gzip
import json

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.formats import decode_checkpoint, decode_run, encode_checkpoint, encode_run
from kubectl_olm.engine.planning.document import SCHEMA_FILE, read_plan
from kubectl_olm.subjects.core.subject import CORE
from tests.support.environment import ROOT

CHECKPOINT = (ROOT / "tests/formats/checkpoint-1.json.gz").read_bytes()
RUN = (ROOT / "tests/formats/run-1.json").read_text()


def test_format_1_opens_whole():
    again = encode_checkpoint(decode_checkpoint(CHECKPOINT, "run 1", CORE))
    assert json.loads(gzip.decompress(again)) == json.loads(gzip.decompress(CHECKPOINT))
    assert json.loads(encode_run(decode_run(RUN, "run 1"))) == json.loads(RUN)


def test_a_newer_or_damaged_one_is_a_clear_error():
    with pytest.raises(OlmError, match="has format 2"):
        decode_run(RUN.replace('"format": 1', '"format": 2'), "run 1")
    with pytest.raises(OlmError, match="damaged"):
        decode_checkpoint(CHECKPOINT[:-20], "run 1", CORE)


def test_the_published_schema_is_the_one_in_use_and_takes_the_examples():
    assert (ROOT / "plans/plan.schema.json").read_bytes() == SCHEMA_FILE.read_bytes()
    examples = [read_plan(path) for path in (ROOT / "plans").glob("v*.json")]
    assert len(examples) == 4
    assert "containers" not in json.dumps(examples)
