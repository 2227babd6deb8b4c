"""How the time of the commands that read every operator grows with their number. It needs no cluster.

Each operator but the first requires the package before it, which also makes OLM v1 refuse it. Of every ten,
one has a pod in a crash loop, and one has an upgrade that waits for approval.
"""

import json
import os
from itertools import product

from benchmarks.measuring import Row, Side, in_turn
from benchmarks.operators import big_catalog
from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.properties import PROPERTIES
from tests.support.bundles import bundle
from tests.support.cluster_upgrades import installed_from, openshift
from tests.support.dumps import kubectl_list
from tests.support.memory.cluster import MemoryCluster
from tests.support.operators import Operator, catalog, event, group, make, namespace, pod, rolled_out
from tests.support.subscription_files import wanted, write_files

FEW, MANY, LIMIT = 200, 2000, 12
LAYOUTS = {"one namespace": MANY, "a namespace each": 1}
COMMANDS = {  # with their exit codes
    "doctor": 1,
    "doctor op-1": 0,
    "operator list": 0,
    "readiness --kubernetes=1.35": 0,
    "readiness --olm-v1": 1,
}
_CRASHES, _WAITS = 3, 5  # the last digit of its number
_PLANNED_FROM = ("OperatorGroup", "Subscription", "ClusterServiceVersion", "InstallPlan")
_VERSIONS = ("1.0.0", "1.1.0")


def _properties(number, version, chain):
    """Each needs the one before it, in chains of that length."""
    api = {"group": f"op-{number}.example.com", "kind": "Thing", "version": "v1"}
    needed = {"packageName": f"op-{number - 1}", "versionRange": ">=1.0.0"}
    return [
        {"type": "olm.package", "value": {"packageName": f"op-{number}", "version": version}},
        {"type": "olm.gvk", "value": api},
        *([{"type": "olm.package.required", "value": needed}] if number % chain else []),
    ]


