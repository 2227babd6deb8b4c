"""The flags and help of `kubectl olm operator`."""

from pathlib import Path

import click

from kubectl_olm.cli import flags
from kubectl_olm.cli.commands import handled_in

_name = click.argument("name", shell_complete=flags.complete_operators)
_which_and_where_to = flags.together(
    click.argument("names", nargs=-1, metavar="NAME[=TO]...", shell_complete=flags.complete_operators),
    click.option("--all", "of_all", is_flag=True, help="Every operator of -n, else of every namespace."),
    click.option(
        "--to",
        metavar="TO",
        help="A version; head; minor, to stay in this major version; or patch. TO@CHANNEL switches the"
        " channel too. [default: head]",
    ),
    click.option("--channel", help="Switch to this channel on the way."),
    click.option("--catalog", metavar="[NAMESPACE/]NAME", help="Move to this catalog first."),
)


@click.group()
def operator() -> None:
    """List, plan, upgrade, roll back, pin, install and remove operators, or sync them from files.

    NAME is a Subscription's or its package's, in -n or in any namespace where it is unique.

    \b
    Examples:
      kubectl olm operator list
      kubectl olm operator plan etcd
      kubectl olm operator upgrade etcd --to 1.2.0
    """


@operator.command("list")
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice(["outdated", "unhealthy"]),
    help="Exit 3 if an operator is so, and 1 if that cannot be told; may be repeated.",
)
@flags.read_catalog
@flags.output("prometheus")
@handled_in("operator")
def list_() -> None:
    """Show what runs, what is next, and what holds it back.

    \b
    Examples:
      kubectl olm operator list
      kubectl olm operator list -n team -o json
      kubectl olm operator list --fail-on outdated --fail-on unhealthy
      kubectl olm operator list -o prometheus
    """


@operator.command()
@_which_and_where_to
@flags.diff
@click.option(
    "--out",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the plan, for review and for 'operator upgrade --plan'.",
)
@click.option("--exit-code", is_flag=True, help="Exit 3 if there is a hop to take.")
@flags.allow
@flags.read_catalog
@flags.output("markdown", "dot", "mermaid")
@handled_in("operator")
def plan() -> None:
    """Show the hops that an upgrade would take, and check each. Only reads.

    \b
    Examples:
      kubectl olm operator plan etcd
      kubectl olm operator plan etcd --channel stable --to 1.2.0 --diff
      kubectl olm operator plan --all --to patch
      kubectl olm operator plan etcd -o dot | dot -Tsvg > etcd.svg
    """


@operator.command()
@_which_and_where_to
@click.option(
    "--plan",
    "file",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Run exactly this saved plan.",
)
@flags.soak()
@flags.diff
@flags.allow
@flags.read_catalog
@flags.changing
@handled_in("operator")
def upgrade() -> None:
    """Upgrade hop by hop: check, checkpoint, approve, wait, soak.

    The other operators of the namespace stay where they are. A hop that fails is rolled back, and no
    other is begun.

    \b
    Examples:
      kubectl olm operator upgrade etcd --dry-run
      kubectl olm operator upgrade etcd --to 1.2.0
      kubectl olm operator upgrade etcd=1.2.0 vault=minor
      kubectl olm operator upgrade --all --to patch --yes
      kubectl olm operator upgrade --plan weekly.yaml
    """


@operator.command()
@_name
@flags.diff
@flags.allow
@flags.skip
@flags.changing
@handled_in("operator")
def rollback() -> None:
    """Undo an operator's last hop, install, removal or pin.

    A second rollback goes one hop further back. It needs no catalog.

    \b
    Examples:
      kubectl olm operator rollback etcd --dry-run
      kubectl olm operator rollback etcd
    """


@operator.command()
@_name
@flags.allow
@flags.changing
@handled_in("operator")
def pin() -> None:
    """Make OLM keep an operator at the version that runs.

    Its neighbours can still be upgraded, also by OLM itself.

    \b
    Examples:
      kubectl olm operator pin etcd
    """


@operator.command()
@_name
@flags.allow
@flags.changing
@handled_in("operator")
def unpin() -> None:
    """Remove an operator's pin.

    \b
    Examples:
      kubectl olm operator unpin etcd
    """


