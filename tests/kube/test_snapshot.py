"""A snapshot knows what it covers."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.snapshot import NotReadError, UnknownError
from tests.support.memory.api import MemoryApi
from tests.support.operators import make
from tests.support.proxy import Faults

MINE, OTHER = (kinds.CONFIG_MAP.ref(name, "default") for name in ("mine", "other"))


class Refusing(Faults):
    def before(self, request):
        return 403 if "secrets" in request.path else None


@pytest.fixture
def reader(memory):
    memory.add(make(kinds.CONFIG_MAP, MINE.name, "default", {"app": "x"}))
    return Reader(MemoryApi(memory.store, faults=Refusing()))


def test_what_was_never_read_is_not_absent(reader):
    reader.get(MINE)
    reader.items(kinds.CONFIG_MAP, "default", "app=x")
    reader.items(kinds.CONFIG_MAP, "kube-system")
    snapshot = reader.snapshot().lenient()

    assert snapshot.get(MINE)
    assert snapshot.lacks(kinds.CONFIG_MAP.ref("other", "kube-system"))
    for question in (snapshot.get, snapshot.lacks, lambda ref: snapshot.all(kinds.CONFIG_MAP, ref.namespace)):
        with pytest.raises(NotReadError):
            question(OTHER)
    assert reader.answer(lambda each: each.lacks(OTHER))


def test_a_failed_read_is_unknown(reader):
    reader.items(kinds.SECRET)
    snapshot, secret = reader.snapshot(), kinds.SECRET.ref("any", "default")

    assert (snapshot.lacks(secret), snapshot.knows(kinds.SECRET, "default")) == (False, False)
    with pytest.raises(UnknownError, match=r"could not list secrets \(forbidden\)"):
        snapshot.get(secret)
    assert snapshot.lenient().all(kinds.SECRET) == []


def test_only_a_kind_that_was_read_again_is_indexed_again(memory, reader):
    reader.items(kinds.CONFIG_MAP, "default")
    first = reader.snapshot()
    listed = first.all(kinds.CONFIG_MAP, "default")
    reader.items(kinds.NAMESPACE)
    assert reader.snapshot().lenient().all(kinds.CONFIG_MAP, "default") is listed

    memory.add(make(kinds.CONFIG_MAP, OTHER.name, "default"))
    reader.get(OTHER)
    assert len(reader.snapshot().all(kinds.CONFIG_MAP, "default")) == len(listed) + 1
    assert first.all(kinds.CONFIG_MAP, "default") == listed
    assert OTHER not in first.objects
