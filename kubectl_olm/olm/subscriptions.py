"""Reads Subscriptions, and finds the one that the user means by a NAME."""

import shlex
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, some
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION


def read_subscriptions(cluster: ClusterReader, namespace: str | None) -> Reader:
    """Reads Subscriptions and CSVs. A user who may not list everywhere gets the context's namespace."""
    reader = Reader(cluster, namespace, lenient=True)
    everywhere = reader.items(SUBSCRIPTION, namespace or "", record_failure=bool(namespace))
    reader.items(CSV, namespace or "", record_failure=bool(namespace), cached=not namespace)
    if not reader.snapshot([everywhere]).was_refused(SUBSCRIPTION, namespace or ""):
        return reader
    if namespace:
        reader.snapshot().strict().all(SUBSCRIPTION, namespace)  # raises
    return read_subscriptions(cluster, cluster.address.namespace)


def find_subscription(cluster: ClusterReader, name: str, namespace: str | None) -> Ref:
    """Reads the Subscriptions, and returns the one that NAME means."""
    home = cluster.address.namespace
    return Reader(cluster, lenient=True).answer(
        lambda snapshot: Ref.of(subscription_named(snapshot, name, namespace, home))
    )


def subscription_named(snapshot: Snapshot, name: str, namespace: str | None, home: str) -> Obj:
    """What NAME means to every command: a Subscription's own name, else its package's. Only one may match.

    Without `namespace` all are searched, or only `home` for a user who may not list them everywhere.
    """
    if not namespace and snapshot.was_refused(SUBSCRIPTION):
        namespace = home
    every = list_unless_refused(snapshot, SUBSCRIPTION, namespace or "")
    named = [each for each in every if name_of(each) == name]
    taken = set(map(namespace_of, named))
    named += [each for each in every if dig(each, "spec", "name") == name and namespace_of(each) not in taken]
    if len(named) > 1:
        message = f"there are several operators {name}: {join(Ref.of(each).path for each in named)}"
        raise OlmError(message, "choose one by its Subscription's name, with -n", code=Code.AMBIGUOUS_PACKAGE)
    if named:
        return named[0]
    snapshot.strict().all(SUBSCRIPTION, namespace)  # raises if a dump may have left it out
    seen = list(map(Ref.of, snapshot.held(SUBSCRIPTION)))
    similar = get_close_matches(name, sorted({ref.name for ref in seen}))
    near = [ref.path for ref in seen if ref.name in similar]
    raise OlmError(
        f"there is no operator {name} in {f'namespace {namespace}' if namespace else 'any namespace'}",
        f"did you mean {some(near, 5)}?" if near else "kubectl olm operator list",
        code=Code.NO_SUBSCRIPTION,
    )


def list_unless_refused(snapshot: Snapshot, kind: Kind, namespace: str) -> list[Obj]:
    """Raises if the list was forbidden. Of a dump that may be incomplete, returns what it has."""
    is_refused = snapshot.was_refused(kind, namespace)
    return (snapshot.strict() if is_refused else snapshot.lenient()).all(kind, namespace or None)


def command(verb: str, subscription: Ref, *more: str) -> str:
    """A command of this plugin on that operator, ready to paste."""
    return shlex.join(
        ["kubectl", "olm", *verb.split(), subscription.name, "-n", subscription.namespace, *more]
    )
