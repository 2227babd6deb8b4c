"""The prediction for whole namespaces against OLM's resolver. Each namespace's InstallPlan is its answer."""

import json
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain, count, filterfalse, islice, permutations

import pytest

from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.resolution import NamespaceState, Resolver, UnsatisfiableError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import condition, list_at
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import EXCLUDE_GLOBAL, CatalogScope, catalog_state
from kubectl_olm.olm.install_plans import csv_sources
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.locate import CONTROLLER_LABELS
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.pins import pin_manifest
from kubectl_olm.olm.properties import PROPERTIES, BundleProperties
from tests.support.channels import bare_csv
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, eventually
from tests.support.operators import LONG_AGO, make, namespace
from tests.support.real_cluster import PATIENCE
from tests.support.resolving import PRIORITIES, Formula, package, random_namespace, subscribed

_SENTINEL = "sentinel"  # always has a hop, so that every namespace that resolves gets a plan
_FAILED = "ResolutionFailed"


def is_arbitrary(seed):
    formula = Formula(random_namespace(seed))
    return formula.makes_olm_backtrack() and formula.has_solution()


def serve(cluster, tag, made):
    """Stops the controllers, so that they see no namespace half made. Returns the catalogs' addresses."""
    cluster.install(tag).add(namespace("served"))
    cluster.api.delete(DEFAULT_CATALOG)
    addresses = {}
    for name in PRIORITIES:
        held = (each.catalogs.get("own" if name == each.own else name, ()) for each in made)
        blobs = [*package(_SENTINEL, {"1.0.0": []}), *chain.from_iterable(held)]
        cluster.catalog(text="\n".join(map(json.dumps, blobs)), name=name, namespace="served")
        # By its address, since OLM would look at a catalog's pod for every Subscription.
        (pod,) = cluster.api.items(kinds.POD, "served", f"olm.catalogSource={name}")
        addresses[name] = {"sourceType": "grpc", "address": f"{pod['status']['podIP']}:50051"}
    for controller in (OLM_OPERATOR, CATALOG_OPERATOR):
        cluster.api.patch(controller, {"spec": {"replicas": 0}})
    eventually(lambda: not list(cluster.api.items(kinds.POD, "olm", CONTROLLER_LABELS)), PATIENCE)
    for name, priority in PRIORITIES.items():
        cluster.add(make(CATALOG, name, "olm", spec=addresses[name] | {"priority": priority}))
    return addresses


def pose(cluster, addresses, seed, made):
    """Returns the OperatorGroup, without which OLM does not resolve. Some have a catalog of their own."""
    place, excludes = f"seed-{seed}", list(made.catalogs) == ["own"]
    cluster.add(namespace(place))
    if made.own:
        cluster.add(make(CATALOG, "own", place, spec=addresses[made.own]))
    for name, listed in made.csvs.items():
        csv = bare_csv(name, BundleProperties.of(listed).version, place)
        csv["metadata"]["annotations"] = {PROPERTIES: json.dumps({"properties": listed})}
        cluster.api.create(csv)
    for each in [*made.subscriptions, subscribed(_SENTINEL, "alpha", None)]:
        source = CATALOG.ref("own", place) if excludes else each.catalog
        spec = {"name": each.package, "source": source.name, "sourceNamespace": source.namespace}
        spec |= {"channel": each.channel, "startingCSV": each.starting_csv, "installPlanApproval": "Manual"}
        status = {"currentCSV": each.csv, "installedCSV": each.csv, "state": "AtLatestKnown"}
        more = {"status": status | {"lastUpdated": LONG_AGO}} if each.csv else {}
        created = cluster.add(make(SUBSCRIPTION, each.package, place, spec=spec, **more))
        if each.ref in made.pins:
            cluster.api.create(pin_manifest(created, made.pins[each.ref], is_lasting=True))
    metadata = {"annotations": {EXCLUDE_GLOBAL: "true"} if excludes else None}
    status = {"namespaces": [place], "lastUpdated": LONG_AGO}  # without it, OLM retries each plan for ever
    spec = {"targetNamespaces": [place]}
    return make(OPERATOR_GROUP, "group", place, metadata=metadata, spec=spec, status=status)


