"""Each recorded case of the doctor, asked directly, through a snapshot file, and through dumps."""

import json
import os

import pytest

from tests.support.dumps import Replayed, kubectl_list
from tests.support.recordings import recorded_names, replay

pytestmark = pytest.mark.slow


@pytest.mark.thorough
@pytest.mark.parametrize("name", recorded_names())
def test_a_snapshot_says_what_its_cluster_says_and_a_dump_nothing_false(name, tmp_path):
    examination, expected, _ = replay(name)
    cluster, file, dump = Replayed(examination), tmp_path / "snapshot.gz", tmp_path / "dump.json"
    cluster.olm("snapshot", "--to", str(file))
    chains = [("doctor", each.ref.name, "-n", each.ref.namespace) for each in examination.operators()]
    for words in [("doctor",), *chains, ("status",), ("packages",), ("operator", "list"), ("readiness",)]:
        live, saved = (cluster.report(*words, *more, expect=None) for more in ((), ("--snapshot", str(file))))
        assert (saved.code, saved.json) == (live.code, live.json), words
    assert expected.code in cluster.report("doctor", "--snapshot", str(file), expect=None).codes(
        expected.severity
    )

    dump.write_text(json.dumps(kubectl_list(examination.objects.values())))
    os.utime(dump, (examination.now, examination.now))
    told = cluster.report("doctor", "--snapshot", str(dump), expect=None)
    assert "cannot-read" in told.codes("warning")
    # Where the cause is in a log, or is that something is absent, a dump can show only the symptom.
    symptoms = {"csv-not-succeeded", "resolution-failed", "crash-loop", "unpack-failed", "pods-refused"}
    assert set(told.codes("error")) <= {expected.code, *symptoms}
