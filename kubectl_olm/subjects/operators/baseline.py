"""An operator as it was before a run, as the checkpoint keeps it. A rollback needs no catalog."""

from dataclasses import dataclass

from kubectl_olm.engine.model import Checkpoint
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref


@dataclass(frozen=True, kw_only=True)
class Before:
    subscription: Obj | None  # before a preparation too; None if the run installs the operator
    csv: Obj | None = None
    crds: tuple[Obj, ...] = ()  # that the run may change
    parts: tuple[Obj, ...] = ()  # see parts.py
    data: tuple[Obj, ...] = ()  # what a removal deletes besides
    created: tuple[Ref, ...] = ()  # cluster-wide objects, and an install's OperatorGroup
    new_csv: str | None = None
    install_plan: str | None = None
    others: tuple[str, ...] = ()  # the CSVs of the same approval
    was_automatic: bool = False  # when the command began

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Before":
        stored = checkpoint.baseline
        return cls(
            subscription=stored["subscription"],
            csv=stored["csv"],
            crds=tuple(stored["crds"]),
            parts=tuple(stored["parts"]),
            data=tuple(stored["data"]),
            created=tuple(map(Ref.from_document, stored["created"])),
            new_csv=stored["newCsv"],
            install_plan=stored["installPlan"],
            others=tuple(stored["others"]),
            was_automatic=stored["wasAutomatic"],
        )

    def document(self) -> Obj:
        return {
            "subscription": self.subscription,
            "csv": self.csv,
            "crds": self.crds,
            "parts": self.parts,
            "data": self.data,
            "created": [ref.document() for ref in self.created],
            "newCsv": self.new_csv,
            "installPlan": self.install_plan,
            "others": self.others,
            "wasAutomatic": self.was_automatic,
        }
