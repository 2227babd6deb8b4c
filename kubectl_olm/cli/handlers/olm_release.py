"""`plan`, `upgrade`, `install` and `uninstall`."""

from pathlib import Path
from typing import Any

import click

from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.plans import graph_text, plan_page, show_plan
from kubectl_olm.cli.output.results import empty_plan, result_document
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import invocation_of, options_of
from kubectl_olm.engine.model import Plan
from kubectl_olm.engine.settings import Options
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, SavedPlan, default_version
from kubectl_olm.workflows.olm_release import (
    install_olm,
    plan_olm,
    run_saved_plan,
    uninstall_olm,
    upgrade_olm,
)


def release_request(session: Session, version: str, given: dict[str, Any]) -> ReleaseRequest:
    return ReleaseRequest(
        source=session.source,
        tag=version,
        options=options_of(given),
        namespace=session.namespace,
        check_images=not given.get("no_image_check"),
    )


def next_command(session: Session, plan: Plan, file: Path | None = None) -> str:
    """The command that would run a plan, on the same cluster and with the same choices."""
    if file and not session.recorded:
        return session.command(["upgrade", f"--plan={file}"])
    verb = "rehearse" if session.recorded else plan.operation.value
    return session.command([verb, plan.to_version or "", *plan.options.words()])


def plan(
    session: Session, version: str, file: Path | None, *, diff: bool, exit_code: bool, **given: Any
) -> int:
    session.keys_on_error = empty_plan(version)
    request = release_request(session, version, given)
    proposal = plan_olm(session.readable, request, file, is_live=not session.recorded)
    made = proposal.plan
    if session.is_text:
        show_plan(out, made, proposal.cluster, diff=diff)
        out.line()
        if made.blocked:
            out.line("fix the errors above, then plan again.", "Blocked:  ", "red")
        elif made.steps:
            out.line("possible" if made.reversible else "limited, as noted above", "Rollback: ", "bold")
            out.line(next_command(session, made, file), "Next:     ", "bold", wrap=False)
        else:
            out.line(f"every object is at {version}.", "Nothing to do: ", "green")
    elif session.form == "markdown":
        out.verbatim(str(plan_page(made, proposal.cluster, next_command(session, made, file), diff=diff)))
    elif session.form in ("dot", "mermaid"):
        out.verbatim(graph_text(made, session.form))
        show_findings(err, made.findings)
    else:
        session.emit(proposal.document())
    return exit_code_of(made.blocked, has_work=exit_code and bool(made.steps))


def upgrade(session: Session, version: str | None, file: Path | None, **given: Any) -> int:
    if given["yes"] and not (version or file or given["dry_run"]):
        raise click.UsageError(
            "--yes needs a VERSION or --plan, so that a script never picks a version by chance"
        )
    if file and options_of(given) != Options():
        raise click.UsageError("a saved plan has its own --allow, --skip and the like; give them to 'plan'")
    session.keys_on_error = empty_plan(version)
    if file:
        saved, check_images = SavedPlan.read(file, version), not given["no_image_check"]
        result = run_saved_plan(
            invocation_of(session, given), saved, session.source, check_images=check_images
        )
    else:
        if version is None:
            version, why = default_version(session.cluster, session.source)
            err.line(f"No version given; taking {version}, {why}.")
        result = upgrade_olm(invocation_of(session, given), release_request(session, version, given))
    return session.finish(result_document(result), result.has_failed)


def install(session: Session, version: str, **given: Any) -> int:
    session.keys_on_error = empty_plan(version)
    result = install_olm(invocation_of(session, given), release_request(session, version, given))
    return session.finish(result_document(result), result.has_failed)


def uninstall(session: Session, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    result = uninstall_olm(
        invocation_of(session, given), session.source, options_of(given), session.namespace
    )
    return session.finish(result_document(result), result.has_failed)
