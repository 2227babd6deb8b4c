"""The model of OLM's resolver, with no cluster. real/test_resolution.py compares it with the real one."""

import pytest

from kubectl_olm.catalogs.resolution import UnsatisfiableError
from tests.support.resolving import Namespace, needs, package, subscription


def moves(resolution):
    return sorted(each.entry.name for each in (*resolution.hops.values(), *resolution.dependencies))


def shop():
    blobs = [
        *package("pay", {"1.0.0": [needs("db", "<2.0.0")], "2.0.0": [needs("db", ">=2.0.0")]}),
        *package("db", {"1.0.0": [], "2.0.0": [needs("disk", ">=1.0.0")]}),
        *package("disk", {"1.0.0": [needs("driver", "1.0.0")]}),
        *package("driver", {"1.0.0": [], "1.1.0": []}),
    ]
    return Namespace({"main": blobs}, {"pay": "1.0.0", "db": "1.0.0"})


def test_two_move_together_and_bring_their_dependencies():
    namespace = shop()
    resolution = namespace.resolver().resolve(namespace.state)
    assert moves(resolution) == ["db.v2.0.0", "disk.v1.0.0", "driver.v1.0.0", "pay.v2.0.0"]

    later = namespace.state.after(resolution)
    assert [each.ref.name for each in later.subscriptions[2:]] == [
        "disk-stable-main-olm",
        "driver-stable-main-olm",
    ]
    assert moves(namespace.resolver().resolve(later)) == []


def test_a_conflict_says_who_holds_whom_back():
    namespace = shop()
    state = namespace.state.pinned({subscription("pay"): "1.0.0", subscription("db"): "2.0.0"})
    with pytest.raises(UnsatisfiableError, match=r"pay\.v1\.0\.0 needs package db <2\.0\.0") as raised:
        namespace.resolver().resolve(state)
    assert raised.value.blockers == (
        "kubectl-olm-temporary-pin.db",
        "kubectl-olm-temporary-pin.pay",
        "pay.v1.0.0",
    )
