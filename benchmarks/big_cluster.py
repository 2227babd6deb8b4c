"""Fills a sandbox with operators, copied CSVs and unrelated CRDs."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from tests.support import operators
from tests.support.cluster import eventually

COPIES_EACH = 100
_STUCK_EVERY = 20
_DESCRIPTION = "What the operator does, at the length that real ones say it. " * 100


def add_operators(cluster, numbers):
    """Each has its own namespace, which also holds copies of 100 others. One in twenty is stuck."""

    def add(number):
        name = f"team-{number}"
        cluster.add(operators.namespace(name), operators.group(name))
        operator = operators.Operator(f"operator-{number}", name)
        if number % _STUCK_EVERY:
            cluster.add(*operator.installed())
        else:
            cluster.add(*operator.awaiting_approval())
        for other in range(COPIES_EACH):
            copy = operators.Operator(f"global-{other}", name).copied_csv()
            copy["spec"]["description"] = _DESCRIPTION
            cluster.api.create(copy)

    list(workers.map(add, numbers))
    deployments = lambda: cluster.api.items(kinds.DEPLOYMENT)  # noqa: E731
    eventually(lambda: all(each["status"].get("availableReplicas") for each in deployments()), 300)


def add_crds(cluster, number):
    crds = [operators.crd(f"Thing{index}", f"group{index}.example") for index in range(number)]
    list(workers.map(cluster.api.create, crds))
    eventually(lambda: cluster.get(Ref.of(crds[-1]))["status"].get("conditions"), 300)
