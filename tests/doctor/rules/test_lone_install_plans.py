"""A dump that holds InstallPlans, and nothing else."""

import pytest

from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import INSTALL_PLAN
from tests.support.dumps import as_yaml, kubectl_list
from tests.support.offline import olm
from tests.support.recordings import replay

pytestmark = pytest.mark.slow


def doctor(tmp_path, plans, expect):
    (tmp_path / "plans.yaml").write_text(as_yaml(kubectl_list(plans)))
    return olm("doctor", "--snapshot", tmp_path / "plans.yaml", "-o", "json", expect=expect)


def unfinished_plan(name):
    plans = replay(f"{name}-v0.31.0")[0].held(INSTALL_PLAN)
    return next(each for each in plans if each["spec"]["approved"] and phase_of(each) != "Complete")


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("newly-required-field-2", "install-plan-failed", "spec.tier"),
        ("api-not-served-1", "install-plan-failed", "ServiceMonitor"),
        ("stored-version-1", "crd-stored-version", "drops version v1"),
        ("conversion-webhook-gone-1", "conversion-broken", "Service conversion-webhook-gone/former"),
    ],
)
def test_its_failure_is_explained(tmp_path, name, code, words):
    report = doctor(tmp_path, [unfinished_plan(name)], expect=1)
    assert report.codes("error") == [code]
    assert words in report.finding(code)["message"]


def test_not_once_a_later_plan_has_done_its_job(tmp_path):
    failed = unfinished_plan("api-not-served-1")
    later = failed | {"metadata": failed["metadata"] | {"name": "later"}, "status": {"phase": "Complete"}}
    assert doctor(tmp_path, [failed, later], expect=0).codes("error") == []
