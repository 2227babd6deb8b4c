"""One operator in a namespace of its own, on OLM's real controllers or on simulated ones."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.sandbox.simulated_operators import OperatorControllers, owner_reference
from tests.support.bundles import catalog_text
from tests.support.cluster import eventually
from tests.support.memory.cluster import MemoryCluster
from tests.support.operators import make, namespace

_PATIENCE = 300


class Team:
    def __init__(self, cluster, name, package, flags=()):
        self.cluster, self.name, self.package, self.flags = cluster, name, package, flags
        self.api, self.is_in_memory = cluster.api, isinstance(cluster, MemoryCluster)

    def run(self, verb, *words, expect=0, **settings):
        asks = verb != "plan" and "--dry-run" not in words
        words += (*["--yes"] * asks, *["--soak=0s"] * (verb == "upgrade"))
        words += self.flags if verb in ("plan", "upgrade") else ()
        words = ("operator", verb, self.package, f"-n={self.name}", *words)
        return self.cluster.report(*words, expect=expect, **settings)

    def eventually(self, condition):
        """Does not wait in memory, where things happen only in answer to a write."""
        return eventually(condition, 0 if self.is_in_memory else _PATIENCE)

    def ref(self, kind, name=None):
        return kind.ref(name or self.package, self.name)

    def csv(self, version):
        return self.ref(CSV, f"{self.package}.v{version}")

    def versions(self):
        csvs = self.api.items(CSV, self.name, "!olm.copiedFrom")
        return {csv["spec"]["version"]: dig(csv, "status", "phase") for csv in csvs}

    def own(self, kind, name, *owners, **fields):
        """Creates an object of the user's, with ownerReferences to `owners`."""
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        fields = {"spec": claim} if kind == kinds.VOLUME_CLAIM else fields
        metadata = {"ownerReferences": [owner_reference(self.api.get(each)) for each in owners]}
        obj = make(kind, name, self.name * kind.namespaced, metadata=metadata if owners else None, **fields)
        return self.api.create(obj)

    def survivors(self, *objects):
        """Those of `objects` that exist once the garbage collector has caught up."""
        for _ in range(0 if self.is_in_memory else 3):  # it takes one level of owners at a time
            name = f"sign-{time.monotonic_ns()}"
            owner = Ref.of(self.own(kinds.CONFIG_MAP, name))
            sign = Ref.of(self.own(kinds.SECRET, name, owner))
            self.api.delete(owner)
            self.eventually(lambda sign=sign: not self.api.get(sign))
        now = ((obj, self.api.get(Ref.of(obj))) for obj in objects)
        return [
            obj
            for obj, live in now
            if uid_of(live) == uid_of(obj) and not dig(live, "metadata", "deletionTimestamp")
        ]

    def waiting_plan(self):
        def condition():
            name = dig(self.api.get(self.ref(SUBSCRIPTION)), "status", "installPlanRef", "name")
            plan = name and self.api.get(self.ref(INSTALL_PLAN, name))
            return (
                dig(plan, "status", "phase") == "RequiresApproval" and not plan["spec"]["approved"] and plan
            )

        return self.eventually(condition)


def run_stories(subtests, chosen, *arguments):
    """Prepares all stories in parallel, up to their `yield`, then runs them one at a time.

    A cluster has only one run at a time.
    """
    wanted = os.environ.get("CASE", "")
    stories = {each.__name__: each(*arguments) for each in chosen if re.search(wanted, each.__name__)}
    with ThreadPoolExecutor() as threads:
        prepared = {name: threads.submit(next, story) for name, story in stories.items()}
        for name, story in stories.items():
            with subtests.test(name):
                prepared[name].result()
                next(story, None)


def real_teams(real):
    """Returns a function that installs the first of some bundles, and offers the others."""

    def team(name, *bundles):
        package = bundles[0].package
        real.team(name).catalog(*bundles, name=name, namespace=name)
        place = {"source": name, "sourceNamespace": name, "channel": "stable"}
        real.subscribe(package, name, starting="1.0.0", approval="Manual", **place)
        real.approve(package, name).running(package, "1.0.0", name)
        real.pending_plan(package, name)
        return Team(real, name, package)

    return team


@contextmanager
def simulated_teams(cluster, folder):
    """Like `real_teams`, with simulated controllers, in memory or on a real API server."""
    is_in_memory = isinstance(cluster.install("v0.31.0"), MemoryCluster)
    controllers = OperatorControllers(cluster.api_of if is_in_memory else cluster.plane.api)

    def team(name, *bundles):
        package = bundles[0].package
        (catalog := folder / f"{name}.json").write_text(catalog_text(bundles, inline=True))
        spec = {"name": package, "channel": "stable", "source": name, "sourceNamespace": name}
        controllers.bundles[name] = bundles
        cluster.add(
            namespace(name),
            make(OPERATOR_GROUP, "group", name, spec={"targetNamespaces": [name]}),
            make(CATALOG, name, name, spec={"sourceType": "grpc"}),
            make(SUBSCRIPTION, package, name, spec=spec | {"installPlanApproval": "Manual"}),
        )
        made = Team(cluster, name, package, (f"--read-catalog={name}={catalog}",))
        made.failing = controllers.failing
        cluster.api.patch(Ref.of(made.waiting_plan()), {"spec": {"approved": True}})
        made.eventually(lambda: made.versions() == {"1.0.0": "Succeeded"} and made.waiting_plan())
        return made

    if is_in_memory:
        others = cluster.store.controllers
        cluster.store.controllers = lambda: (others(), controllers.reconcile())
        yield team
    else:
        with controllers.in_the_background():
            yield team
