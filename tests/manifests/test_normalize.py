import subprocess
import sys

import pytest

from kubectl_olm.manifests.normalize import same_value


@pytest.mark.parametrize(
    ("field", "one", "other"),
    [
        ("memory", "1e9", "1G"),
        ("memory", "1024Ti", "1Pi"),
        ("cpu", 0.1, "100m"),
        ("cpu", "1000u", "1m"),
        ("sizeLimit", "1024Mi", "1Gi"),
        ("hugepages-2Mi", "0.5Gi", "512Mi"),
    ],
)
def test_one_quantity_in_two_spellings(field, one, other):
    assert same_value(field, one, other)
    assert not same_value("name", one, other)


@pytest.mark.parametrize("other", ["1Gi", "lots", None, {}, "sNaN", "1e999999G"])
def test_other_values_differ(other):
    assert not same_value("memory", "1G", other)


def test_the_kubernetes_package_is_not_imported_for_it():
    code = "import sys, kubectl_olm.manifests.normalize as n; n.same_value('cpu', 1, 2); print(*sys.modules)"
    assert "kubernetes" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
