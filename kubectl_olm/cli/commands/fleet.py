"""The flags and help of `kubectl olm fleet`."""

from collections.abc import Callable
from pathlib import Path

import click

from kubectl_olm.cli import flags
from kubectl_olm.cli.commands import handled_in


def _contexts_option(*, required: bool) -> Callable[[flags.F], flags.F]:
    return click.option(
        "--contexts",
        "patterns",
        required=required,
        multiple=True,
        metavar="GLOB,...",
        shell_complete=flags.complete_contexts,
        help="The kubeconfig's contexts to take. !GLOB leaves some out.",
    )


_contexts = _contexts_option(required=True)
_read_timeout = flags.timeout("The limit for each cluster; 0 is none.", "120s")


def _parallel(default: int) -> Callable[[flags.F], flags.F]:
    return click.option(
        "--parallel",
        type=click.IntRange(1, 256),
        default=default,
        show_default=True,
        help="Clusters at a time.",
    )


_in_waves = flags.together(
    click.option(
        "--canary", type=click.IntRange(0), default=1, show_default=True, help="Clusters that go first."
    ),
    flags.soak("How long those must then stay well.", "0s"),
    _parallel(4),
    click.option(
        "--logs",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder for each cluster's plan and output. [default: a new one in the cache]",
    ),
)


@click.group()
def fleet() -> None:
    """Look at, plan and upgrade many clusters.

    \b
    Examples:
      kubectl olm fleet status --contexts '*'
      kubectl olm fleet upgrade v0.31.0 --contexts 'prod-*,!prod-7' --canary 2 --soak 10m
    """


@fleet.command()
@_contexts
@_parallel(16)
@_read_timeout
@flags.output()
@handled_in("fleet")
def status() -> None:
    """Show OLM's version and health on each.

    \b
    Examples:
      kubectl olm fleet status --contexts 'prod-*'
    """


@fleet.command()
@_contexts
@_parallel(16)
@_read_timeout
@flags.output()
@handled_in("fleet")
def doctor() -> None:
    """Say what is stuck on each, with like findings together.

    \b
    Examples:
      kubectl olm fleet doctor --contexts '*'
    """


@fleet.group(invoke_without_command=True)
@_contexts_option(required=False)
@_parallel(16)
@_read_timeout
@flags.read_catalog
@flags.output()
@handled_in("fleet")
def operators() -> None:
    """Show which version of each operator runs where, or diff and sync them from files.

    \b
    Examples:
      kubectl olm fleet operators --contexts '*' -o json
      kubectl olm fleet operators diff -f operators/ --contexts 'prod-*'
    """


@operators.command()
@flags.files()
@_contexts
@_parallel(16)
@_read_timeout
@flags.allow
@flags.read_catalog
@flags.output("markdown")
@handled_in("fleet")
def diff() -> None:
    """Show where each operator differs from its file. Only reads, and exits 3 if there is work.

    \b
    Examples:
      kubectl olm fleet operators diff -f operators/ --contexts 'prod-*'
    """


@operators.command()
@flags.files(required=False)
@flags.approve_only
@_contexts
@_in_waves
@flags.soak("How long each new version must stay healthy, on each cluster.", name="--hop-soak")
@flags.allow
@flags.read_catalog
@flags.changing
@handled_in("fleet")
def sync() -> None:
    """Plan everywhere, ask once, then sync the canaries and the rest.

    Each operator has its own canaries. The first failure is rolled back, and no other cluster is begun.

    \b
    Examples:
      kubectl olm fleet operators sync -f operators/ --contexts 'prod-*' --canary 2 --soak 10m
    """


@fleet.command()
@_contexts
@flags.cluster_upgrade
@_parallel(16)
@flags.timeout("The limit for each cluster; 0 is none.", "10m")
@flags.read_catalog
@flags.output()
@handled_in("fleet")
def readiness() -> None:
    """Say which can make their next cluster upgrade now, and which operators block the most.

    \b
    Examples:
      kubectl olm fleet readiness --contexts 'prod-*' --openshift 4.20
    """


@fleet.command()
@click.argument("version", type=flags.Tag())
@_contexts
@_parallel(16)
@_read_timeout
@click.option("--exit-code", is_flag=True, help="Exit 3 if any has steps to run.")
@flags.plan_options
@flags.output("markdown")
@handled_in("fleet")
def plan() -> None:
    """Show what going to VERSION would do on each. Only reads.

    \b
    Examples:
      kubectl olm fleet plan v0.31.0 --contexts 'prod-*'
    """


@fleet.command()
@click.argument("version", type=flags.Tag())
@_contexts
@_in_waves
@flags.plan_options
@flags.no_image_check
@flags.changing
@handled_in("fleet")
def upgrade() -> None:
    """Plan everywhere, ask once, then upgrade the canaries and the rest.

    The first failure rolls its cluster back, and no other is begun. Run it again to go on.

    \b
    Examples:
      kubectl olm fleet upgrade v0.31.0 --contexts 'prod-*' --dry-run
      kubectl olm fleet upgrade v0.31.0 --contexts 'prod-*' --canary 2 --soak 10m --parallel 8
    """
