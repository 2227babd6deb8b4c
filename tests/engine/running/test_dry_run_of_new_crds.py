"""A dry run cannot see a new CRD, so the plugin judges an object by that CRD's schema itself."""

import pytest

from kubectl_olm.engine.running.dry_run import _fits


@pytest.mark.parametrize(
    ("pattern", "value", "fits"),
    [
        (r"^\p{L}+$", "Zoë", True),
        (r"^\p{L}+$", "4", False),
        ("^[[:alpha:]]+$", "abc", True),
        ("^a$", "a\n", False),
    ],
)
def test_a_pattern_means_what_it_does_in_go(pattern, value, fits):
    schema = {"properties": {"name": {"type": "string", "pattern": pattern}}}
    crd = {"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}}
    obj = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "name": value}
    assert _fits(obj, crd) is fits
