"""The flags and help of the top-level commands."""

from pathlib import Path

import click

from kubectl_olm.cli import flags
from kubectl_olm.cli.commands import handled_in


@click.command()
@click.option("--wait", is_flag=True, help="Wait until it is healthy.")
@click.option("--for", "version", type=flags.Tag(), help="Exit 1 unless all of it is at this version.")
@flags.timeout("The limit of --wait; 0 is none.")
@flags.output()
@handled_in("status")
def status() -> None:
    """Show OLM's version and health.

    Exits 1 unless OLM is healthy. Catalogs and operators are shown, but do not count.

    \b
    Examples:
      kubectl olm status
      kubectl olm status -o json --context production
      kubectl olm status --wait --for v0.31.0
    """


@click.command()
@click.argument("subscription", metavar="[NAME]", required=False, shell_complete=flags.complete_operators)
@click.option("--fix", is_flag=True, help="Offer the narrow, safe repairs.")
@flags.allow
@flags.changing
@handled_in("doctor")
def doctor() -> None:
    """Say why OLM or an operator is stuck.

    With NAME, a Subscription's or its package's, checks only that operator and what it depends on.
    Only --fix changes anything.

    \b
    Examples:
      kubectl olm doctor
      kubectl olm doctor cert-manager -n operators
      kubectl olm doctor --fix
    """


@click.command()
@click.argument("name", required=False)
@click.option("--catalog", metavar="[NAMESPACE/]NAME", help="Only this catalog's packages.")
@click.option("--subscription", is_flag=True, help="Print a Subscription that names the catalog.")
@flags.output()
@handled_in("doctor")
def packages() -> None:
    """List packages by catalog, with channels and versions.

    NAME may be any part of a name, but --subscription needs the whole.

    \b
    Examples:
      kubectl olm packages
      kubectl olm packages nfd
      kubectl olm packages nfd --catalog operatorhubio-catalog --subscription -n operators
    """


@click.command()
@flags.cluster_upgrade
@click.option("--olm-v1", is_flag=True, help="Whether OLM v1 can run each operator.")
@flags.read_catalog
@flags.output("markdown")
@handled_in("doctor")
def readiness() -> None:
    """Say what a cluster upgrade, or OLM v1, would break, and what to upgrade first. Only reads.

    With no flag it checks the next minor version of Kubernetes.

    \b
    Examples:
      kubectl olm readiness --kubernetes 1.35
      kubectl olm readiness --openshift 4.20 --next-catalog mine=docker://example.com/index:v4.20
      kubectl olm readiness --olm-v1 -n team
    """


@click.command()
@click.option(
    "--to", "file", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write."
)
@click.option("--no-logs", is_flag=True, help="Leave out the tails of logs.")
@click.option("--no-custom-resources", is_flag=True, help="Leave out the operators' own objects.")
@flags.read_catalog
@flags.output()
@handled_in("snapshot")
def snapshot() -> None:
    """Save what the reading commands need, for --snapshot. Only reads.

    The file holds no Secret's data, and only those values that are known to be harmless.

    \b
    Examples:
      kubectl olm snapshot --to production.json.gz
      kubectl olm doctor --snapshot production.json.gz
    """


@click.command()
@click.argument("version", type=flags.Tag())
@flags.diff
@click.option(
    "--out",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the plan, for review and for 'upgrade --plan'.",
)
@click.option("--exit-code", is_flag=True, help="Exit 3 if there are steps to run.")
@flags.plan_options
@flags.crds_only
@flags.output("markdown", "dot", "mermaid")
@handled_in("olm_release")
def plan() -> None:
    """Show what going to VERSION would do. Only reads.

    \b
    Examples:
      kubectl olm plan v0.31.0 --diff
      kubectl olm plan v0.31.0 --out plan.yaml
      kubectl olm plan v0.31.0 -o markdown > change-request.md
      kubectl olm plan v0.31.0 -o dot | dot -Tsvg > plan.svg
    """


