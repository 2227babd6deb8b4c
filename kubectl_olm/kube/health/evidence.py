"""Events and log lines that belong to an object."""

from kubectl_olm.base.text import one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot

_MOST = 5


def events_of(snapshot: Snapshot, ref: Ref) -> list[Obj]:
    """Oldest first."""
    about = (
        event
        for event in snapshot.held(kinds.EVENT, ref.namespace)
        if (dig(event, "involvedObject", "kind"), dig(event, "involvedObject", "name"))
        == (ref.kind, ref.name)
    )
    return sorted(about, key=lambda event: str(event.get("lastTimestamp") or event.get("eventTime")))


def warnings_of(snapshot: Snapshot, ref: Ref) -> tuple[str, ...]:
    warnings = (event for event in events_of(snapshot, ref) if event.get("type") == "Warning")
    lines = (
        f"event: {one_line(event.get('reason'))}: {one_line(event.get('message'))}" for event in warnings
    )
    return tuple(dict.fromkeys(lines))[-_MOST:]


def log_of(snapshot: Snapshot, pod: Ref) -> tuple[str, ...]:
    return tuple(f"log: {one_line(line)}" for line in snapshot.logs.get(pod, ()) if line.strip())[-_MOST:]


def quoted(status: Obj) -> str:
    """A condition or a status, in its author's own words."""
    return (
        ": ".join(one_line(status[key]) for key in ("reason", "message") if status.get(key))
        or "no reason given"
    )
