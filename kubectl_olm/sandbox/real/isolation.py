"""Network and mount namespaces of our own. OLM's programs listen on all interfaces, at fixed ports."""

import subprocess
from pathlib import Path

ISOLATED = ("unshare", "--map-root-user", "--net", "--mount")  # goes before a command
_TRIAL = "ip link add name pods type bridge && ip link add type veth && chroot / mount --bind /tmp /tmp"


def why_no_isolation() -> str | None:
    result = subprocess.run(
        f"{' '.join(ISOLATED)} sh -c '{_TRIAL}'", shell=True, capture_output=True, text=True
    )
    return f"Linux namespaces cannot be had here: {result.stderr.strip()}" if result.returncode else None


def is_isolated() -> bool:
    """Whether this process is root of a user namespace, and has no route to anywhere."""
    users, routes = Path("/proc/self/uid_map"), Path("/proc/net/route")
    return (
        users.exists() and users.read_text().split()[2:] == ["1"] and not routes.read_text().splitlines()[1:]
    )