@operator.command()
@click.argument("package")
@click.option("--version", help="The version to install. [default: the channel's head]")
@click.option("--channel", help="The channel to follow. [default: the package's]")
@click.option("--catalog", metavar="[NAMESPACE/]NAME", help="Which catalog, if several have the package.")
@click.option(
    "--watch",
    type=click.Choice(["own", "all"]),
    help="The namespaces that a new OperatorGroup selects. [default: own, if it can]",
)
@click.option("--automatic", is_flag=True, help="Let OLM approve later upgrades by itself.")
@flags.soak()
@flags.diff
@flags.allow
@flags.read_catalog
@flags.changing
@handled_in("operator")
def install() -> None:
    """Install an operator in -n, with an OperatorGroup that suits it.

    \b
    Examples:
      kubectl olm operator install etcd -n team
      kubectl olm operator install etcd -n team --version 1.0.0 --catalog mine
    """


@operator.command()
@_name
@click.option("--delete-operands", is_flag=True, help="Delete its custom resources first.")
@click.option("--delete-crds", is_flag=True, help="Delete its CRDs too.")
@flags.allow
@flags.changing
@handled_in("operator")
def uninstall() -> None:
    """Remove an operator, and list what is kept.

    \b
    Examples:
      kubectl olm operator uninstall etcd --dry-run
      kubectl olm operator uninstall etcd --delete-operands --delete-crds
    """


@operator.command()
@click.argument("old")
@click.argument("new")
@flags.allow
@flags.registry_config
@flags.output()
@handled_in("operator_images")
def check() -> None:
    """Check the hop from one bundle to the next. Needs no cluster.

    OLD and NEW are folders with manifests/, or images. The new CRDs are tried on the old CSV's
    alm-examples, or with --snapshot on that cluster's objects. Exits 1 if an upgrade would be refused.

    \b
    Examples:
      kubectl olm operator check docker://quay.io/team/etcd-bundle:1.0 ./bundle
      kubectl olm operator check 1.0.0 1.1.0 --snapshot production.json.gz
    """


@operator.command()
@_which_and_where_to
@flags.cluster_upgrade
@click.option("--verify", is_flag=True, help="Ask the mirror for each image. Exit 1 if one is missing.")
@flags.read_catalog
@flags.output("oc-mirror")
@handled_in("operator_images")
def images() -> None:
    """List the images that an upgrade and its rollback need. Only reads.

    -o oc-mirror prints an ImageSetConfiguration that keeps the whole path. With --openshift or
    --kubernetes, the path is the schedule of 'readiness'.

    \b
    Examples:
      kubectl olm operator images etcd=1.2.0
      kubectl olm operator images --all -o oc-mirror > imageset.yaml
      kubectl olm operator images --all --verify
      kubectl olm operator images --openshift 4.20
    """


@operator.command()
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write a file for each object here.",
)
@flags.output()
@handled_in("operator_files")
def export() -> None:
    """Print Subscriptions and OperatorGroups for Git, at the versions that run. Only reads.

    \b
    Examples:
      kubectl olm operator export --to operators/
      kubectl olm operator export -n team
    """


@operator.command()
@flags.files()
@flags.diff
@flags.allow
@flags.read_catalog
@flags.output("markdown")
@handled_in("operator_files")
def diff() -> None:
    """Show what a sync to these files would do, and check it. Only reads.

    Exits 0 with nothing to do, 3 with work, and 1 if an operator would be refused.

    \b
    Examples:
      kubectl olm operator diff -f operators/
      kustomize build prod | kubectl olm operator diff -f - --snapshot prod.json.gz -o markdown
    """


@operator.command()
@flags.files(required=False)
@flags.approve_only
@flags.soak()
@flags.diff
@flags.allow
@flags.read_catalog
@flags.changing
@handled_in("operator_files")
def sync() -> None:
    """Bring operators to the startingCSV of their files, and install those that are missing.

    It removes none, and takes none down a version. With --approve-only and no -f, it goes by the live
    Subscriptions.

    \b
    Examples:
      kubectl olm operator sync -f operators/
      kubectl olm operator sync --approve-only --yes
    """


@operator.command()
@flags.files()
@click.option(
    "--to",
    type=click.Choice(["head", "minor", "patch"]),
    default="head",
    show_default=True,
    help="minor stays in each major version, and patch in each minor.",
)
@click.option("--write", is_flag=True, help="Change each startingCSV in its file.")
@flags.read_catalog
@flags.output()
@handled_in("operator_files")
def outdated() -> None:
    """List the newer versions for these files. Needs no cluster with --read-catalog.

    \b
    Examples:
      kubectl olm operator outdated -f operators/
      kubectl olm operator outdated -f operators/ --to patch --write
    """
