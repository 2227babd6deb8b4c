"""Keeps tests and benchmarks away from the developer's own home, clusters and proxies."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.sandbox.samples import write_samples

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sys.executable).parent


def isolate(home):
    """Call it once the control plane's programs are installed: that may need the proxy and the cache."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("KUBERNETES_", "KUBECTL_", "XDG_")):
            del os.environ[name]
    os.environ.update(HOME=str(home), KUBECONFIG=str(home / "no-kubeconfig"), KUBECTL_OLM_PULL="false")


@dataclass(frozen=True)
class Releases:
    folder: Path
    are_real: bool

    @property
    def are_shared(self):
        """The collection that facts.toml and plans/ were made from, with captures beside it."""
        return (self.folder.parent / "olm-captures").is_dir()

    @property
    def note(self):
        return (
            f"releases: {self.folder}" if self.are_real else "releases: GENERATED SAMPLES, no real ones found"
        )


def find_releases(scratch):
    for place in filter(None, (os.environ.get("KUBECTL_OLM_SOURCE"), ROOT.parent / "shared/olm-releases")):
        if Path(place, "v0.31.0").is_dir():
            return Releases(Path(place).resolve(), True)
    if os.environ.get("CI"):
        raise SystemExit("CI needs OLM's real releases, in KUBECTL_OLM_SOURCE or ../shared/olm-releases")
    write_samples(scratch / "samples")
    return Releases(scratch / "samples", False)
