"""One container as a process: in its pod's network, under a root of its own, restarted when it exits."""

import http.client
import os
import shlex
import ssl
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.sandbox.processes import Processes
from kubectl_olm.sandbox.real.network import GATEWAY
from kubectl_olm.sandbox.real.programs import ImageContents
from kubectl_olm.sandbox.real.volumes import env_of, expand_variables

# The kubelet's back-off under ReduceDefaultCrashLoopBackOffDecay. Its default is 10 s, up to 300 s.
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 1, 60
_PROBE_UNTIL_READY = 1.0
_TERMINATION_MESSAGE_LENGTH = 2048


@dataclass(frozen=True, kw_only=True)
class PodContext:
    """What the containers of one pod share."""

    pod: Obj
    folder: Path
    address: str
    netns_pid: int
    variables: Mapping[str, str]
    processes: Processes
    stop: threading.Event


class Container:
    def __init__(self, context: PodContext, spec: Obj, contents: ImageContents) -> None:
        self._context, self._spec, self._contents = context, spec, contents
        self._root = context.folder / "roots" / spec["name"]
        self._variables = {**contents.variables, **context.variables, **env_of(context.pod, spec)}
        self._restarts = 0
        self._last_state: Obj = {}
        self.status: Obj = {}  # replaced whole, since another thread reads it

    def log(self, *, previous: bool) -> str:
        waits = "waiting" in map_at(self.status, "state")
        path = self._log_file(self._restarts - (previous and not waits))
        return path.read_text(errors="replace") if path.exists() else ""

    def run(self) -> None:
        """Returns once it has finished for good, or its pod is stopped."""
        for folder in ("tmp", "dev", "etc"):
            (self._root / folder).mkdir(parents=True)
        (self._root / "dev/urandom").touch()
        (self._root / "etc/resolv.conf").write_text(f"nameserver {GATEWAY}\n")
        (self._root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        policy, stop = self._context.pod["spec"]["restartPolicy"], self._context.stop
        while True:
            ended = {"terminated": self._run_once()}
            has_failed = ended["terminated"]["exitCode"]
            if stop.is_set() or policy == "Never" or (policy != "Always" and not has_failed):
                self._set_status(ended)
                return
            self._last_state = ended
            if self._restarts:
                pause = min(_FIRST_BACK_OFF * 2 ** (self._restarts - 1), _LONGEST_BACK_OFF)
                message = f"back-off {pause}s restarting failed container"
                self._set_status({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
                if stop.wait(pause):
                    return
            self._restarts += 1

    def _run_once(self) -> Obj:
        spec, stop, started = self._spec, self._context.stop, timestamp(time.time())
        argv = [*(spec.get("command") or self._contents.entrypoint), *list_at(spec, "args")]
        command = self._in_container([expand_variables(word, self._variables) for word in argv])
        (termination_log := self._root / "dev/termination-log").write_text("")
        with self._log_file(self._restarts).open("wb") as log:
            process = self._context.processes.spawn(command, log)
        probe, ready, failures, next_probe = map_at(spec, "readinessProbe"), False, 0, 0.0
        while process.poll() is None and not stop.is_set():
            if time.monotonic() >= next_probe:
                failures = 0 if self._passes(probe) else failures + 1
                ready = not failures or (ready and failures < probe["failureThreshold"])
                period = probe.get("periodSeconds", 10) if ready else _PROBE_UNTIL_READY
                next_probe = time.monotonic() + period
            self._set_status({"running": {"startedAt": started}}, ready=ready)
            stop.wait(0.1)
        process.terminate()
        try:
            code = process.wait(self._context.pod["spec"]["terminationGracePeriodSeconds"])
        except subprocess.TimeoutExpired:
            process.kill()
            code = process.wait()
        ended = {"exitCode": code if code >= 0 else 128 - code, "reason": "Error" if code else "Completed"}
        if message := termination_log.read_text():
            ended["message"] = message
        elif code and spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            output = self._log_file(self._restarts).read_text(errors="replace")
            ended["message"] = output[-_TERMINATION_MESSAGE_LENGTH:]
        return ended | {"startedAt": started, "finishedAt": timestamp(time.time())}

    def _passes(self, probe: Obj) -> bool:
        if command := list_at(probe, "exec", "command"):
            return not self._context.processes.spawn(self._in_container(command), subprocess.DEVNULL).wait()
        if not (request := probe.get("httpGet")):
            return True
        named = {port.get("name"): port["containerPort"] for port in list_at(self._spec, "ports")}
        place = self._context.address, named.get(request["port"], request["port"])
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        connection = (
            http.client.HTTPSConnection(*place, timeout=5, context=unverified)
            if request["scheme"] == "HTTPS"
            else http.client.HTTPConnection(*place, timeout=5)
        )
        try:
            with closing(connection):
                connection.request("GET", request["path"])
                return connection.getresponse().status < 400
        except (OSError, http.client.HTTPException):
            return False

    def _in_container(self, argv: list[str]) -> list[str]:
        """Wraps a command to run in the container. Each wrapper execs, so the pid is the command's."""
        volumes = {
            each["mountPath"]: self._context.folder / "volumes" / each["name"]
            for each in list_at(self._spec, "volumeMounts")
        }
        folders, root = self._contents.folders, str(self._root)
        mounts = [
            ["mount", "--bind", "-o", "X-mount.mkdir", str(folder), f"{root}{place}"]
            for place, folder in sorted({**folders, **volumes}.items())
        ]
        mounts.append(["mount", "--bind", "/dev/urandom", f"{root}/dev/urandom"])
        enter = ["chroot", root]
        if self._contents.is_confined:
            own = [["mount", "--bind", place, place] for place in (root, f"{root}/dev")]
            mounts = [*own, *mounts, ["mount", "--rbind", "-o", "X-mount.mkdir", "/proc", f"{root}/proc"]]
            if dig(self._spec, "securityContext", "readOnlyRootFilesystem"):
                mounts += (["mount", "-o", "remount,bind,ro", f"{root}{place}"] for place in ("", *folders))
            user = dig(self._context.pod, "spec", "securityContext", "runAsUser") or 0
            enter = ["unshare", f"--map-user={user}", f"--map-group={user}", f"--root={root}"]
        variables = [f"{name}={value}" for name, value in self._variables.items()]
        # A high GOGC, since several sandboxes share the processors.
        env = ["env", "-i", f"PATH=/bin:{os.environ['PATH']}", "GOGC=400", *variables]
        script = " && ".join(map(shlex.join, [*mounts, ["exec", *env, *enter, *argv]]))
        in_pod_network = ["nsenter", f"--target={self._context.netns_pid}", "--net"]
        return [*in_pod_network, "unshare", "--mount", "sh", "-c", script]

    def _log_file(self, restarts: int) -> Path:
        return self._context.folder / f"{self._spec['name']}-{restarts}.log"

    def _set_status(self, state: Obj, *, ready: bool = False) -> None:
        self.status = {
            "state": state,
            "ready": ready,
            "restartCount": self._restarts,
            "lastState": self._last_state,
        }
