"""Events and log lines that belong to an object, and how much of them may be quoted."""

import re

from kubectl_olm.base.text import HIDDEN, one_line, values_are_shown
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig, grouped
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot

_MOST = 5
# Kubernetes and OLM word these events themselves, from names. A probe's or a hook's has a program's output.
_QUOTED_EVENTS = re.compile(
    r"Failed(Create|CreatePodSandBox|Mount|AttachVolume|Scheduling|ToRetrieveImagePullSecret)?|BackOff"
    r"|InspectFailed|ErrImageNeverPull|Evicted|NodeNotReady|DeadlineExceeded|BackoffLimitExceeded"
    r"|Requirements\w+|Install(Check|Component)Failed\w*|\w*OperatorGroup\w*|\w*OwnerConflict|Component\w+"
    r"|Invalid(WebhookDescription|InstallStrategy|InstallModes)|APIService\w+|BundleUnpackFailed"
    r"|ResolutionFailed"
)
# All that is ever quoted of a program's output. Only names may vary in these.
_QUOTABLE_OUTPUT = re.compile(
    r"(Error: )?(unknown flag|flag provided but not defined): --?[a-zA-Z][\w.-]*"
    r"|unknown shorthand flag(: '\w')?|(Liveness|Readiness|Startup) probe (failed|errored)"
    r"|failed (liveness|startup) probe|statuscode: [0-9]{3}|connection (refused|reset by peer)"
    r"|no such (host|file or directory)|no route to host|i/o timeout|context deadline exceeded"
    r"|TLS handshake timeout|failed to connect service|[Pp]ermission denied|exec format error"
    r"|read-only file system|no space left on device|out of memory|address already in use"
    r"|certificate (signed by unknown authority|has expired)|nil pointer dereference|\bpanic:"
    r"|leader election lost|cannot (get|list|watch|create|update|patch|delete) resource \\?\"[a-z/]+\\?\""
    r"|is forbidden|Unauthorized|no matches for kind \\?\"[A-Z][A-Za-z]+\\?\""
    r"|failed to wait for \w+ caches to sync|failed calling webhook|denied the request|exceeded quota"
    r"|violates PodSecurity|field is immutable|already exists|not found|constraints not satisfiable"
    r"|requirements were not met|failed to populate resolver cache|failed to (load or )?rebuild cache"
    r"|cache requires rebuild|integrity check failed|invalid index"
    r"|invalid (package|channel|bundle) \\?\"[a-z0-9.-]+\\?\"|multiple channel heads found in graph"
    r"|no channel head found in graph|duplicate (package|bundle)|default channel must be set"
    r"|manifest unknown"
)


def quotable_output(output: str) -> str:
    """The well-known phrases in a program's output, if any. The rest might hold credentials."""
    if values_are_shown():
        return output
    return " ... ".join(dict.fromkeys(match[0] for match in _QUOTABLE_OUTPUT.finditer(output)))


def quotable_event(event: Obj) -> Obj:
    message = str(event.get("message") or "")
    if event.get("type") == "Warning" and _QUOTED_EVENTS.fullmatch(str(event.get("reason"))):
        return event
    return event | {"message": quotable_output(message) or HIDDEN}


def events_of(snapshot: Snapshot, ref: Ref) -> list[Obj]:
    """Oldest first, each with as much of its message as may be quoted."""
    about = map(quotable_event, _events_by_object(snapshot, ref.namespace).get((ref.kind, ref.name), []))
    return sorted(about, key=lambda event: str(event.get("lastTimestamp") or event.get("eventTime")))


@per_snapshot
def _events_by_object(snapshot: Snapshot, namespace: str) -> dict[tuple[object, object], list[Obj]]:
    return grouped(
        snapshot.held(kinds.EVENT, namespace),
        lambda event: [(dig(event, "involvedObject", "kind"), dig(event, "involvedObject", "name"))],
    )


def warnings_of(snapshot: Snapshot, ref: Ref) -> tuple[str, ...]:
    warnings = (event for event in events_of(snapshot, ref) if event.get("type") == "Warning")
    lines = (
        f"event: {one_line(event.get('reason'))}: {one_line(event.get('message'))}" for event in warnings
    )
    return tuple(dict.fromkeys(lines))[-_MOST:]


def log_of(snapshot: Snapshot, pod: Ref) -> tuple[str, ...]:
    lines = map(quotable_output, snapshot.logs.get(pod, ()))
    return tuple(dict.fromkeys(f"log: {one_line(line)}" for line in lines if line.strip()))[-_MOST:]


def quoted(status: Obj) -> str:
    """A condition or a status, in its author's own words. Of a container's, only the quotable part."""
    if "exitCode" in status:
        status = status | {"message": quotable_output(str(status.get("message") or ""))}
    parts = (one_line(status[key]) for key in ("reason", "message") if status.get(key))
    return ": ".join(parts) or "no reason given"
