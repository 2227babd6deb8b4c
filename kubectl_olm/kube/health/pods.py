"""Why a pod does not run."""

from dataclasses import KW_ONLY, dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.kube.finding import Finding, Severity, kubectl
from kubectl_olm.kube.health.evidence import events_of, log_of, quotable_output, quoted, warnings_of
from kubectl_olm.kube.objects import Obj, condition, containers, dig, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot

_PULL_FAILURES = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "RegistryUnavailable",
)
_START_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_NO_SUCH_IMAGE = ("not found", "manifest unknown", "InvalidImageName", "ErrImageNeverPull")
_UNKNOWN_FLAG = ("unknown flag", "unknown shorthand flag", "flag provided but not defined")
_SURE_AFTER_RESTARTS = 3


@dataclass(frozen=True)
class PodFailure:
    code: Code
    ref: Ref
    summary: str
    advice: str
    container: str = ""
    _: KW_ONLY
    lasting: bool = False  # waiting will not fix it
    may_pass: bool = False  # however long it has lasted: an autoscaler takes minutes to add a node
    restarted: bool = False  # the log that explains it is the previous container's

    def finding(self, snapshot: Snapshot) -> Finding:
        look = kubectl("logs", self.ref, "--previous") if self.restarted else kubectl("describe", self.ref)
        evidence = warnings_of(snapshot, self.ref) + log_of(snapshot, self.ref)
        message = f"{self.ref} {self.summary}"
        return Finding(self.code, Severity.ERROR, message, self.ref, f"{self.advice}; see: {look}", evidence)


def container_states(pod: Obj) -> list[Obj]:
    return [*list_at(pod, "status", "initContainerStatuses"), *list_at(pod, "status", "containerStatuses")]


def is_finished(pod: Obj) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def failure_of(snapshot: Snapshot, pod: Obj) -> PodFailure | None:
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        summary = f"cannot be scheduled: {quoted(scheduled)}"
        advice = "make room, or change its node selector or tolerations"
        return PodFailure(Code.UNSCHEDULABLE, Ref.of(pod), summary, advice, may_pass=True)
    for state in container_states(pod):
        if not state.get("ready") and (
            found := _cannot_start(pod, state) or _keeps_dying(snapshot, pod, state)
        ):
            return found
    return None


def _image(pod: Obj, state: Obj) -> str:
    declared = (
        each.get("image") for each in containers(pod["spec"]) if each.get("name") == state.get("name")
    )
    return one_line(next(declared, state.get("image")))


def _cannot_start(pod: Obj, state: Obj) -> PodFailure | None:
    waiting, ref = map_at(state, "state", "waiting"), Ref.of(pod)
    cause = quoted(waiting)
    if waiting.get("reason") in _PULL_FAILURES:
        summary = f"cannot pull image {_image(pod, state)} ({cause})"
        advice = "check that the registry has the image and that the pull secrets open it"
        lasting = any(sign in cause for sign in _NO_SUCH_IMAGE)
        return PodFailure(Code.IMAGE_PULL, ref, summary, advice, lasting=lasting)
    if waiting.get("reason") in _START_FAILURES:
        summary = f"cannot start image {_image(pod, state)} ({cause})"
        advice = "supply what the message asks for, or correct the pod's settings"
        return PodFailure(Code.CONTAINER_CONFIG, ref, summary, advice, lasting="non-numeric user" in cause)
    return None


def has_crashed(state: Obj) -> bool:
    ended = _last_exit(state)
    clean = ended.get("exitCode") == 0 and ended.get("reason") != "OOMKilled"
    return not clean and bool(ended or _is_backing_off(state))


def _last_exit(state: Obj) -> Obj:
    return map_at(state, "state", "terminated") or map_at(state, "lastState", "terminated")


def _is_backing_off(state: Obj) -> bool:
    return bool(dig(state, "state", "waiting", "reason") == "CrashLoopBackOff")


def _keeps_dying(snapshot: Snapshot, pod: Obj, state: Obj) -> PodFailure | None:
    ref, name, restarts = Ref.of(pod), str(state.get("name")), state.get("restartCount") or 0
    ended = _last_exit(state)
    said = [quotable_output(each) for each in (str(ended.get("message") or ""), *snapshot.logs.get(ref, ()))]
    probes = [each for each in events_of(snapshot, ref) if "probe" in str(each.get("message")).lower()]
    killed_by_probe = any(each.get("reason") == "Killing" for each in probes) or (
        ended.get("exitCode") in (0, 137, 143) and any("Readiness" not in each["message"] for each in probes)
    )
    on_purpose = name in snapshot.clean_exits
    keeps_exiting = restarts > 1 and (killed_by_probe or not on_purpose)
    if not (has_crashed(state) or keeps_exiting):
        return None
    how = f"container {name}, image {_image(pod, state)}, exit code {ended.get('exitCode', 'unknown')}"
    how += f", {restarts} restarts{', CrashLoopBackOff' if _is_backing_off(state) else ''}"
    if ended.get("reason") == "OOMKilled":
        code, what = Code.OUT_OF_MEMORY, "is killed for lack of memory (OOMKilled)"
        advice = "raise its memory limit"
    elif flag := next((line for line in said if any(sign in line for sign in _UNKNOWN_FLAG)), None):
        code = Code.IMAGE_OUT_OF_STEP
        what = f"runs an image that is out of step with its manifest: {one_line(flag)}"
        advice = "use the image of the same release as the manifest"
    elif killed_by_probe:
        code, what = Code.PROBE_FAILED, f"is killed by a failing probe: {one_line(probes[-1]['message'])}"
        advice = "it starts or answers too slowly; give it more CPU, or less to load"
    else:
        last_line = f": {one_line(said[0].strip().splitlines()[-1])}" if said[0].strip() else ""
        code, what, advice = Code.CRASH_LOOP, f"crashes{last_line}", "correct what its log reports"
    restarted = restarts > 0 and not map_at(state, "state", "terminated")
    lasting = restarts >= _SURE_AFTER_RESTARTS
    return PodFailure(code, ref, f"{what} ({how})", advice, name, lasting=lasting, restarted=restarted)
