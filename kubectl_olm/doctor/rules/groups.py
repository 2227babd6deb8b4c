"""A namespace's OperatorGroup: missing, doubled, or unsuitable."""

import json

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.doctor.advice import delete_alone
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, error, patch
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, annotations_of, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import per_snapshot
from kubectl_olm.olm.csvs import install_again
from kubectl_olm.olm.groups import blames_its_group, install_modes, modes_needed_by
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP
from kubectl_olm.olm.operators import OlmSnapshot

_OLMS_OWN = ("olm-operators", "global-operators", "openshift-cluster-monitoring")


@per_snapshot
def group_finding(snapshot: OlmSnapshot, namespace: str) -> Finding | None:
    """None, or more than one. They are counted here, since OLM often does not report that."""
    groups = snapshot.all(OPERATOR_GROUP, namespace)
    if len(groups) == 1 or not snapshot.knows(OPERATOR_GROUP, namespace):
        return None
    ref, names = kinds.NAMESPACE.ref(namespace), f" ({join(map(name_of, groups))})" if groups else ""
    message = f"namespace {namespace} has {count(len(groups), 'OperatorGroup')}{names}"
    message += ", and OLM installs operators only where there is one"
    if not groups:
        return error(Code.NO_OPERATOR_GROUP, message, ref, _make_group(snapshot, namespace))
    in_use = {annotations_of(csv).get("olm.operatorGroup") for csv in snapshot.all(CSV, namespace)}
    first, *later = sorted(
        groups,
        key=lambda each: (
            name_of(each) not in _OLMS_OWN,
            -snapshot.age_of(each),
            name_of(each) not in in_use,
        ),
    )
    # OLM takes minutes to notice that a group has gone.
    failed = [csv for csv in snapshot.all(CSV, namespace) if blames_its_group(map_at(csv, "status"))]
    commands = [delete_alone(Ref.of(each)) for each in later] + [
        install_again(Ref.of(each)) for each in failed
    ]
    which = "OLM's own" if name_of(first) in _OLMS_OWN else "the oldest"
    fix = f"keep {name_of(first)}, {which}: {' && '.join(commands)}"
    return error(Code.TOO_MANY_OPERATOR_GROUPS, message, ref, fix)


def _make_group(snapshot: OlmSnapshot, namespace: str) -> str:
    """The command that creates the narrowest OperatorGroup that suits every operator there."""
    modes = [install_modes(map_at(csv, "spec")) for csv in snapshot.in_namespace(namespace).csvs]
    modes = modes or [
        operator.channel.modes if operator.channel else () for operator in snapshot.operators(namespace)
    ]
    own = all("OwnNamespace" in each for each in modes)
    group = {
        "apiVersion": OPERATOR_GROUP.api_version,
        "kind": OPERATOR_GROUP.name,
        "metadata": {"name": "default"},
        "spec": {"targetNamespaces": [namespace]} if own else {},
    }
    scope = "this namespace only" if own else "all namespaces"
    text = json.dumps(group, separators=(",", ":"))
    return f"for operators that watch {scope}: echo '{text}' | kubectl create -n {namespace} -f -"


def unsupported_mode(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    ref, groups = Ref.of(csv), snapshot.all(OPERATOR_GROUP, namespace_of(csv))
    supported = install_modes(map_at(csv, "spec"))
    if len(groups) != 1 or not supported:
        return None
    group, needed = Ref.of(groups[0]), modes_needed_by(groups[0])
    if needed <= set(supported):
        return None
    message = f"{group} selects {' and '.join(sorted(needed))}"
    message += f", but {ref} supports only the install modes {one_line(join(supported))}"
    operator = snapshot.operator_of(ref)
    shares = any(
        each not in (operator.csvs if operator else [csv])
        for each in snapshot.in_namespace(ref.namespace).csvs
    )
    fix = "install it in a namespace of its own, with an OperatorGroup that suits it"
    if not shares and group.name not in _OLMS_OWN:
        if "OwnNamespace" in supported:
            fix = f"have it watch its own namespace only: {_retarget(group, [ref.namespace])}"
        elif "AllNamespaces" in supported:
            fix = (
                f"if it may watch all namespaces, with its RBAC permissions in each: {_retarget(group, None)}"
            )
    return error(Code.UNSUPPORTED_INSTALL_MODE, message, group, fix, [quoted(map_at(csv, "status"))])


def _retarget(group: Ref, targets: list[str] | None) -> str:
    return patch(group, spec={"targetNamespaces": targets, "selector": None})
