"""What OLM's controllers have logged about an operator."""

import re
from collections.abc import Collection

from kubectl_olm.base.text import one_line
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.chain import Chain
from kubectl_olm.olm.health.installation import own_controllers

_LINES = 5
# Writes that are retried, copies of events, and a controller that waits for every CSV's Deployment.
_NOISE = re.compile(
    r'the object has been modified|Event\(v1.ObjectReference|"controller":"operatorcondition"'
)
_NAMESPACE = re.compile(r'\bnamespace"?[=:]"?([a-z0-9-]+)')


def logged_about(snapshot: Snapshot, namespace: str, names: Collection[str]) -> tuple[str, ...]:
    mention = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, names))})(?![\w-]|\.\w)")
    lines = [
        f"{role} log: {one_line(line)}"
        for role, deployment in own_controllers(snapshot).items()
        for pod in pods_of(snapshot, deployment)
        for line in snapshot.logs.get(Ref.of(pod), ())
        if mention.search(line)
        and not _NOISE.search(line)
        and namespace in (_NAMESPACE.findall(line) or [namespace])
    ]
    grave = [line for line in lines if "level=info" not in line and "level=debug" not in line]
    return tuple(dict.fromkeys(grave or lines))[-_LINES:]


def log_lines(chain: Chain) -> tuple[str, ...]:
    plans = [name_of(chain.install_plan)] if chain.install_plan else []
    return logged_about(chain.snapshot, chain.ref.namespace, [chain.ref.name, *chain.csv_names, *plans])
