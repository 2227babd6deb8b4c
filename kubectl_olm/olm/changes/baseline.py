"""How OLM was doing before a run, as its checkpoint keeps it."""

from dataclasses import dataclass

from kubectl_olm.engine.model import Checkpoint, Operation, Plan
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.olm.health.components import COMPONENT_NAMES


@dataclass(frozen=True, kw_only=True)
class Baseline:
    unhealthy_parts: tuple[str, ...] = ()  # a rollback does not wait for these
    ready_catalogs: tuple[Ref, ...] = ()  # these, and the operators, must come back
    working_operators: tuple[Ref, ...] = ()
    had_packages_api: bool = False
    check_images: bool = False

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Baseline":
        stored = checkpoint.baseline
        return cls(
            unhealthy_parts=tuple(stored["unhealthyParts"]),
            ready_catalogs=tuple(map(Ref.from_document, stored["readyCatalogs"])),
            working_operators=tuple(map(Ref.from_document, stored["workingOperators"])),
            had_packages_api=stored["hadPackagesApi"],
            check_images=stored["checkImages"],
        )

    def document(self) -> Obj:
        return {
            "unhealthyParts": list(self.unhealthy_parts),
            "readyCatalogs": [ref.document() for ref in self.ready_catalogs],
            "workingOperators": [ref.document() for ref in self.working_operators],
            "hadPackagesApi": self.had_packages_api,
            "checkImages": self.check_images,
        }

    def watched_parts(self, plan: Plan) -> set[str]:
        """The components that a run waits for. A rollback leaves out those that were unhealthy before.

        Without olm-operator nothing acts on packageserver's CSV, so that is then left out too.
        """
        unhealthy = self.unhealthy_parts if plan.operation is Operation.ROLLBACK else ()
        if Controller.OLM in unhealthy:
            unhealthy += COMPONENT_NAMES[2:]
        return {*COMPONENT_NAMES} - {*unhealthy}
