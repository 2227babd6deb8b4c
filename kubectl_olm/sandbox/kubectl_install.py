"""Installs OLM with plain kubectl, and checks its health without the plugin's own logic."""

import time
from collections.abc import Callable
from pathlib import Path

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import (
    Obj,
    condition,
    dig,
    is_deleting,
    is_true,
    labels_of,
    list_at,
    name_of,
    namespace_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.controllers import main_container
from kubectl_olm.olm.kinds import CSV, PACKAGES_API, PACKAGESERVER
from kubectl_olm.sandbox.sandbox import Sandbox

METHODS = {"apply": ("apply",), "create": ("create",), "server-side": ("apply", "--server-side")}


def install_with_kubectl(sandbox: Sandbox, release: Path, method: str) -> None:
    """Installs the release in a folder by one of `METHODS`, and waits until OLM is ready."""
    for name in ("crds.yaml", "olm.yaml"):
        result = sandbox.control_plane.kubectl(*METHODS[method], "--validate=false", "-f", release / name)
        errors = [line for line in result.stderr.splitlines() if not line.startswith("Warning")]
        # 0.15.0 has five CRDs in both files.
        if result.returncode and not (errors and all("AlreadyExists" in line for line in errors)):
            raise OlmError(f"{method} of {release.name}/{name} failed: {result.stderr.strip()}")
        if name == "crds.yaml":
            backdate_crds(sandbox)
    wait_until_olm_is_ready(sandbox)


def backdate_crds(sandbox: Sandbox) -> None:
    """Waits until all CRDs are established, and backdates that.

    The API server delays each create by 2 seconds while the CRD is new.
    """
    api = sandbox.control_plane.api("kube-apiserver")

    for ref in map(Ref.of, api.items(kinds.CRD, metadata_only=True)):
        while not is_true(crd := api.get(ref), "Established"):
            if condition(crd, "NamesAccepted").get("status") == "False":
                raise OlmError(f"{ref} uses the names of another CRD")
            time.sleep(0.05)
        backdated = [
            each | {"lastTransitionTime": timestamp(0)} for each in list_at(crd, "status", "conditions")
        ]
        api.patch(ref, {"status": {"conditions": backdated}}, "status")
    api.client.close()


def why_olm_is_not_ready(sandbox: Sandbox, is_up: Callable[[Obj], bool]) -> str | None:
    cache = sandbox.cache
    csv = next((each for each in cache.all(CSV) if name_of(each) == PACKAGESERVER), None)
    if csv is None or dig(csv, "status", "phase") != "Succeeded":
        return f"packageserver's CSV is {dig(csv, 'status', 'phase')}"
    for app in ("olm-operator", "catalog-operator", PACKAGESERVER):
        owner = csv if app == PACKAGESERVER else cache.get(kinds.DEPLOYMENT, app, namespace_of(csv))
        pods = [pod for pod in cache.all(kinds.POD) if labels_of(pod).get("app") == app]
        images = {main_container(pod["spec"])["image"] for pod in pods}
        if not owner or images != {main_container(pod_specs(owner)[0])["image"]}:
            return f"the pods of {app} are not the ones asked for: {sorted(images)}"
        if any(is_deleting(pod) or not is_up(pod) for pod in pods):
            return f"a pod of {app} is not ready"
    if not is_true(cache.get(kinds.API_SERVICE, PACKAGES_API.name), "Available"):
        return "the packages API is not available"
    return None


def wait_until_olm_is_ready(sandbox: Sandbox, seconds: float = 120) -> None:
    """Waits until OLM has been ready for long enough that a controller's one clean restart is over."""
    deadline, since = time.monotonic() + seconds, time.monotonic()
    while time.monotonic() - since < 0.3:
        if reason := why_olm_is_not_ready(sandbox, lambda pod: is_true(pod, "Ready")):
            since = time.monotonic()
            if since > deadline:
                raise OlmError(f"OLM did not become healthy in the sandbox: {reason}")
        time.sleep(0.02)
