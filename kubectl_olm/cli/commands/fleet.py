from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kubectl_olm.cli import flags
from kubectl_olm.cli.completion import complete_contexts
from kubectl_olm.cli.output.console import wants_all

if TYPE_CHECKING:
    from kubectl_olm.workflows.fleet.tasks import Task

_READ_SECONDS = 120
_contexts = click.option(
    "--contexts",
    "patterns",
    required=True,
    multiple=True,
    metavar="GLOB,...",
    shell_complete=complete_contexts,
    help="The kubeconfig's contexts to take. !GLOB leaves some out.",
)
_read_timeout = flags.timeout("The limit for each cluster; 0 is none.", f"{_READ_SECONDS}s")


def _parallel(default: int) -> Callable[[flags.F], flags.F]:
    return click.option(
        "--parallel",
        type=click.IntRange(1, 256),
        default=default,
        show_default=True,
        help="Clusters at a time.",
    )


@click.group()
def fleet() -> None:
    """Look at, plan and upgrade many clusters.

    \b
    Examples:
      kubectl olm fleet status --contexts '*'
      kubectl olm fleet upgrade v0.31.0 --contexts 'prod-*,!prod-7' --canary 2 --soak 10m
    """


def _look(task: "Task", patterns: tuple[str, ...], parallel: int, timeout: float) -> None:
    from kubectl_olm.cli.fleeting import finish, fleet_of, halting_on_signals, show_ending
    from kubectl_olm.cli.output.console import err, out, show_findings
    from kubectl_olm.cli.output.fleets import show_fleet
    from kubectl_olm.cli.session import session
    from kubectl_olm.workflows.fleet.report import catalogs_of_no_cluster

    with session(clusters=[]) as current, fleet_of(current, patterns, parallel) as clusters:
        with halting_on_signals(clusters.halt):
            reports = clusters.survey("Reading", task, timeout or float("inf"))
        if current.is_text:
            show_fleet(out, reports, in_full=wants_all())
            show_ending(current, reports, ["doctor"])
    show_findings(err, misspelt := catalogs_of_no_cluster(reports))
    finish(current, reports, *misspelt)


@fleet.command()
@_contexts
@_parallel(16)
@_read_timeout
@flags.output()
def status(**given: Any) -> None:
    """Show OLM's version and health on each.

    \b
    Examples:
      kubectl olm fleet status --contexts 'prod-*'
    """
    from kubectl_olm.workflows.fleet import tasks

    _look(tasks.status, **given)


@fleet.command()
@_contexts
@_parallel(16)
@_read_timeout
@flags.output()
def doctor(**given: Any) -> None:
    """Say what is stuck on each, with like findings together.

    \b
    Examples:
      kubectl olm fleet doctor --contexts '*'
    """
    from kubectl_olm.workflows.fleet import tasks

    _look(tasks.doctor, **given)


@fleet.command()
@_contexts
@_parallel(16)
@_read_timeout
@flags.read_catalog
@flags.output()
def operators(**given: Any) -> None:
    """Show which version of each operator runs where.

    \b
    Examples:
      kubectl olm fleet operators --contexts '*' -o json
    """
    from functools import partial

    from kubectl_olm.workflows.fleet import tasks

    common = click.get_current_context().meta.get(flags.GLOBALS, {})
    places = dict(each.split("=", 1) for each in common.get("read-catalog", ()))
    _look(partial(tasks.operators, places=places, namespace=common.get("namespace")), **given)


@fleet.command()
@click.argument("version", type=flags.Tag())
@_contexts
@_parallel(16)
@_read_timeout
@click.option("--exit-code", is_flag=True, help="Exit 3 if any has steps to run.")
@flags.shaping
@flags.output("markdown")
def plan(
    version: str, patterns: tuple[str, ...], parallel: int, timeout: float, *, exit_code: bool, **choices: Any
) -> None:
    """Show what going to VERSION would do on each. Only reads.

    \b
    Examples:
      kubectl olm fleet plan v0.31.0 --contexts 'prod-*'
    """
    from functools import partial

    from kubectl_olm.cli.fleeting import finish, fleet_of, halting_on_signals, show_ending
    from kubectl_olm.cli.next_command import on_this_cluster
    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.output.fleets import fleet_page, show_fleet
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.workflows.fleet import tasks
    from kubectl_olm.workflows.fleet.report import ClusterState

    wanted = tasks.Upgrade(tag=version, options=Options(**choices), is_for_real=False)
    with session(clusters=[]) as current, fleet_of(current, patterns, parallel) as clusters:
        current.source.load(version)
        with halting_on_signals(clusters.halt):
            reports = clusters.survey("Planning", partial(tasks.plan, wanted), timeout or float("inf"))
    has_work = any(each.state is ClusterState.PLANNED for each in reports)
    words = ["fleet", "upgrade", version, f"--contexts={','.join(patterns)}", *wanted.options.words()]
    next_command = on_this_cluster(current, words) if has_work else None
    if current.is_text:
        show_fleet(out, reports, in_full=wants_all())
        show_ending(current, reports, ["plan", version], next_command)
    elif current.form == "markdown":
        out.verbatim(str(fleet_page(reports, version, next_command)))
    finish(current, reports, has_work=exit_code and has_work)


