"""Child processes and a temporary folder that go away even if we are killed, and their isolation."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

# Its stdin closes when we die. It then ends its own process group, which holds only our children.
_WATCHDOG = """read _; trap '' TERM; kill -TERM 0; sleep 1; rm -rf -- "$1"; kill -KILL 0"""
# Goes before a command. OLM's programs listen on all interfaces, at fixed ports, so they need this.
ISOLATED = ("unshare", "--map-root-user", "--net", "--mount")
_ISOLATION_TEST = (
    "ip link add name pods type bridge && ip link add type veth && chroot / mount --bind /tmp /tmp"
)


def free_ports(number: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)]
        return [server.getsockname()[1] for server in servers]


class Processes:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kubectl-olm-sandbox-"))
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self.folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(self, program: Path, flags: dict[str, object]) -> None:
        with (self.folder / f"{program.name}.log").open("ab") as log:
            command = [str(program), *(f"--{name}={value}" for name, value in flags.items())]
            self._children[program.name] = self.spawn(command, log)

    def spawn(self, command: Sequence[str], output: IO[bytes] | int) -> subprocess.Popen[bytes]:
        """Starts a process for the caller to wait for. It ends with the sandbox at the latest."""
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=self.folder,
            env={
                "PATH": os.environ.get("PATH", os.defpath),
                "HOME": str(self.folder),
                "GOGC": "400",
                "GOMEMLIMIT": "1500MiB",
            },
            process_group=self._watchdog.pid,
        )

    def stop(self, name: str) -> None:
        child = self._children.pop(name)
        child.kill()
        child.wait()

    def exit_report(self) -> str | None:
        """The name and the end of the log of a child that has exited, if one has."""
        for name, child in self._children.items():
            if child.poll() is not None:
                return f"{name} exited: {(self.folder / f'{name}.log').read_text(errors='replace')[-400:]}"
        return None

    def close(self) -> None:
        for name in list(self._children):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)
        os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.communicate()


def why_no_isolation() -> str | None:
    """Why this machine cannot make the Linux namespaces that the real controllers need, or None."""
    result = subprocess.run(
        f"{' '.join(ISOLATED)} sh -c '{_ISOLATION_TEST}'", shell=True, capture_output=True, text=True
    )
    return f"cannot create Linux namespaces here: {result.stderr.strip()}" if result.returncode else None


def is_isolated() -> bool:
    """Whether this process is root of a user namespace, and has no route to anywhere."""
    users, routes = Path("/proc/self/uid_map"), Path("/proc/net/route")
    is_mapped_root = users.exists() and users.read_text().split()[2:] == ["1"]
    return is_mapped_root and not routes.read_text().splitlines()[1:]
