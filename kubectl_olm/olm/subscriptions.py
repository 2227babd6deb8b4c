"""Reads Subscriptions, and finds the one that the user means by a NAME."""

import shlex
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION


def read_subscriptions(cluster: ClusterReader, namespace: str | None) -> Reader:
    """One who may not list everywhere gets the context's namespace."""
    reader = Reader(cluster, namespace, lenient=True)
    everywhere = reader.items(SUBSCRIPTION, namespace or "", record_failure=bool(namespace))
    reader.items(CSV, namespace or "", record_failure=bool(namespace), cached=not namespace)
    if not reader.snapshot([everywhere]).was_refused(SUBSCRIPTION, namespace or ""):
        return reader
    if namespace:
        reader.snapshot().strict().all(SUBSCRIPTION, namespace)  # raises
    return read_subscriptions(cluster, cluster.address.namespace)


def find_subscription(cluster: ClusterReader, name: str, namespace: str | None) -> Ref:
    """By its own name, else by its package's."""
    reader = Reader(cluster, lenient=True)
    if not namespace and reader.snapshot([reader.items(SUBSCRIPTION)]).was_refused(SUBSCRIPTION):
        namespace = cluster.address.namespace
    every = reader.answer(lambda snapshot: list_unless_refused(snapshot, SUBSCRIPTION, namespace or ""))
    named = [each for each in every if name_of(each) == name]
    taken = set(map(namespace_of, named))
    named += [each for each in every if dig(each, "spec", "name") == name and namespace_of(each) not in taken]
    if len(named) > 1:
        message = f"there are several operators {name}: {join(Ref.of(each).path for each in named)}"
        raise OlmError(message, "choose one by its Subscription's name, with -n", code=Code.AMBIGUOUS_PACKAGE)
    if not named:
        reader.snapshot().strict().all(SUBSCRIPTION, namespace)  # raises if it may be there all the same
        near = get_close_matches(name, sorted(set(map(name_of, every))))
        raise OlmError(
            f"there is no operator {name} in {f'namespace {namespace}' if namespace else 'any namespace'}",
            f"did you mean {join(near)}?" if near else "kubectl olm operator list",
            code=Code.NO_SUBSCRIPTION,
        )
    return Ref.of(named[0])


def list_unless_refused(snapshot: Snapshot, kind: Kind, namespace: str) -> list[Obj]:
    """What a dump holds of them must do."""
    is_refused = snapshot.was_refused(kind, namespace)
    return (snapshot.strict() if is_refused else snapshot.lenient()).all(kind, namespace or None)


def command(verb: str, subscription: Ref, *more: str) -> str:
    return shlex.join(
        ["kubectl", "olm", *verb.split(), subscription.name, "-n", subscription.namespace, *more]
    )
