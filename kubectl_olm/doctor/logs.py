"""What OLM's controllers have logged about an operator."""

import re
from collections.abc import Collection

from kubectl_olm.base.text import one_line, values_are_shown
from kubectl_olm.kube.health.evidence import quotable_output
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.controllers import own_controllers
from kubectl_olm.olm.operators import Operator

_LINES = 5
# Writes that are retried, copies of events, and a controller that waits for every CSV's Deployment.
_NOISE = re.compile(
    r'the object has been modified|Event\(v1.ObjectReference|"controller":"operatorcondition"'
)
_NAMESPACE = re.compile(r'\bnamespace"?[=:]"?([a-z0-9-]+)')
_LEVEL = re.compile(r"\blevel=(debug|info|warning|error|fatal)\b")
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")


def quotable_line(line: str, names: Collection[str], namespaces: Collection[str]) -> str:
    """What may be quoted of a log line: its level, these names, and known phrases. Empty if irrelevant."""
    mentioned = sorted({word for word in _NAME.findall(line) if word in names})
    named = _NAMESPACE.findall(line)
    places = sorted({each for each in named if each in namespaces})
    if not mentioned or _NOISE.search(line) or (named and not places):
        return ""
    if values_are_shown():
        return line
    level = _LEVEL.search(line)
    parts = [level and level[0], *(f"namespace={each}" for each in places), *mentioned, quotable_output(line)]
    return " ".join(filter(None, parts))


def logged_about(snapshot: Snapshot, namespace: str, names: Collection[str]) -> tuple[str, ...]:
    lines = [
        f"{role} log: {one_line(quote)}"
        for role, deployment in own_controllers(snapshot).items()
        for pod in pods_of(snapshot, deployment)
        for line in snapshot.logs.get(Ref.of(pod), ())
        if quotable_output(line) and (quote := quotable_line(line, names, [namespace]))
    ]
    serious = [line for line in lines if "level=info" not in line and "level=debug" not in line]
    return tuple(dict.fromkeys(serious or lines))[-_LINES:]


def log_lines(operator: Operator) -> tuple[str, ...]:
    plans = [name_of(operator.install_plan)] if operator.install_plan else []
    names = [operator.ref.name, *operator.csv_names, *plans]
    return logged_about(operator.snapshot, operator.ref.namespace, names)
