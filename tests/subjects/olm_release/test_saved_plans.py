import json

import yaml

from kubectl_olm.kube import kinds
from kubectl_olm.manifests.normalize import content_hash
from kubectl_olm.olm.addon import OLM
from tests.support import judge
from tests.support.cluster import DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV
from tests.support.custom_releases import copy_releases
from tests.support.environment import ROOT


def test_a_saved_plan_runs_though_status_has_moved(small, tmp_path):
    file = tmp_path / "plan.yaml"
    small.install("v0.25.0").olm("plan", "v0.31.0", "--out", file, "--skip", f"catsrc/{DEFAULT_CATALOG.name}")
    small.api.patch(SERVER_CSV, {"status": {"message": "moved"}}, "status")
    # As a colleague's editor would save it.
    file.write_bytes(
        b"\xef\xbb\xbf# reviewed\r\n---\r\n" + file.read_bytes().replace(b"\n", b"\r\n") + b"---\r\n"
    )
    ran = small.report("upgrade", "--plan", file, "--yes", HOME=small.new_home()).json["run"]["steps"]
    saved = next(yaml.safe_load_all(file.read_bytes()))
    assert {step["id"] for step in ran} == {step["id"] for step in saved["steps"]}
    judge.assert_fresh(small, "v0.31.0", without=[DEFAULT_CATALOG])


def test_it_says_what_has_changed_since(small, tmp_path):
    file = tmp_path / "plan.json"
    small.install("v0.25.0").olm("plan", "v0.31.0", "--out", file)
    saved = json.loads(file.read_text())

    def refusal(plan=saved, **variables):
        file.write_text(json.dumps(plan))
        with small.writing_nothing():
            return small.report("upgrade", "--plan", file, "--yes", expect=1, **variables).finding(
                "plan-stale"
            )

    assert "another cluster" in refusal(saved | {"cluster": saved["cluster"] | {"id": "other"}})["message"]
    assert saved["steps"][-1]["id"] in refusal(saved | {"steps": saved["steps"][:-1]})["message"]
    other_files = copy_releases(tmp_path, small.source, "v0.25.0", "v0.31.0")
    with (other_files / "v0.31.0/olm.yaml").open("a") as release:
        release.write("# changed\n")
    assert "olm.yaml has another checksum" in refusal(KUBECTL_OLM_SOURCE=other_files)["message"]
    small.api.patch(OLM_OPERATOR, {"spec": {"replicas": 2}})
    assert "Deployment olm/olm-operator has changed" in refusal()["message"]


def test_it_has_no_digest_of_a_withheld_value_but_sees_it_change(small, tmp_path):
    file = tmp_path / "plan.json"
    small.install("v0.25.0").kubectl("set", "env", "-n=olm", "deploy/olm-operator", "DB=Tr0ub4dor")
    small.olm("plan", "v0.31.0", "--out", file)
    assert content_hash(OLM, small.get(OLM_OPERATOR)) not in file.read_text()
    small.kubectl("set", "env", "-n=olm", "deploy/olm-operator", "DB=another")
    stale = small.report("upgrade", "--plan", file, "--yes", expect=1).finding("plan-stale")
    assert f"{OLM_OPERATOR} has changed" in stale["message"]


def test_a_plan_of_format_v1_still_runs(small, tmp_path):
    """The file is what v1 wrote for an upgrade between two samples. Never write it anew."""
    plan = json.loads((ROOT / "tests/formats/plan-v1.json").read_text())
    plan["cluster"]["id"] = small.install("v0.25.0").get(kinds.NAMESPACE.ref("kube-system"))["metadata"][
        "uid"
    ]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    small.olm("upgrade", "--plan", tmp_path / "plan.json", "--yes")
    judge.assert_fresh(small, "v0.31.0")
