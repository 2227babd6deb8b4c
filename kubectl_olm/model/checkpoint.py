"""All that is needed to finish or undo a run from another machine."""

from dataclasses import dataclass

from kubectl_olm.model.plan import Plan
from kubectl_olm.model.ref import Ref


@dataclass(frozen=True)
class Checkpoint:
    plan: Plan
    unhealthy_parts: tuple[str, ...] = ()  # a rollback does not wait for these
    ready_catalogs: tuple[Ref, ...] = ()  # these, and the operators, must come back
    working_operators: tuple[Ref, ...] = ()
    had_packages_api: bool = False
    check_images: bool = True
