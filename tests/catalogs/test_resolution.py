"""The model of OLM's resolver, with no cluster. real/test_resolution.py compares it with the real one."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs import file_catalog, solver
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.resolution import NamespaceState, UnsatisfiableError
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read
from kubectl_olm.olm.kinds import CATALOG, CSV, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.pins import pin_manifest
from kubectl_olm.olm.properties import PROPERTIES
from tests.support.channels import cel
from tests.support.operators import make
from tests.support.resolving import (
    Formula,
    Namespace,
    api,
    label,
    needs,
    package,
    random_namespace,
    subscription,
)


def moves(namespace, reader=None):
    resolution = namespace.resolver(reader).resolve(namespace.state)
    return sorted(each.entry.name for each in (*resolution.hops.values(), *resolution.dependencies))


def pinned(namespace, **versions):
    return replace(namespace, pins={subscription(name): each for name, each in versions.items()})


def shop():
    blobs = [
        *package("pay", {"1.0.0": [needs("db", "<2.0.0")], "2.0.0": [needs("db", ">=2.0.0")]}),
        *package("db", {"1.0.0": [], "2.0.0": [needs("disk", ">=1.0.0")]}),
        *package("disk", {"1.0.0": [label("fast", ".required")]}),
        *package("driver", {"1.0.0": [label("fast")], "1.1.0": []}),
        *package("unrelated", {"1.0.0": []}),
    ]
    return Namespace.of({"main": blobs}, {"pay": "1.0.0", "db": "1.0.0"})


ALL_OF_THE_SHOP = ["db.v2.0.0", "disk.v1.0.0", "driver.v1.0.0", "pay.v2.0.0"]


def test_two_move_together_and_bring_their_dependencies():
    namespace = shop()
    assert moves(namespace) == ALL_OF_THE_SHOP
    assert moves(pinned(namespace, pay="1.0.0")) == []

    resolver = namespace.resolver()
    later = namespace.state.after(resolver.resolve(namespace.state))
    assert sorted(later.csvs) == ALL_OF_THE_SHOP
    generated = [each.ref.name for each in later.subscriptions[2:]]
    assert generated == ["disk-stable-main-olm", "driver-stable-main-olm"]
    assert not resolver.resolve(later).hops  # driver.v1.1.0 lacks the label


def test_a_conflict_says_who_holds_whom_back():
    with pytest.raises(UnsatisfiableError) as raised:
        moves(pinned(shop(), pay="1.0.0", db="2.0.0"))
    assert sorted(raised.value.message.split("; ")) == [
        "db is to go to 2.0.0",
        "pay is to stay at 1.0.0",
        "pay.v1.0.0 needs package db <2.0.0",
    ]
    pins = ("kubectl-olm-temporary-pin.db", "kubectl-olm-temporary-pin.pay")
    assert raised.value.blockers == (*pins, "pay.v1.0.0")


@pytest.mark.parametrize(
    ("properties", "to", "words"),
    [
        ([needs("absent", ">1.0.0")], "2.0.0", "a.v2.0.0 needs package absent >1.0.0, which no catalog has"),
        ([needs("b", "^1")], "2.0.0", "a.v2.0.0 needs package b ^1, which is no valid range"),
        ([api("B")], "2.0.0", "both provide API B in example.com/v1"),
        ([{"type": "olm.deprecated", "value": {}}], "2.0.0", "a.v2.0.0 is barred"),
        ([], "3.0.0", "Subscription a can have only a.v2.0.0, a.v1.0.0"),
    ],
)
def test_each_kind_of_conflict_is_named(properties, to, words):
    blobs = [*package("a", {"1.0.0": [], "2.0.0": properties}), *package("b", {"1.0.0": [api("B")]})]
    with pytest.raises(UnsatisfiableError) as raised:
        moves(pinned(Namespace.of({"main": blobs}, {"a": "1.0.0", "b": "1.0.0"}), a=to))
    assert words in raised.value.message


def test_a_constraint_that_cannot_be_evaluated_is_unknown():
    blobs = package("a", {"1.0.0": [{"type": "olm.constraint", "value": cel("(")}]})
    with pytest.raises(OlmError, match="does not compile") as raised:
        moves(Namespace.of({"main": blobs}, {"a": None}))
    assert raised.value.code == Code.PATH_UNKNOWN


def test_an_unreadable_catalog_matters_only_if_the_answer_depends_on_it():
    namespace = shop()
    unreadable = replace(namespace, catalogs={"main": []})
    assert moves(pinned(unreadable, pay="1.0.0", db="1.0.0")) == []

    namespace.catalogs["other"] = []
    assert moves(namespace) == ALL_OF_THE_SHOP
    assert moves(pinned(namespace, db="1.0.0")) == []
    namespace.catalogs["main"] = [each for each in namespace.catalogs["main"] if "driver" not in str(each)]
    with pytest.raises(CatalogUnreadableError, match="olm/other"):
        moves(namespace)


def test_a_catalog_is_read_once(tmp_path, monkeypatch):
    namespace, passes, read_values = shop(), [], file_catalog.read_values
    (tmp_path / "main.json").write_text("\n".join(map(json.dumps, namespace.catalogs["main"])))
    monkeypatch.setattr(file_catalog, "read_values", lambda *a, **k: passes.append(1) or read_values(*a, **k))
    reader = CatalogReader(None, {"main": str(tmp_path)})
    assert moves(namespace, reader) == ALL_OF_THE_SHOP
    assert len(passes) == 1

    main = CATALOG.ref("main", "olm")
    (manifest,) = reader.manifests(main, reader.graphs(main, ["disk"])["disk"].entries[0])
    assert manifest["metadata"]["name"] == "disk.v1.0.0"


def csv(version, phase, replaces=None):
    spec = {"version": version, "replaces": replaces and f"a.v{replaces}"}
    own = {"type": "olm.package", "value": {"packageName": "a", "version": version}}
    noted = {"annotations": {PROPERTIES: json.dumps({"properties": [own]})}}
    return make(CSV, f"a.v{version}", "team", metadata=noted, spec=spec, status={"phase": phase})


@pytest.mark.parametrize(
    ("phase", "strategy", "expected"),
    [
        ("Installing", "Default", ["a.v2.0.0"]),
        ("Failed", "Default", ["a.v1.0.0", "a.v2.0.0"]),
        ("Failed", "TechPreviewUnsafeFailForward", ["a.v2.0.0"]),
    ],
)
def test_the_state_of_a_hop_that_is_under_way(phase, strategy, expected):
    spec, status = {"name": "a", "source": "main", "sourceNamespace": "olm"}, {"installedCSV": "a.v2.0.0"}
    subscribed = make(SUBSCRIPTION, "a", "team", metadata={"uid": "1"}, spec=spec, status=status)
    objects = [
        *(subscribed, csv("1.0.0", "Replacing"), csv("2.0.0", phase, "1.0.0")),
        *(pin_manifest(subscribed, "3.0.0", is_lasting=each) for each in (True, False)),
        make(OPERATOR_GROUP, "group", "team", spec={"upgradeStrategy": strategy}),
    ]
    reads = {Read(kind.ref("", "team")): None for kind in (CSV, SUBSCRIPTION, OPERATOR_GROUP)}
    snapshot = OlmSnapshot(objects={Ref.of(each): each for each in objects}, reads=reads)
    state = NamespaceState.of(snapshot.in_namespace("team"))
    assert sorted(state.csvs) == [*expected, "kubectl-olm-pin.a"]

    resolver = Namespace({"main": package("a", {"1.0.0": [], "2.0.0": [], "3.0.0": []})}).resolver()
    if len(expected) == 1:
        assert resolver.resolve(state).hops[subscription("a")].entry.name == "a.v3.0.0"
    else:
        with pytest.raises(UnsatisfiableError, match=r"a\.v3\.0\.0 and a\.v1\.0\.0 are both of package a"):
            resolver.resolve(state)


@pytest.mark.slow
def test_steps_grow_with_the_operators_and_no_faster(monkeypatch):
    """Every other one is held back, and all need one long chain of dependencies."""
    size = 1200
    monkeypatch.setattr(solver, "MAX_STEPS", 60 * size)
    blobs = package("link-0", {"1.0.0": []})
    for number in range(size):
        wanted = needs("absent", "1.0.0") if number % 2 else needs(f"link-{size}", "1.0.0")
        blobs += package(f"p{number}", {"1.0.0": [], "2.0.0": [wanted]})
        blobs += package(f"link-{number + 1}", {"1.0.0": [needs(f"link-{number}", "1.0.0")]})
    installed = {f"p{number}": "1.0.0" for number in range(size)}
    assert len(moves(Namespace.of({"main": blobs}, installed))) == size // 2 + size + 1


def test_a_catalog_that_has_no_quick_answer_is_refused(monkeypatch):
    """Thirteen pigeons, and twelve holes."""
    monkeypatch.setattr(solver, "MAX_STEPS", 50_000)
    holes = {f"{number}.0.0": [api(f"Hole{number}")] for number in range(12)}
    blobs = [blob for number in range(13) for blob in package(f"p{number}", holes)]
    with pytest.raises(OlmError, match="too tangled") as raised:
        moves(Namespace.of({"main": blobs}, {f"p{number}": None for number in range(13)}))
    assert raised.value.code == Code.PATH_UNKNOWN


@pytest.mark.slow
def test_a_result_meets_every_requirement_and_a_conflict_has_no_solution():
    outcomes = Counter()
    for seed in range(70):
        namespace = random_namespace(seed)
        formula = Formula(namespace)
        try:
            resolution = namespace.resolver().resolve(namespace.state)
        except UnsatisfiableError as problem:
            assert problem.message and set(problem.blockers) <= namespace.state.csvs.keys(), seed
            assert not formula.has_solution(), seed
            outcomes["conflict"] += 1
        else:
            later = namespace.state.after(resolution)
            new = {
                (each.catalog.name, each.entry)
                for each in (*resolution.hops.values(), *resolution.dependencies)
            }
            kept = later.csvs.keys() & namespace.state.csvs.keys()
            chosen = {
                each
                for each in formula.variables
                if ((each.catalog, each.entry) in new if each.catalog else each.name in kept)
            }
            assert formula.is_solution(chosen), seed
            outcomes["dependencies" if resolution.dependencies else "none"] += 1
    assert min(outcomes[each] for each in ("conflict", "dependencies", "none")) >= 10


@pytest.mark.slow
def test_a_record_of_the_dependencies_gives_the_same_answers():
    def answer(namespace, reader=None):
        try:
            return moves(namespace, reader)
        except UnsatisfiableError as problem:
            return problem.message

    for namespace in (shop(), *map(random_namespace, range(20))):
        live = namespace.reader()
        namespace.resolver(live).read_dependencies(namespace.state)
        record = json.dumps(live.record(lambda obj: obj))
        assert "unrelated" not in record
        assert answer(namespace, CatalogReader(None, {}, json.loads(record))) == answer(namespace)
