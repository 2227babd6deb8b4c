from itertools import permutations

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support import judge
from tests.support.bundles import bundle
from tests.support.cluster import eventually
from tests.support.operators import make
from tests.support.real_cluster import PATIENCE

TOPOLOGY = "rabbitmq-messaging-topology-operator"
OPERATORS = [
    ("hawtio-operator", "1.2.0", "team"),
    ("rabbitmq-cluster-operator", "2.10.0", "operators"),  # comes as a dependency
    (TOPOLOGY, "1.15.0", "operators"),  # has webhooks
]
RESOURCES = {
    "hawtios.hawt.io": {"type": "Namespace", "replicas": 2},
    "rabbitmqclusters.rabbitmq.com": {"replicas": 3},
    "queues.rabbitmq.com": {"name": "orders", "rabbitmqClusterReference": {"name": "mine"}},
}


def with_published_operators(cluster, *more):
    cluster.catalog(
        *(cluster.published(name, version) for name, version, _ in OPERATORS), *more, inline=False
    )
    cluster.team("team").subscribe("hawtio-operator", "team").subscribe(TOPOLOGY)
    for operator in OPERATORS:
        cluster.running(*operator)
    defined = {name: defined_kind(cluster.get(kinds.CRD.ref(name))) for name in RESOURCES}
    return [cluster.add(make(defined[name], "mine", "team", spec=spec)) for name, spec in RESOURCES.items()]


def assert_operators_work(cluster, resources, newcomer):
    """Looks once at what the run vouches for."""
    assert set(cluster.phases().values()) == {"Succeeded"}
    assert [cluster.get(Ref.of(each)) for each in resources] == resources
    cluster.packages()  # raises unless the API answers
    eventually(lambda: newcomer in cluster.packages(), PATIENCE)
    cluster.api.patch(Ref.of(resources[-1]), {"spec": {"durable": True}}, dry_run=True)  # by its webhook
    cluster.team(newcomer).subscribe(newcomer, newcomer).running(newcomer, namespace=newcomer)


@pytest.mark.thorough
@pytest.mark.parametrize(("old", "new"), list(permutations(RELEASES, 2)))
def test_every_pair_upgrades_and_rolls_back_under_working_operators(real, old, new):
    resources = with_published_operators(real.install(old), bundle("first"), bundle("second"))
    before = judge.state(real, old, new)
    result = real.report("upgrade", new, "--yes", *(["--allow=downgrade"] if older(new, old) else []))
    judge.assert_fresh(real, new, after=old)
    assert_operators_work(real, resources, "first")
    assert len(result.finding("operators-reinstalled")["affects"]) == len(OPERATORS)
    assert result.finding("operators-restarted")["message"].endswith(f": operators/{TOPOLOGY}.v1.15.0")
    assert "3 in all" in result.finding("operators-back")["message"]
    assert "Failed" not in result.err

    real.from_elsewhere("rollback", "--yes")
    judge.assert_restored(real, before, old, new)
    assert_operators_work(real, resources, "second")


def test_the_main_job(real):
    real.install("v0.25.0")
    with real.writing_nothing():
        assert "OLM v0.25.0 -> v0.31.0" in real.olm("plan", "v0.31.0").out
        dry_run = real.olm("upgrade", "--dry-run")
    assert "taking v0.31.0, the version last planned" in dry_run.err
    assert " 0 refused" in dry_run.out
    assert "OLM v0.31.0 is running and healthy" in real.olm("upgrade", "v0.31.0", "--yes").out
    judge.assert_fresh(real, "v0.31.0", after="v0.25.0")
    assert real.report("plan", "v0.31.0").json["steps"] == []
