"""The demo. Every command in it really runs, through the sandbox's own kubectl."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import own_command
from kubectl_olm.cli.output.console import err, out
from kubectl_olm.cli.session import Session
from kubectl_olm.sandbox.binaries import binaries
from kubectl_olm.sandbox.kubectl_install import install_with_kubectl
from kubectl_olm.sandbox.sample_operator import PACKAGE, VERSIONS, image_of, running_sample_operator
from kubectl_olm.sandbox.samples import write_samples
from kubectl_olm.sandbox.sandbox import Sandbox, running_sandbox
from kubectl_olm.subjects.olm_release.releases.source import GITHUB, Source

_OLD, _NEW = "v0.20.0", "v0.31.0"
_CATALOG_FILE = "catalog.json"


def demo(session: Session) -> int:
    programs = binaries(notify=err.line)
    with tempfile.TemporaryDirectory(prefix="kubectl-olm-demo-") as name:
        folder = Path(name)
        _gather_releases(session.source, folder)
        _say(
            "Starting a sandbox. etcd, kube-apiserver and kube-controller-manager are real;"
            " the node and OLM's controllers are stand-ins, and no container runs."
        )
        with running_sandbox(programs) as sandbox:
            _say(f"Installing OLM {_OLD} with client-side apply, as its documentation once advised.")
            install_with_kubectl(sandbox, folder / _OLD, "apply")
            run = _runner(sandbox, folder)
            _upgrade_olm(sandbox, folder, run)
            with running_sample_operator(sandbox, folder / _CATALOG_FILE):
                _upgrade_an_operator(sandbox, run)
    _say("That was all. The sandbox is gone.")
    return 0


def _gather_releases(source: Source, folder: Path) -> None:
    try:
        for tag in (_OLD, _NEW):
            source.pull(tag, folder / "real")
        for path in list((folder / "real").iterdir()):
            path.rename(folder / path.name)
    except OlmError as problem:
        if source.location != GITHUB:
            raise
        _say(f"OLM's real releases cannot be had ({problem}), so this demo uses generated sample releases.")
        write_samples(folder)


def _runner(sandbox: Sandbox, folder: Path) -> Callable[..., None]:
    plane = sandbox.control_plane
    plugin = plane.folder / "kubectl-olm"
    plugin.write_text(f'#!/bin/sh\nexec {shlex.join(own_command())} "$@"\n')
    plugin.chmod(0o755)
    environment = {
        key: os.environ[key] for key in ("TERM", "LANG", "NO_COLOR", "PYTHONPATH") if key in os.environ
    }
    environment |= {
        "PATH": str(plane.folder),
        "HOME": str(plane.folder),
        "KUBECONFIG": str(plane.kubeconfig),
        "KUBECTL_OLM_SOURCE": ".",
    }

    def run(command: str, expected: int = 0) -> None:
        out.line(command, "$ ", "green")
        result = subprocess.run(
            [plane.programs / "kubectl", *command.split()[1:]],
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
        )
        if result.returncode != expected:
            raise OlmError(f"'{command}' exited with {result.returncode}, and the demo expected {expected}")

    return run


def _upgrade_olm(sandbox: Sandbox, folder: Path, run: Callable[..., None]) -> None:
    _say(f"The obvious way to {_NEW} fails on the biggest CRD, and leaves the others changed.")
    out.line(f"kubectl apply -f {_NEW}/crds.yaml", "$ ", "green")
    applied = sandbox.control_plane.kubectl("apply", "-f", folder / _NEW / "crds.yaml")
    for line in (*applied.stdout.splitlines(), *applied.stderr.splitlines()[-1:]):
        out.line(line)
    if not applied.returncode:
        raise OlmError("'kubectl apply' succeeded, and the demo expected it to fail")
    _say("The plugin plans from what is really there.")
    run(f"kubectl olm plan {_NEW}")
    _say("It runs that plan, and ends only when the new pods are the ones running.")
    run(f"kubectl olm upgrade {_NEW} --yes")
    out.line()
    run("kubectl olm status")


def _upgrade_an_operator(sandbox: Sandbox, run: Callable[..., None]) -> None:
    operator, catalog = "kubectl olm operator", f"--read-catalog main={_CATALOG_FILE}"
    _say("Now the weekly job: an operator. No pod serves its catalog here, so that is read from a file.")
    run(f"{operator} list {catalog}")
    _say("Each hop is checked before the first is approved.")
    run(f"{operator} plan {PACKAGE} {catalog}")
    _say(
        f"The stand-in node makes {VERSIONS[-1]} crash, which no check can foresee. That hop is rolled back."
    )
    sandbox.behaviour.crashing.add(image_of(VERSIONS[-1]))
    sandbox.behaviour.logs[PACKAGE] = "panic: assignment to entry in nil map"
    run(f"{operator} upgrade {PACKAGE} --to head --soak 2s --yes {catalog}", expected=1)
    for command in (f"{operator} list {catalog}", "kubectl olm history --all"):
        out.line()
        run(command)


def _say(text: str) -> None:
    out.line()
    out.line(text, "# ", "cyan")
