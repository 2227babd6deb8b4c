"""The cases are those of maxOpenShiftVersion and incompatibleOperators in OLM v0.46.0."""

import pytest

from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.doctor.readiness.kubernetes import KubernetesUpgrade, kubernetes_findings
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.kube.finding import errors
from kubectl_olm.olm.properties import BundleProperties
from tests.support.operators import Operator

NOTED = "operatorframework.io/properties"
KUBERNETES = {"4.19": 32, "4.20": 33, "4.21": 34, "4.23": 36, "5.1": 37}


def listed(*values):
    return "[" + ",".join(f'{{"type": "olm.maxOpenShiftVersion", "value": {each}}}' for each in values) + "]"


def csv_with(annotations):
    csv = Operator("pay").csv()
    csv["metadata"]["annotations"] = annotations
    return csv


def furthest(version):
    moves = {
        name: KubernetesUpgrade(present=None, target=(1, minor), is_openshift=True)
        for name, minor in KUBERNETES.items()
    }
    return max(
        (name for name in moves if not errors(kubernetes_findings(version, moves[name]))), default=None
    )


@pytest.mark.parametrize(
    ("values", "reached"),
    [
        *(([each], "4.20") for each in ("4.20", '"4.20"', '"v4.20"', '"4.20.0"', '" 4.020 "', '"4.20.0+a"')),
        *(([each], None) for each in ('"4.20.3"', '"9.0.0-rc"', '""', '"9.9 or so"', "null", "[9.9]", "4.2")),
        *(([each], "4.23") for each in ("4.23", '"5.0"', "5", "4.99")),
        (["5.1"], "5.1"),
        (["9.9", "9.9"], None),
        ([], "5.1"),
    ],
)
def test_how_far_it_lets_openshift_go(values, reached):
    version = OperatorVersion.installed(csv_with({NOTED: f'{{"properties": {listed(*values)}}}'}), [])
    assert furthest(version) == reached
    assert BundleProperties.of(version.properties.as_list()).max_openshift == version.properties.max_openshift


def test_an_annotation_that_olm_cannot_parse_blocks():
    assert furthest(OperatorVersion.installed(csv_with({NOTED: "{"}), [])) is None


def test_what_a_csv_declares_counts_only_through_its_catalog():
    csv = csv_with({"olm.properties": listed("4.20")})
    assert furthest(OperatorVersion.installed(csv, [])) == "5.1"
    assert furthest(OperatorVersion.offered(Bundle(csv), None)) == "4.20"
    assert furthest(OperatorVersion.offered(Bundle(csv), BundleProperties(max_openshift="4.21"))) == "4.21"
