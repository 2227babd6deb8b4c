"""`render`: a release, a cluster's local changes or a Job, on stdout or as a kustomization."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import click

from kubectl_olm.base.codes import Code
from kubectl_olm.cli.handlers.olm_release import release_request
from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.kustomization import (
    AFTER,
    BEFORE,
    cluster_files,
    release_files,
    write_kustomization,
)
from kubectl_olm.cli.output.plans import show_cluster, show_plan_findings, show_refusal
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import options_of
from kubectl_olm.kube.finding import Finding, errors, warning
from kubectl_olm.kube.objects import Obj
from kubectl_olm.manifests.serialize import manifests_text
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.in_cluster import DEFAULT_IMAGE
from kubectl_olm.subjects.olm_release.gitops.from_cluster import Rendering, render_from_cluster
from kubectl_olm.subjects.olm_release.gitops.job import job_objects
from kubectl_olm.subjects.olm_release.gitops.render import render_release
from kubectl_olm.subjects.olm_release.releases.relocate import relocated
from kubectl_olm.subjects.operators.gitops.job import sync_job_objects

_SCHEDULE = re.compile(r"@[a-z]+( \w+)?|([\w*/,?-]+ ){4}[\w*/,?-]+")


def render(
    session: Session,
    version: str | None,
    folder: Path | None,
    field_manager: str | None,
    image: str | None,
    installed: tuple[str, ...],
    *,
    from_cluster: bool,
    job: bool,
    operators: bool,
    **given: Any,
) -> int:
    for is_wrong, message in (
        (job and from_cluster, "--job and --from-cluster exclude each other"),
        (bool(version) == operators, "name a VERSION of OLM, or give --operators"),
        (installed and not job, "--installed goes with --job"),
        (image and not (job or operators), "--image goes with --job or --operators"),
        (
            (given["schedule"] or given["soak"] is not None) and not operators,
            "--schedule and --soak go with --operators",
        ),
        (
            operators
            and (
                job
                or from_cluster
                or any(given[key] for key in ("skip", "on_conflict", "reset", "image_mirrors"))
            ),
            "--operators takes --image, --schedule, --soak, --allow, -n and --to",
        ),
        (
            given["schedule"] is not None and not _SCHEDULE.fullmatch(given["schedule"]),
            "--schedule is like '*/10 * * * *', or @hourly",
        ),
        (field_manager and not from_cluster, "--field-manager goes with --from-cluster"),
        (
            (given["allow"] or given["on_conflict"] or given["reset"])
            and not (job or from_cluster or operators),
            "--allow, --on-conflict and --reset go with --from-cluster or --job",
        ),
    ):
        if is_wrong:
            raise click.UsageError(message)
    if version is None:
        soak = 30 if given["soak"] is None else given["soak"]
        objects = sync_job_objects(
            image or DEFAULT_IMAGE, given["schedule"], session.namespace, soak, options_of(given)
        )
        return _write_job(session, objects, folder, image)
    request = release_request(session, version, given)
    if from_cluster:
        return _write_from_cluster(
            session, render_from_cluster(session.cluster, request, field_manager), version, folder
        )
    if job:
        return _write_job(session, job_objects(request, image or DEFAULT_IMAGE, installed), folder, image)
    release = session.source.load(version)
    release = relocated(release, session.namespace or release.namespace, ())
    objects = list(render_release(release, known_facts(), request.options))
    _write(session, objects, folder, release_files(objects) if folder else {})
    return 0


def _write_job(session: Session, objects: list[Obj], folder: Path | None, image: str | None) -> int:
    _write(session, objects, folder, {"job.yaml": manifests_text(objects)} if folder else {})
    if not image:
        err.line(
            f"no registry has {DEFAULT_IMAGE}; build one, and name it with --image", "warning: ", "yellow"
        )
    return 0


def _write(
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


def _write_from_cluster(session: Session, rendering: Rendering, tag: str, folder: Path | None) -> int:
    console, failures = out if folder else err, errors(rendering.findings)
    show_cluster(console, rendering.cluster)
    # Printed manifests may be applied as they are; a folder does not build while a value is missing.
    if any(each.code is not Code.VALUE_WITHHELD or not folder for each in failures):
        show_plan_findings(err, rendering.findings, diff=False)
        show_refusal(err, rendering.findings, "Nothing was written")
        return session.finish(
            {"items": [], "findings": [each.document() for each in rendering.findings]}, failures
        )
    _write(session, rendering.changed, folder, cluster_files(rendering) if folder else {}, 0o600)
    show_plan_findings(console, rendering.findings, diff=False)
    show_findings(console, _manual_steps(session, rendering, folder))
    console.line()
    if failures:
        console.line("supply the values that are held back, before you commit.", "Next:     ", "red")
    else:
        check = session.command(["status", "--wait", f"--for={tag}"])
        console.line(f"commit and sync, then: {check}", "Next:     ", "bold", wrap=False)
    return exit_code_of(failures)


def _manual_steps(session: Session, rendering: Rendering, folder: Path | None) -> list[Finding]:
    where = [f"--{key}={session.flags[key]}" for key in ("kubeconfig", "context") if key in session.flags]
    findings = []
    for when, name, steps in (("before", BEFORE, rendering.before), ("after", AFTER, rendering.after)):
        if steps:
            commands = [
                f"{command} {shlex.join(where)}".strip() for each in steps for command in each.commands
            ]
            fix = shlex.join(["sh", str(folder / name), *where]) if folder else " && ".join(commands)
            reasons = [each.why for each in steps]
            findings.append(warning(Code.BY_HAND, f"{when} the sync, by hand:", None, fix, reasons))
    return findings
