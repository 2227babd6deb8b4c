"""The predicted hops against OLM's resolver, which is asked at every version on the way.

Each question is a CSV with a Manual Subscription. A namespace holds one for each package, and its InstallPlan
has the answers to all of them.
"""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial

import pytest

from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.file_catalog import FileCatalog
from kubectl_olm.catalogs.resolver import successors
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import condition
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.install_plans import planned_csvs
from kubectl_olm.olm.kinds import CATALOG, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.locate import CONTROLLER_LABELS
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.properties import BundleProperties
from kubectl_olm.subjects.operators.path import Destination, find_path
from tests.support.channels import (
    CONSTRAINTS,
    PROVIDER,
    bare_csv,
    bundle_blob,
    constrained_package,
    package_with,
    random_package,
)
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, eventually
from tests.support.judge import documents
from tests.support.operators import LONG_AGO, make, namespace
from tests.support.real_cluster import PATIENCE

_SENTINEL = "sentinel"  # always has a hop, so that every namespace gets a plan


@dataclass(frozen=True)
class Question:
    package: str
    channel: str
    name: str
    version: str


def serve(cluster, blobs):
    """With the controllers stopped, so that they see no question half made."""
    entries = [{"name": "sentinel.1"}, {"name": "sentinel.2", "replaces": "sentinel.1"}]
    blobs = [
        *blobs,
        {"schema": "olm.package", "name": _SENTINEL, "defaultChannel": "only"},
        {"schema": "olm.channel", "package": _SENTINEL, "name": "only", "entries": entries},
        *(bundle_blob(_SENTINEL, f"sentinel.{number}", f"{number}.0.0") for number in (1, 2)),
    ]
    cluster.install("v0.31.0").add(namespace("served"))
    cluster.catalog(text="\n".join(map(json.dumps, blobs)), namespace="served").api.delete(DEFAULT_CATALOG)
    # By its address, since OLM would look at a catalog's pod for every Subscription, at a few a second.
    (pod,) = cluster.api.items(kinds.POD, "served")
    spec = {"sourceType": "grpc", "address": f"{pod['status']['podIP']}:50051"}
    cluster.add(make(CATALOG, "test", "olm", spec=spec))
    for controller in (OLM_OPERATOR, CATALOG_OPERATOR):
        cluster.api.patch(controller, {"spec": {"replicas": 0}})
    eventually(lambda: not list(cluster.api.items(kinds.POD, "olm", CONTROLLER_LABELS)), PATIENCE)


def pose(cluster, place, question):
    spec = {"name": question.package, "source": "test", "sourceNamespace": "olm", "channel": question.channel}
    status = {
        "currentCSV": question.name,
        "installedCSV": question.name,
        "state": "AtLatestKnown",
        "lastUpdated": LONG_AGO,
    }
    cluster.api.create(bare_csv(question.name, question.version, place))
    made = make(
        SUBSCRIPTION, question.package, place, spec=spec | {"installPlanApproval": "Manual"}, status=status
    )
    return Ref.of(cluster.add(made))


def plans_in(cluster, place):
    failure = condition(cluster.subscription(_SENTINEL, place), "ResolutionFailed")
    assert not failure or "connect" in failure["message"], failure["message"]
    return list(filter(planned_csvs, cluster.api.items(INSTALL_PLAN, place)))


def real_answers(cluster, questions):
    asked, rounds = Counter(), defaultdict(lambda: [Question(_SENTINEL, "only", "sentinel.1", "1.0.0")])
    for question in questions:
        asked[question.package] += 1
        rounds[f"round-{asked[question.package]}"].append(question)
    for place in rounds:
        cluster.team(place)
    list(
        workers.map(
            lambda job: pose(cluster, *job), [(place, each) for place in rounds for each in rounds[place]]
        )
    )
    cluster.api.patch(CATALOG_OPERATOR, {"spec": {"replicas": 1}})
    answers = {}
    for place, own in rounds.items():
        plans = eventually(partial(plans_in, cluster, place), 4 * len(questions))  # 5 requests a second
        successors = {each.replaces: each.name for each in planned_csvs(plans[0]).values()}
        answers |= {question: successors.get(question.name) for question in own[1:]}
    return answers