@click.command()
@click.argument("version", type=flags.Tag())
@click.option("--keep", is_flag=True, help="Leave the sandbox up, and print its kubeconfig.")
@click.option("--stand-ins", is_flag=True, help="Use those, even where OLM's real controllers are built.")
@click.option("--timeout", type=flags.Duration(), help="The limit for each wait. [default: 30s; 5m if real]")
@flags.plan_options
@flags.crds_only
@flags.output()
@handled_in("rehearsal")
def rehearse() -> None:
    """Run the upgrade and its rollback on a throwaway copy. The cluster is only read.

    \b
    Examples:
      kubectl olm rehearse v0.31.0
      kubectl olm rehearse v0.31.0 --snapshot production.json.gz --keep
    """


@click.command()
@click.argument("version", type=flags.Tag(), required=False)
@click.option(
    "--plan",
    "file",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Run exactly this saved plan.",
)
@flags.diff
@flags.plan_options
@flags.crds_only
@flags.no_image_check
@flags.changing
@handled_in("olm_release")
def upgrade() -> None:
    """Upgrade OLM, with checkpoints and rollback.

    Without VERSION it takes the one last planned for this cluster, else the newest with no known problems.

    \b
    Examples:
      kubectl olm upgrade v0.31.0 --dry-run
      kubectl olm upgrade v0.31.0
      kubectl olm upgrade --plan plan.yaml --yes
    """


@click.command()
@click.argument("version", type=flags.Tag())
@flags.diff
@flags.plan_options
@flags.no_image_check
@flags.changing
@handled_in("olm_release")
def install() -> None:
    """Install OLM, or finish a half install.

    \b
    Examples:
      kubectl olm install v0.31.0
      kubectl olm install v0.31.0 --skip CatalogSource/operatorhubio-catalog
      kubectl olm install v0.31.0 --image-mirror quay.io=mirror.example.com
    """


@click.command()
@flags.no_operator
@flags.allow
@flags.skip
@flags.changing
@handled_in("olm_release")
def uninstall() -> None:
    """Remove OLM and all that it made at run time.

    Refuses while that would lose anything of yours, and lists it. A rollback brings back OLM's own
    objects only.

    \b
    Examples:
      kubectl olm uninstall --dry-run
      kubectl olm uninstall --skip Namespace/operators
    """


@click.command()
@flags.allow
@flags.changing
@handled_in("recovery")
def resume() -> None:
    """Finish an interrupted run or rollback.

    Works from any machine: the checkpoint is in the cluster. Refuses to lose anything that the run's
    plan did not show.

    \b
    Examples:
      kubectl olm resume
      kubectl olm resume --yes --timeout 15m
    """


@click.command()
@flags.no_operator
@flags.diff
@flags.allow
@flags.skip
@flags.on_conflict
@flags.changing
@handled_in("recovery")
def rollback() -> None:
    """Undo the last run on OLM itself, finished or not.

    A second rollback goes one run further back. Works from any machine.

    \b
    Examples:
      kubectl olm rollback --dry-run --diff
      kubectl olm rollback
    """


@click.command()
@click.argument("run", required=False)
@click.option(
    "--all", "everyones", is_flag=True, help="Every subject's runs, not only OLM's and its repairs."
)
@flags.output("markdown")
@handled_in("recovery")
def history() -> None:
    """List the last runs, or show one with its attempts and the time of each step.

    \b
    Examples:
      kubectl olm history
      kubectl olm history 3
      kubectl olm history 3 -o markdown
    """


@click.command()
@flags.output()
@handled_in("releases")
def releases() -> None:
    """List OLM's versions and their known problems. Needs no network.

    \b
    Examples:
      kubectl olm releases
      kubectl olm releases --source /media/usb/olm
    """


