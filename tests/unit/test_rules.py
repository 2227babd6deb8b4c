"""The doctor's rules, on snapshots."""

import pytest

from kubectl_olm.doctor.causes import diagnose
from kubectl_olm.olm.kinds import PACKAGES_API
from kubectl_olm.olm.packages import CatalogPackage
from kubectl_olm.olm.versions.facts import known_facts
from tests.support.snapshots import installed, olm_with
from tests.support.stuck_operators import BYSTANDERS, CASES, ETCD_PACKAGE


def findings(*objects):
    snapshot = olm_with([*BYSTANDERS, *objects], packages=(CatalogPackage.of(ETCD_PACKAGE),))
    return [each.document() for each in diagnose(snapshot, known_facts())]


def test_nothing_is_found_where_all_is_well():
    assert findings() == []


@pytest.mark.parametrize("name", CASES)
def test_each_cause_is_one_finding(name):
    CASES[name].assert_explained_by(*findings(*CASES[name].objects))


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("context deadline exceeded", "packages-api-unreachable"),
        ("bad status from https://10.0.0.1: 401", "packages-api-refused"),
        ("x509: certificate signed by unknown authority", "bad-certificate"),
        ("something new", "packages-api-down"),
    ],
)
def test_why_the_packages_api_is_down(message, code):
    down = {"conditions": [{"type": "Available", "status": "False", "message": message}]}
    assert [each["code"] for each in findings(installed(PACKAGES_API, status=down))] == [code]
