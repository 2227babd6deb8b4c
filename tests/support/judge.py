"""Checks a cluster against the API server and the release's files alone, never with the planner."""

import copy
import json
from functools import cache

import yaml

from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import on_conflict
from kubectl_olm.kube.objects import dig, is_true, list_at
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.sandbox.kubectl_install import why_olm_is_not_ready

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
FINALIZER = "operators.coreos.com/csv-cleanup"
CONTROLLERS = {"olm", "catalog", "kube-controller-manager", "kube-apiserver"}
_CONTROLLER_PREFIXES = (
    "olm.operator",
    "olm.targetNamespaces",
    "olm.providedAPIs",
    "deployment.kubernetes.io/",
)


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if not each[0].endswith((":timestamp", ":value"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def documents(text):
    return list(filter(None, yaml.load_all(text, _Loader)))


@cache
def manifests(release):
    files = (documents((release / name).read_text()) for name in ("crds.yaml", "olm.yaml"))
    return {Ref.of(obj): obj for objects in files for obj in objects}


def content(obj):
    """An object without what the API server adds, or what olm-operator is known to rewrite."""
    kept = {key: value for key, value in obj.items() if key not in ("metadata", "status", "secrets")}
    kept.setdefault("spec", {})  # what is left of a newer schema's default
    for field in ("labels", "annotations"):
        marks = obj["metadata"].get(field, {})
        kept[field] = {key: value for key, value in marks.items() if not key.startswith(_CONTROLLER_PREFIXES)}
    if obj["kind"] == CSV.name:
        spec = kept["spec"] = copy.deepcopy(kept["spec"])
        spec["version"] = spec["version"].removeprefix("v")
        spec.setdefault("customresourcedefinitions", {})
        spec.setdefault("cleanup", {"enabled": False})
        for deployment in spec["install"]["spec"]["deployments"]:
            deployment["spec"]["template"].get("metadata", {}).pop("creationTimestamp", None)
    return kept


def managers(obj):
    entries = obj["metadata"].get("managedFields", [])
    return [each for each in entries if not each.get("subresource") and each["manager"] not in CONTROLLERS]


def live_objects(cluster, refs):
    refs = list(refs)
    return dict(zip(refs, workers.map(cluster.get, refs), strict=True))


def state(cluster, *tags):
    """All that a rollback must restore, of every object of these releases."""

    def recorded(obj):
        owners = sorted(json.dumps(each | {"time": None}, sort_keys=True) for each in managers(obj))
        return content(obj) | {"owners": owners, "finalizers": obj["metadata"].get("finalizers")}

    refs = {ref for tag in tags for ref in manifests(cluster.source / tag)}
    return {str(ref): recorded(obj) for ref, obj in live_objects(cluster, refs).items() if obj}


def uids(cluster, tag):
    live = live_objects(cluster, manifests(cluster.source / tag))
    return {ref: obj["metadata"]["uid"] for ref, obj in live.items() if obj}


def differences(expected, actual, path=""):
    """Where two values differ. A failed comparison of whole CRDs would be unreadable."""
    if expected == actual:
        return []
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        expected, actual = dict(enumerate(expected)), dict(enumerate(actual))
    if isinstance(expected, dict) and isinstance(actual, dict):
        pairs = ((expected.get(key), actual.get(key), f"{path}/{key}") for key in {**expected, **actual})
        return [line for pair in pairs for line in differences(*pair)]
    return [f"{path}: expected {str(expected)[:200]}, found {str(actual)[:200]}"]


def fresh_contents(cluster, tag, without=()):
    """A dry-run replace shows what the API server would make of each manifest alone."""
    wanted = {ref: obj for ref, obj in manifests(cluster.source / tag).items() if ref not in without}

    def replaced(ref):
        live = cluster.get(ref)
        assert live, f"{ref} is missing"
        metadata = wanted[ref]["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
        return content(cluster.api.replace(wanted[ref] | {"metadata": metadata}, dry_run=True))

    def with_retries(ref):
        return on_conflict(cluster.api, lambda: replaced(ref))

    return dict(zip(wanted, workers.map(with_retries, wanted), strict=True))


def _is_up(pod):
    """A controller's clean restart comes after it was ready, so it may go on after a correct run."""
    exits = [
        dig(each, "lastState", "terminated", "exitCode")
        for each in list_at(pod, "status", "containerStatuses")
    ]
    return is_true(pod, "Ready") or exits == [0]


def assert_running(cluster):
    """Looks once: waiting here would hide a run that ended too early."""
    cluster.sandbox.cache.refresh_all()
    assert not (reason := why_olm_is_not_ready(cluster.sandbox, _is_up)), reason


def not_pruned(cluster, old, new):
    dropped = manifests(cluster.source / old).keys() - manifests(cluster.source / new).keys()
    return [ref for ref in dropped if cluster.get(ref) and not kinds.CRD.matches(ref)]


def assert_fresh(cluster, tag, after=None, without=()):
    """Equal to a fresh install of `tag`, with nothing left of the installer or of the release `after`."""
    assert_running(cluster)
    expected = fresh_contents(cluster, tag, without)
    for ref, live in live_objects(cluster, expected).items():
        assert live, f"{ref} is missing"
        assert not (found := differences(expected[ref], content(live), str(ref))), found
        owners = [(each["manager"], each["operation"]) for each in managers(live)]
        assert owners in ([], [("kubectl-olm", "Apply")]), f"{ref}: {owners}"
    assert not (left := not_pruned(cluster, after or tag, tag)), left


def assert_restored(cluster, before, *tags):
    assert_running(cluster)
    assert not (found := differences(before, state(cluster, *tags))), found


def cluster_wide_objects(cluster):
    """Of the kinds that OLM makes outside its own namespaces, without the API server's own."""
    made = (kinds.NAMESPACE, kinds.CRD, kinds.API_SERVICE, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING)
    made += (kinds.ROLE, kinds.ROLE_BINDING, kinds.VALIDATING_WEBHOOK, kinds.MUTATING_WEBHOOK)
    labels = "!kube-aggregator.kubernetes.io/automanaged"
    return {
        Ref.of(obj) for kind in made for obj in cluster.api.items(kind, labels=labels, metadata_only=True)
    }
