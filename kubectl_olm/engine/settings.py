"""The admin's choices: the options that shape a plan, and the limits of a run."""

import math
import threading
from dataclasses import dataclass, field

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.objects import Obj


class InterruptedRunError(OlmError):
    """Stops a run without a rollback; `resume` or `rollback` take it from there."""


class LockLostError(InterruptedRunError):
    """Another run holds the lock, so not even our run's record may be written."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    timeout: float = math.inf  # of each wait
    roll_back: bool = True  # after a failure
    reason: str | None = None  # --reason, for the run's record
    stop: threading.Event = field(default_factory=threading.Event)  # ends the run at its next safe point

    def check(self) -> None:
        if self.stop.is_set():
            raise InterruptedRunError("stopped on request", code=Code.INTERRUPTED)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The admin's choices that shape a plan."""

    allow: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    on_conflict: str | None = None
    reset: bool = False
    image_mirrors: tuple[tuple[str, str], ...] = ()
    crds_only: bool = False
    approve_only: bool = False  # write nothing that a GitOps tool applies

    def document(self) -> Obj:
        return {
            "allow": list(self.allow),
            "skip": list(self.skip),
            "onConflict": self.on_conflict,
            "reset": self.reset,
            "imageMirrors": dict(self.image_mirrors),
        } | {
            key: True for key, on in (("crdsOnly", self.crds_only), ("approveOnly", self.approve_only)) if on
        }

    def words(self) -> list[str]:
        """The same choices as command-line flags."""
        flags = [*(("allow", code) for code in self.allow), *(("skip", name) for name in self.skip)]
        flags += [("image-mirror", "=".join(pair)) for pair in self.image_mirrors]
        flags += [("on-conflict", self.on_conflict)] if self.on_conflict else []
        switches = ["--reset"] * self.reset + ["--crds-only"] * self.crds_only
        return [*switches, *(f"--{name}={value}" for name, value in flags)]

    @classmethod
    def from_document(cls, document: Obj) -> "Options":
        return cls(
            allow=tuple(document.get("allow", ())),
            skip=tuple(document.get("skip", ())),
            on_conflict=document.get("onConflict"),
            reset=document.get("reset", False),
            image_mirrors=tuple(document.get("imageMirrors", {}).items()),
            crds_only=document.get("crdsOnly", False),
            approve_only=document.get("approveOnly", False),
        )
