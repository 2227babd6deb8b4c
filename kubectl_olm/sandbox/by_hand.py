"""Installs OLM the way people do without this plugin, and judges it without the plugin's own logic."""

import time
from pathlib import Path

from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import dig, is_true, labels_of, namespace_of
from kubectl_olm.model.workloads import main_container, pod_specs
from kubectl_olm.sandbox.sandbox import Sandbox

METHODS = {
    "apply": ("apply",),
    "create": ("create",),
    "server-side": ("apply", "--server-side"),
}


def install_by_hand(sandbox: Sandbox, release: Path, method: str) -> None:
    kubectl = sandbox.control_plane.kubectl
    steps = (
        (*METHODS[method], "--validate=false", "-f", release / "crds.yaml"),
        ("wait", "--for=condition=Established", "-f", release / "crds.yaml"),
        (*METHODS[method], "--validate=false", "-f", release / "olm.yaml"),
    )
    for words in steps:
        result = kubectl(*words)
        # 0.15.0 has five CRDs in both files.
        if result.returncode and any(
            "AlreadyExists" not in line
            for line in result.stderr.splitlines()
            if "Error" in line or "error" in line or "invalid" in line
        ):
            raise OlmError(f"kubectl {words[0]} of {release.name} failed: {result.stderr.strip()}")
    wait_until_settled(sandbox)


def is_settled(sandbox: Sandbox) -> bool:
    mirror = sandbox.mirror
    csv = next(
        (each for each in mirror.all(kinds.CSV) if each["metadata"]["name"] == kinds.PACKAGESERVER), None
    )
    if csv is None or dig(csv, "status", "phase") != "Succeeded":
        return False
    for app in ("olm-operator", "catalog-operator", kinds.PACKAGESERVER):
        owner = csv if app == kinds.PACKAGESERVER else mirror.get(kinds.DEPLOYMENT, app, namespace_of(csv))
        pods = [pod for pod in mirror.all(kinds.POD) if labels_of(pod).get("app") == app]
        images = {main_container(pod["spec"])["image"] for pod in pods}
        if (
            not owner
            or images != {main_container(pod_specs(owner)[0])["image"]}
            or len(mirror.running(app)) != len(pods)
        ):
            return False
    return is_true(mirror.get(kinds.API_SERVICE, kinds.PACKAGES_API.name), "Available")


def wait_until_settled(sandbox: Sandbox, seconds: float = 60) -> None:
    """Settled for long enough that a controller's one clean restart is over."""
    deadline, since = time.monotonic() + seconds, time.monotonic()
    while time.monotonic() - since < 0.3:
        if time.monotonic() > deadline:
            raise OlmError("OLM did not become healthy in the sandbox")
        since = since if is_settled(sandbox) else time.monotonic()
        time.sleep(0.02)