@pytest.mark.thorough
def test_random_channels(real):
    """Whole paths, and into other channels. test_resolution.py asks for single hops on such graphs."""
    packages = {f"p{seed}": random_package(f"p{seed}", seed) for seed in range(100)}
    serve(real, [blob for blobs, _ in packages.values() for blob in blobs])
    real.add(namespace("predicting"))
    chance, starts = random.Random(0), {}
    for package, (_, versions) in packages.items():
        version = chance.choice(versions[:2])
        starts[package] = Question(
            package, chance.choice(["stable"] * 4 + [""]), f"{package}.v{version}", version
        )
    catalogs, predicted, switches = CatalogReader(real.api, {}), {}, 0
    catalogs.graphs(CATALOG.ref("test", "olm"), packages)
    for ref in list(workers.map(partial(pose, real, "predicting"), starts.values())):
        operator, at = Operator.read(Reader(real.api), ref), starts[ref.name]
        to = Destination(channel=chance.choice([None, "fast"]))
        path = find_path(operator, catalogs, real.api, to)
        assert path.graph
        for hop in path.hops:
            predicted[replace(at, channel=hop.channel)] = hop.name
            at = replace(at, name=hop.name, version=hop.version)
        if not path.has_more:  # in a circle
            predicted[replace(at, channel=path.channel)] = None
        switches += len({hop.channel for hop in path.hops}) > 1
    real.kubectl("delete", "subscriptions.operators.coreos.com", "--all", "--wait=false", "-n", "predicting")

    assert real_answers(real, predicted) == predicted
    assert switches > 5
    assert len(predicted) > 250


def test_constraints(real):
    blobs = [blob for name, (value, _) in CONSTRAINTS.items() for blob in constrained_package(name, value)]
    serve(real, [*blobs, *package_with("db", [{"name": PROVIDER["name"]}]), PROVIDER])
    real.add(namespace("predicting"))
    questions = {name: Question(name, "stable", f"{name}.v1.0.0", "1.0.0") for name in CONSTRAINTS}
    catalogs, predicted = CatalogReader(real.api, {}), {}
    for ref in [pose(real, "predicting", each) for each in questions.values()]:
        path = find_path(Operator.read(Reader(real.api), ref), catalogs, real.api, Destination())
        predicted[questions[ref.name]] = path.hops[0].name if path.hops else None
    real.kubectl("delete", "subscriptions.operators.coreos.com", "--all", "--wait=false", "-n", "predicting")

    assert real_answers(real, predicted) == predicted
    assert {each.package: bool(hop) for each, hop in predicted.items()} == {
        name: is_met for name, (_, is_met) in CONSTRAINTS.items()
    }


@pytest.mark.thorough
def test_published_channels(real):
    """From every entry. The graphs are as published; the bundles are bare, so that none is unpacked."""
    blobs, predicted = [], {}
    for folder in sorted((real.source.parent / "operators/catalogs").iterdir()):
        for blob in documents((folder / "catalog.yaml").read_text()):
            if blob["schema"] == "olm.bundle":
                version = BundleProperties.of(blob["properties"]).version
                blobs.append(bundle_blob(blob["package"], blob["name"], version))
            elif blob["schema"] in ("olm.package", "olm.channel"):
                blobs.append(blob)
        graph = FileCatalog.at(folder).graphs([folder.name])[folder.name]
        for entry in graph.entries:
            hops = list(successors(graph, entry.channel, entry.name, entry.version))
            predicted[Question(folder.name, entry.channel, entry.name, entry.version)] = (
                hops[0].name if hops and hops[0].name != entry.name else None
            )
    serve(real, blobs)
    assert real_answers(real, predicted) == predicted
    print(len(predicted), "entries")
