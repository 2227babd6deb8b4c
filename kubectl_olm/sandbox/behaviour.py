"""How the stand-ins behave. Tests and the demo change it while they run."""

from dataclasses import dataclass, field

from kubectl_olm.kube.objects import Obj

HANGS = 0  # no answer at all, as behind a firewall


@dataclass
class Behaviour:
    # These name pods by an OLM version, an `app` label, a label's key or a part of an image's name.
    # Of several words, such as "packageserver v0.31.0", each must fit.
    unschedulable: set[str] = field(default_factory=set)
    slow: dict[str, float] = field(default_factory=dict)  # seconds that a new pod takes to start working
    unpullable: set[str] = field(default_factory=set)
    crashing: set[str] = field(default_factory=set)
    between_crashes: set[str] = field(default_factory=set)  # ready again, for now
    misconfigured: set[str] = field(default_factory=set)

    # These name OLM versions.
    breaks_catalogs: set[str] = field(default_factory=set)
    breaks_operators: set[str] = field(default_factory=set)

    stale_seconds: float = 0.4  # how long a changed CSV still reads Succeeded
    logs: dict[str, str] = field(default_factory=dict)  # by the start of a pod's name
    packages: list[Obj] = field(default_factory=list)
    packages_api_status: int = 200  # or HANGS
