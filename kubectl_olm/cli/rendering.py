"""The three things that `render` can write, and where they go."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_olm.base.codes import Code
from kubectl_olm.cli.next_command import on_this_cluster
from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.formats import manifests_text
from kubectl_olm.cli.output.kustomization import AFTER, BEFORE, cluster_files, write_kustomization
from kubectl_olm.cli.output.plans import show_cluster, show_plan_findings, show_refusal
from kubectl_olm.cli.session import Session, exit_with
from kubectl_olm.kube.finding import Finding, errors, warning
from kubectl_olm.kube.objects import Obj

if TYPE_CHECKING:
    from kubectl_olm.subjects.olm_release.gitops.from_cluster import Rendering


def deliver(
    session: Session, objects: list[Obj], folder: Path | None, files: dict[str, str | None], mode: int = 0o666
) -> None:
    if folder:
        for note in write_kustomization(folder, files, mode):
            out.line(note)
    elif session.form == "json":
        # Not redacted: that would change the examples in a CRD's descriptions, or a packed release.
        out.verbatim(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2) + "\n")
    else:
        out.verbatim(manifests_text(objects))


def deliver_from_cluster(session: Session, rendering: "Rendering", tag: str, folder: Path | None) -> None:
    console = out if folder else err
    show_cluster(console, rendering.cluster)
    failures = errors(rendering.findings)
    # Printed manifests may be applied as they are; a folder does not build while a value is missing.
    if any(each.code is not Code.VALUE_WITHHELD or not folder for each in failures):
        show_plan_findings(err, rendering.findings, diff=False)
        show_refusal(err, rendering.findings, "Nothing was written")
        session.emit({"items": [], "findings": [each.document() for each in rendering.findings]})
        exit_with(rendering.findings)
    deliver(session, rendering.changed, folder, cluster_files(rendering) if folder else {}, 0o600)
    show_plan_findings(console, rendering.findings, diff=False)
    show_findings(console, _chores(session, rendering, folder))
    console.line()
    if failures:
        console.line("supply the values that are held back, before you commit.", "Next:     ", "red")
        exit_with(failures)
    console.line(
        f"commit and sync, then: {on_this_cluster(session, ['status', '--wait', f'--for={tag}'])}",
        "Next:     ",
        "bold",
        wrap=False,
    )


def _chores(session: Session, rendering: "Rendering", folder: Path | None) -> list[Finding]:
    findings, where = (
        [],
        [f"--{key}={session.flags[key]}" for key in ("kubeconfig", "context") if key in session.flags],
    )
    for when, name, chores in (("before", BEFORE, rendering.before), ("after", AFTER, rendering.after)):
        if chores:
            commands = [
                f"{command} {shlex.join(where)}".strip() for each in chores for command in each.commands
            ]
            fix = shlex.join(["sh", str(folder / name), *where]) if folder else " && ".join(commands)
            findings.append(
                warning(Code.BY_HAND, f"{when} the sync, by hand:", None, fix, [each.why for each in chores])
            )
    return findings