def _catalog(size, chain=MANY):
    for number in range(size):
        name = f"op-{number}"
        old, new = (f"{name}.v{version}" for version in _VERSIONS)
        yield {"schema": "olm.package", "name": name, "defaultChannel": "stable"}
        entries = [{"name": old}, {"name": new, "replaces": old}]
        yield {"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}
        for csv, version in zip((old, new), _VERSIONS, strict=True):
            yield {
                "schema": "olm.bundle",
                "package": name,
                "name": csv,
                "properties": _properties(number, version, chain),
            }


def _csv(number, operator, chain):
    owned = [{"name": f"things.{operator.name}.example.com", "kind": "Thing", "version": "v1"}]
    csv = operator.csv(spec={"customresourcedefinitions": {"owned": owned}})
    properties = json.dumps({"properties": _properties(number, operator.version, chain)})
    return csv | {"metadata": csv["metadata"] | {"annotations": {PROPERTIES: properties}}}


def _step(csv):
    resource = {"kind": CSV.name, "name": csv["metadata"]["name"], "manifest": json.dumps(csv)}
    resource |= {
        "group": CSV.group,
        "version": "v1alpha1",
        "sourceName": Operator.catalog,
        "sourceNamespace": "olm",
    }
    return {"resolving": resource["name"], "resource": resource, "status": "Unknown"}


def _workloads(operator, *, crashes):
    def owned_by(obj, owner):
        return obj | {"metadata": obj["metadata"] | {"ownerReferences": [Ref.of(owner).document()]}}

    name, namespace, deployment = operator.name, operator.namespace, rolled_out(operator.deployment())
    deployment["status"]["availableReplicas"] = int(not crashes)
    replica_set = owned_by(make(kinds.REPLICA_SET, f"{name}-1", namespace), deployment)
    failure = {"waiting": {"reason": "CrashLoopBackOff"}, "ended": {"exitCode": 1}, "restarts": 5}
    own = owned_by(pod(f"{name}-1-a", namespace, {"name": name}, **(failure if crashes else {})), replica_set)
    return [deployment, replica_set, own, *[event(Ref.of(own), "BackOff", "Back-off restarting")] * crashes]


def _namespace(name, numbers, chain=MANY):
    """As OLM does it, one InstallPlan holds all the upgrades that wait."""
    yield group(name)
    waiting = []
    for number in numbers:
        old, new = (Operator(f"op-{number}", name, version) for version in _VERSIONS)
        csv = _csv(number, old, chain)
        yield from (csv, old.install_plan(plan=[_step(csv)]))
        yield from _workloads(old, crashes=number % 10 == _CRASHES)
        if number % 10 == _WAITS:
            waiting.append(_step(_csv(number, new, chain)))
            status = {"installedCSV": old.csv_name, "currentCSV": new.csv_name, "state": "UpgradePending"}
            yield old.subscription(
                spec={"installPlanApproval": "Manual"}, installPlanRef={"name": "next"}, **status
            )
        else:
            yield old.installed()[0]
    if waiting:
        names = [each["resolving"] for each in waiting]
        spec = {"approval": "Manual", "approved": False, "clusterServiceVersionNames": names}
        yield make(
            INSTALL_PLAN,
            "next",
            name,
            spec=spec,
            status={"phase": "RequiresApproval", "catalogSources": [], "plan": waiting},
        )


def write_inputs(folder, size, per_namespace):
    """Returns the flags that name the dump and the catalog."""
    objects = [*MemoryCluster(None).install("v0.31.0").store.objects.values(), catalog(Operator.catalog)]
    # OLM installs a whole chain in each namespace that needs it, so a long one would grow the answer itself.
    chain = max(per_namespace, 5)
    for first in range(0, size, per_namespace):
        objects += _namespace(f"team-{first}", range(first, min(first + per_namespace, size)), chain)
    dump, index = folder / f"dump-{size}.json", folder / f"catalog-{size}.json"
    dump.write_text(json.dumps(kubectl_list(objects)))
    index.write_text("\n".join(map(json.dumps, _catalog(size, chain))))
    return [f"--snapshot={dump}", f"--read-catalog={Operator.catalog}={index}"]


def plan_all(bench):
    """On an API server, with 100 operators in one namespace that each have a hop."""
    cluster, size = bench.cluster.wipe().install("v0.31.0"), 100
    with cluster.sandbox.pause:
        objects = (each for each in _namespace("team", range(size)) if each["kind"] in _PLANNED_FROM)
        cluster.add(namespace("team"), *objects)
        (index := cluster.new_home() / "catalog.json").write_text("\n".join(map(json.dumps, _catalog(size))))
        flag = f"--read-catalog={Operator.catalog}={index}"
        one, every = (bench.plugin("olm", "operator", "plan", words, flag) for words in ("op-50", "--all"))
        for build in bench.builds:
            samples = in_turn({"one": one[build], "all": every[build]}, bench.rounds)
            yield Row("`operator plan --all`", build, samples["all"], samples["one"], 3)


def diff(bench):
    """100 operators in ten namespaces, each at the version of its file."""
    cluster, files = bench.cluster.wipe().install("v0.31.0"), []
    with cluster.sandbox.pause:
        for first in range(0, 100, 10):
            objects = list(_namespace(name := f"team-{first}", range(first, first + 10)))
            cluster.add(namespace(name), *(each for each in objects if each["kind"] in _PLANNED_FROM))
            files += (
                wanted(f"op-{number}", "1.0.0", name, f"olm/{Operator.catalog}")
                for number in range(first, first + 10)
            )
        flag = write_files(cluster.new_home(), *files)
        cluster.kubectl("apply", flag)
        yield from bench.compare(
            "`operator diff`", bench.plugin("olm", "operator", "diff", flag), bench.kubectl(["diff", flag]), 1
        )


def schedule(builds, scratch, rounds):
    """100 operators over three catalogs, each of which has dropped the versions that run. No cluster."""
    objects, flags = [catalog("main", "team"), group("team"), openshift(18)], ["--openshift=4.20"]
    objects += (obj for number in range(100) for obj in installed_from(bundle(f"filler-{number}")))
    for stage in range(3):
        text = "\n".join(map(json.dumps, big_catalog(first=stage * 5)))
        (file := scratch / f"catalog-4.{18 + stage}.json").write_text(text)
        flags.append(f"--next-catalog=4.{18 + stage}:main={file}" if stage else f"--read-catalog=main={file}")
    dumps = {"all": objects, "one": [*objects[:3], *installed_from(bundle("filler-0", "1.19.0"))]}
    for name, own in dumps.items():
        (scratch / f"{name}.json").write_text(json.dumps(kubectl_list(own)))
    for build, folder in builds.items():
        words = [folder / "kubectl-olm", "readiness", *flags]
        sides = {
            name: Side([[*words, f"--snapshot={scratch / name}.json"]], dict(os.environ), int(name == "all"))
            for name in dumps
        }
        samples = in_turn(sides, rounds)
        yield Row("`readiness`, three catalogs", build, samples["all"], samples["one"], 1.5)


def many_operators(builds, scratch, rounds):
    for layout, per_namespace in LAYOUTS.items():
        flags = {size: write_inputs(scratch, size, per_namespace) for size in (FEW, MANY)}
        for (command, code), (build, folder) in product(COMMANDS.items(), builds.items()):
            words = [folder / "kubectl-olm", *command.split()]
            used = 1 if command.startswith("doctor") else 2  # it reads no catalog
            sides = {size: Side([[*words, *flags[size][:used]]], dict(os.environ), code) for size in flags}
            samples = in_turn(sides, rounds)
            yield Row(f"`{command}`, {layout}", build, samples[MANY], samples[FEW], LIMIT, "cpu_seconds")