def predictions(cluster, groups):
    """Reads the namespaces, and then lets OLM resolve them."""
    reader = Reader(cluster.api)
    for kind in (CSV, SUBSCRIPTION):
        reader.items(kind).result()
    cluster.add(*groups)
    reader.items(OPERATOR_GROUP)
    catalogs, scope = CatalogReader(cluster.api, {}), CatalogScope(cluster.api)
    snapshot = OlmSnapshot.of(reader.snapshot())
    for group in groups:
        here = snapshot.in_namespace(Ref.of(group).namespace)
        yield here.name, answers_of(Resolver(catalogs, scope, here), NamespaceState.of(here))


def answers_of(resolver, state):
    """OLM serves the Subscriptions in a random order, so there is an answer for each order."""
    answers = set()
    for order in permutations(state.subscriptions):
        try:
            resolution = resolver.resolve(replace(state, subscriptions=order))
        except UnsatisfiableError:
            return {_FAILED}
        chosen = (*resolution.hops.values(), *resolution.dependencies)
        generated = state.after(resolution).subscriptions[len(order) :]
        csvs = [f"{each.entry.name} from {each.catalog.path}" for each in chosen]
        answers.add(tuple(sorted([*csvs, *(each.ref.name for each in generated)])))
    return answers


def real_answer(cluster, place):
    for plan in filter(csv_sources, cluster.api.items(INSTALL_PLAN, place)):
        steps = (step["resource"] for step in list_at(plan, "status", "plan"))
        generated = [each["name"] for each in steps if each["kind"] == SUBSCRIPTION.name]
        csvs = [f"{name} from {catalog.path}" for name, catalog in csv_sources(plan).items()]
        return tuple(sorted([*csvs, *generated]))
    failure = condition(cluster.subscription(_SENTINEL, place), _FAILED) or {}
    return failure.get("reason") == "ConstraintsNotSatisfiable" and _FAILED


@pytest.mark.parametrize(
    ("tag", "first", "size"),
    [
        ("v0.31.0", 0, 12),
        *(
            pytest.param(tag, first, 20, marks=pytest.mark.thorough)
            for tag in ("v0.25.0", "v0.31.0", "v0.46.0")
            for first in range(0, 100, 20)
        ),
    ],
)
def test_random_namespaces(real, tag, first, size):
    """In batches, since OLM goes through every bundle of the shared catalogs for each dependency."""
    seeds = list(islice(filterfalse(is_arbitrary, count()), first, first + size))
    made = list(map(random_namespace, seeds))
    addresses = serve(real, tag, made)
    groups = list(workers.map(partial(pose, real, addresses), seeds, made))
    real.api.patch(CATALOG_OPERATOR, {"spec": {"replicas": 1}})
    # OLM would resolve with the catalogs that it has seen so far.
    eventually(lambda: all(catalog_state(each) == "READY" for each in real.api.items(CATALOG)), PATIENCE)
    predicted = dict(predictions(real, groups))

    answers = {
        place: eventually(partial(real_answer, real, place), PATIENCE + 10 * size) for place in predicted
    }
    wrong = {
        place: (each, predicted[place]) for place, each in answers.items() if each not in predicted[place]
    }
    assert not wrong
    seen = Counter(
        "varying" if len(predicted[place]) > 1 else "failed" if each == _FAILED else "resolved"
        for place, each in answers.items()
    )
    seen["with dependencies"] = sum("-stable-" in str(each) for each in answers.values())
    print(tag, dict(seen), "last seed:", seeds[-1])
    assert seen["resolved"] >= size / 2
    assert seen["failed"]
    assert seen["with dependencies"]
