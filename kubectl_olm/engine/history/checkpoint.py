"""All that is needed to finish or undo a run from another machine."""

from dataclasses import dataclass

from kubectl_olm.engine.plan import Plan
from kubectl_olm.kube.objects import Obj


@dataclass(frozen=True)
class Checkpoint:
    plan: Plan  # with the objects as they were
    baseline: Obj  # what else the subject wants to remember, as JSON
