import base64
import os

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from tests.support import judge
from tests.support.cluster import DEFAULT_CATALOG, OLM_OPERATOR
from tests.support.custom_releases import container_of, copy_releases, edited
from tests.support.environment import ROOT
from tests.support.operators import Operator, crd, make


def test_it_restores_everything_and_takes_the_finalizer_off_every_csv(small):
    """test_the_documented_roles_are_enough rolls back the same upgrade on the real releases."""
    before = judge.state(small.install("v0.20.0", "apply"), "v0.20.0", "v0.46.0")
    theirs = Ref.of(small.add(Operator("etcd").csv()))
    small.olm("upgrade", "v0.46.0", "--yes")
    assert judge.FINALIZER in small.get(theirs)["metadata"]["finalizers"]
    with small.writing_nothing():
        assert "roll OLM back to v0.20.0" in small.from_elsewhere("rollback", expect=1).out
        small.from_elsewhere("rollback", "--dry-run")
    small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, "v0.20.0", "v0.46.0")
    assert "finalizers" not in small.get(theirs)["metadata"]


def test_each_rollback_goes_one_run_further_back(small):
    before = judge.state(small.install("v0.25.0"), "v0.25.0")
    for tag in ("v0.28.0", "v0.31.0"):
        small.olm("upgrade", tag, "--yes")
    small.olm("rollback", "--yes")
    judge.assert_fresh(small, "v0.28.0")
    small.olm("rollback", "--yes")
    judge.assert_restored(small, before, "v0.25.0")
    assert small.report("rollback", "--yes", expect=1).codes("error") == ["no-run"]

    first, second = small.report("history").json["runs"]
    expected = {"id": "1", "from": "v0.25.0", "to": "v0.28.0", "state": "rolled-back", "user": "admin"}
    assert expected.items() <= first.items()
    assert first["started"] <= second["started"]
    assert len(first["steps"]) == first["totalSteps"]
    assert "s  roll-deployment:Deployment/olm/olm-operator" in small.olm("history", "1").out


def test_it_stops_where_it_would_overwrite_a_later_edit(small):
    small.install("v0.28.0").olm("upgrade", "v0.31.0", "--yes")
    small.kubectl("set", "image", "-n", "olm", "deployment/olm-operator", "olm-operator=hotfix/olm:v0.31.1")
    small.kubectl("set", "env", "-n", "olm", "deployment/olm-operator", "LATER=kept")
    with small.writing_nothing():
        assert "hotfix/olm" in small.report("rollback", "--yes", expect=1).finding("edited-since")["message"]
    small.olm("rollback", "--yes", "--allow", "edited-since")
    container = container_of(small.get(OLM_OPERATOR))
    assert container["image"].endswith("v0.28.0")
    assert container["env"] == [{"name": "LATER", "value": "kept"}]


def test_it_stops_where_it_would_leave_operators_with_no_olm(small):
    small.olm("install", "v0.31.0", "--yes")
    theirs = Ref.of(small.add(Operator("etcd").subscription()))
    with small.writing_nothing():
        finding = small.report("rollback", "--yes", expect=1).finding("operators-installed")
    assert finding["affects"] == [theirs.document()]


def test_a_crd_that_the_run_made_stays_while_it_holds_somebody_elses_objects(small, tmp_path):
    _, unused, hidden = crds = [crd(kind, "operators.coreos.com") for kind in ("Used", "Unused", "Hidden")]
    newer = edited(small.source, "v0.31.0", tmp_path, lambda all: all.update({Ref.of(x): x for x in crds}))
    small.source = copy_releases(newer, small.source, "v0.28.0")
    small.install("v0.28.0").olm("upgrade", "v0.31.0", "--yes")
    theirs = Ref.of(
        small.add(make(kinds.Kind("operators.coreos.com/v1", "Used", "useds"), "mine", "default"))
    )
    small.api.patch(Ref.of(hidden), [{"op": "replace", "path": "/spec/versions/0/served", "value": False}])
    report = small.report("rollback", "--yes")
    assert report.codes("warning").count("not-pruned") == 2
    assert "Used default/mine" in report.out
    assert small.get(theirs)
    assert small.get(Ref.of(hidden))
    assert small.get(Ref.of(unused)) is None


def test_ten_runs_are_kept_and_the_one_in_effect_is_among_them(small):
    small.install("v0.31.0").olm("upgrade", "v0.31.0", "--yes")
    for number in range(2, 11):
        for kind, name in ((kinds.CONFIG_MAP, "run-{}"), (kinds.SECRET, "run-{}-0")):
            data = small.get(kind.ref(name.format(1), "kubectl-olm"))["data"]
            data = {key: value.replace('"id": "1"', f'"id": "{number}"') for key, value in data.items()}
            data = {key: value.replace('"succeeded"', '"rolled-back"') for key, value in data.items()}
            small.add(
                make(kind, name.format(number), "kubectl-olm", {"kubectl-olm/run": str(number)}, data=data)
            )
    small.api.delete(DEFAULT_CATALOG)
    small.olm("upgrade", "v0.31.0", "--yes", "--reset")
    assert [run["id"] for run in small.report("history").json["runs"]] == list(map(str, [1, *range(3, 12)]))
    assert len(list(small.api.items(kinds.SECRET, "kubectl-olm"))) == 10


def test_a_big_checkpoint_is_split_and_a_damaged_one_is_refused(small):
    small.install("v0.28.0")
    for ref in list(judge.manifests(small.source / "v0.28.0"))[:8]:
        noise = base64.b64encode(os.urandom(150_000)).decode()
        small.api.patch(ref, {"metadata": {"annotations": {"example.com/noise": noise}}})
    small.olm("upgrade", "v0.31.0", "--yes")
    assert len(list(small.api.items(kinds.SECRET, "kubectl-olm"))) > 1
    small.olm("rollback", "--dry-run")
    small.api.delete(kinds.SECRET.ref("run-1-1", "kubectl-olm"))
    with small.writing_nothing():
        assert small.report("rollback", "--yes", expect=1).codes("error") == ["checkpoint-damaged"]


def test_a_checkpoint_of_format_1_still_works(small):
    """The files are what format 1 wrote for an upgrade between two samples. Never write them anew."""
    before = judge.state(small.install("v0.25.0"), "v0.25.0")
    stored, label = ROOT / "tests/formats", {"kubectl-olm/run": "1"}
    part = base64.b64encode((stored / "checkpoint-1.json.gz").read_bytes()).decode()
    small.add(
        make(kinds.NAMESPACE, "kubectl-olm"),
        make(kinds.SECRET, "run-1-0", "kubectl-olm", label, data={"part": part}),
        make(
            kinds.CONFIG_MAP,
            "run-1",
            "kubectl-olm",
            label,
            data={"run.json": (stored / "run-1.json").read_text()},
        ),
    )
    small.from_elsewhere("resume", "--yes")
    judge.assert_fresh(small, "v0.31.0")
    small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, "v0.25.0")