@click.command()
@click.argument("versions", type=flags.Tag(), nargs=-1, required=True, metavar="VERSION...")
@click.option(
    "--to",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to fill.",
)
@flags.output()
@handled_in("releases")
def pull() -> None:
    """Copy releases, with checksums, into a folder that --source takes.

    Pull the installed version too: local changes are told apart by comparing with it.

    \b
    Examples:
      kubectl olm pull v0.25.0 v0.31.0 --to /media/usb/olm
    """


@click.command()
@click.argument("version", type=flags.Tag())
@flags.image_mirror
@flags.output()
@handled_in("releases")
def images() -> None:
    """List every image that a release uses.

    With --image-mirror, prints "SOURCE DESTINATION" pairs for a copy tool.

    \b
    Examples:
      kubectl olm images v0.31.0
      kubectl olm images v0.31.0 --image-mirror quay.io=mirror.example.com | xargs -L1 crane copy
    """


@click.command()
@click.argument("version", type=flags.Tag(), required=False)
@click.option(
    "--to", "folder", type=click.Path(file_okay=False, path_type=Path), help="Write a kustomization here."
)
@click.option("--from-cluster", is_flag=True, help="Carry the cluster's local changes over, as patches.")
@click.option(
    "--field-manager", metavar="NAME", help="With that: whom the tool applies as. [default: as seen]"
)
@click.option("--job", is_flag=True, help="A Job that runs the upgrade from inside a cluster.")
@click.option("--image", metavar="REF", help="For a Job: the image of this plugin.")
@click.option(
    "--installed",
    multiple=True,
    type=flags.Tag(),
    help="With --job: a release that clusters have now, to carry too.",
)
@click.option("--operators", is_flag=True, help="In place of VERSION: a hook Job that syncs operators.")
@click.option("--schedule", metavar="CRON", help="With that: a CronJob in place of the hook.")
@click.option(
    "--soak",
    type=flags.Duration(),
    help="With that: how long a new version must stay healthy. [default: 30s]",
)
@flags.plan_options
@flags.output()
@handled_in("render")
def render() -> None:
    """Print a release, a Job that upgrades to it, or one that syncs operators, for Argo CD or Flux.

    \b
    Examples:
      kubectl olm render v0.31.0 > olm.yaml
      kubectl olm render v0.31.0 --from-cluster --to clusters/production/olm
      kubectl olm render v0.31.0 --job --image mirror.example.com/kubectl-olm:1 --installed v0.28.0
      kubectl olm render --operators --schedule '*/10 * * * *' --image mirror.example.com/kubectl-olm:1
    """


@click.command()
@handled_in("demo")
def demo() -> None:
    """Watch a whole upgrade, and a rollback, on a throwaway control plane.

    Starts etcd and the Kubernetes API server on loopback, and never touches your own clusters.

    \b
    Examples:
      kubectl olm demo
    """


@click.command(hidden=True)
@click.argument("version", type=flags.Tag())
@click.option("--uid", required=True, help="The Job's, by which its pods know its run.")
@click.option("--carried", type=click.Path(path_type=Path), help="The releases that came with it.")
@flags.plan_options
@flags.no_image_check
@flags.timeout("The limit for each wait; 0 is none.")
@handled_in("job")
def job() -> None:
    """What the Job of 'render --job' runs: upgrade or resume, but never try again after a rollback."""


@click.command("sync-job", hidden=True)
@flags.soak()
@click.option("--linger", type=flags.Duration(), default="0s", help="How long to look for changes, at least.")
@flags.allow
@flags.timeout("The limit for each wait; 0 is none.")
@handled_in("job")
def sync_job() -> None:
    """What the Job of 'render --operators' runs: a sync with --approve-only, of what a tool applies."""


@click.command(hidden=True)
@handled_in("fleet_member")
def member() -> None:
    """The process that 'fleet' starts for each context."""


@click.command(hidden=True)
@handled_in("rehearsal")
def rehearsal() -> None:
    """The process that 'rehearse' starts."""