@fleet.command()
@click.argument("version", type=flags.Tag())
@_contexts
@click.option(
    "--canary", type=click.IntRange(0), default=1, show_default=True, help="Clusters that go first."
)
@click.option(
    "--soak",
    type=flags.Duration(),
    default="0s",
    show_default=True,
    help="How long those must then stay well.",
)
@_parallel(4)
@click.option(
    "--logs",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for each cluster's plan and output. [default: a new one in the cache]",
)
@flags.shaping
@flags.no_image_check
@flags.changing
def upgrade(
    version: str,
    patterns: tuple[str, ...],
    canary: int,
    soak: float,
    parallel: int,
    logs: Path | None,
    *,
    no_image_check: bool,
    **given: Any,
) -> None:
    """Plan everywhere, ask once, then upgrade the canaries and the rest.

    The first failure rolls its cluster back, and no other is begun. Run it again to go on.

    \b
    Examples:
      kubectl olm fleet upgrade v0.31.0 --contexts 'prod-*' --dry-run
      kubectl olm fleet upgrade v0.31.0 --contexts 'prod-*' --canary 2 --soak 10m --parallel 8
    """
    from functools import partial

    from kubectl_olm.base.codes import Code
    from kubectl_olm.base.errors import OlmError
    from kubectl_olm.base.text import count, some
    from kubectl_olm.cli.confirm import ask, split_flags
    from kubectl_olm.cli.fleeting import finish, fleet_of, halting_on_signals, new_log_folder, show_ending
    from kubectl_olm.cli.output.console import err, show_finding, show_findings
    from kubectl_olm.cli.output.fleets import show_fleet
    from kubectl_olm.cli.session import session
    from kubectl_olm.kube.finding import Finding, error
    from kubectl_olm.workflows.fleet import tasks
    from kubectl_olm.workflows.fleet.waves import in_turn

    run_flags, options = split_flags(given)
    wanted = tasks.Upgrade(
        tag=version,
        options=options,
        run_words=run_flags.words(),
        check_images=not no_image_check,
        roll_back=not run_flags.no_rollback,
    )
    with session(clusters=[]) as current:
        current.source.load(version)
        folder, console = new_log_folder(logs), current.console
        with fleet_of(current, patterns, parallel, logs=folder) as clusters:
            with halting_on_signals(clusters.halt):
                reports = clusters.survey("Planning", partial(tasks.plan, wanted), _READ_SECONDS)
            console.line()
            show_fleet(console, reports, in_full=wants_all())
            if (queue := in_turn(reports, version)) and not clusters.halt.times:
                order = f"{count(len(queue), 'cluster')} to {version}, {parallel} at a time"
                order += f"; first {some(queue[:canary], 5)}, checked again after {soak:g}s" if canary else ""
                console.line()
                console.line(order, "Upgrade:  ", "bold")
                try:
                    ask(run_flags)
                except OlmError as problem:
                    show_finding(err, Finding.of(problem))
                    finish(current, reports, Finding.of(problem), logs=str(folder))
                with halting_on_signals(clusters.halt):
                    reports = (
                        clusters.dry_run(wanted, reports)
                        if run_flags.dry_run
                        else clusters.roll_out(wanted, reports, canary, soak)
                    )
                console.line()
                show_fleet(console, reports, in_full=wants_all())
    stopped = [error(Code.INTERRUPTED, "stopped on request")] * bool(clusters.halt.times)
    show_findings(err, stopped)
    show_ending(current, reports, ["history"], logs=folder)
    finish(current, reports, *stopped, logs=str(folder))
