"""How a run tells whoever is watching. This base class tells nobody."""

from collections.abc import Sequence

from kubectl_olm.engine.plan import Step
from kubectl_olm.kube.finding import Finding


class Events:
    def phase(self, text: str, steps: Sequence[Step] = ()) -> None:
        """A part of the run begins, with these steps to do."""

    def finished(self, step: Step, seconds: float) -> None:
        """A step is done."""

    def waiting(self, subject: str, state: str | None) -> None:
        """What a wait is stuck on; None when it is over."""

    def alert(self, finding: Finding) -> None:
        """Something that the admin should see before the run ends."""
