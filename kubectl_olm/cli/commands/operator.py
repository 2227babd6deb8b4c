from typing import TYPE_CHECKING, Any

import click

from kubectl_olm.cli import flags
from kubectl_olm.cli.completion import complete_operators

if TYPE_CHECKING:
    from kubectl_olm.subjects.operators.path import Destination

_name = click.argument("name", shell_complete=complete_operators)
_to = click.option("--to", metavar="VERSION", help="Stop at this version. [default: head]")
_channel = click.option("--channel", help="Switch to this channel on the way.")
_soak = click.option(
    "--soak",
    type=flags.Duration(),
    default="30s",
    show_default=True,
    help="How long a new version must stay healthy.",
)


def _destination(version: str | None, channel: str | None) -> "Destination":
    from kubectl_olm.subjects.operators.path import Destination

    return Destination(
        version=None if version in (None, "head") else str(version).removeprefix("v"), channel=channel or None
    )


def _route_keys(name: str) -> dict[str, Any]:
    unknown = dict.fromkeys(("namespace", "from", "to"))
    return {"apiVersion": "kubectl-olm/v1", "kind": "OperatorPlan", "name": name, **unknown, "hops": []}


@click.group()
def operator() -> None:
    """List, plan, upgrade, roll back, install and remove operators.

    NAME is a Subscription's or its package's, in -n or in any namespace where it is unique.

    \b
    Examples:
      kubectl olm operator list
      kubectl olm operator plan etcd
      kubectl olm operator upgrade etcd --to 1.2.0
    """


@operator.command("list")
@flags.read_catalog
@flags.output()
def list_() -> None:
    """Show what runs, what is next, and what holds it back.

    \b
    Examples:
      kubectl olm operator list
      kubectl olm operator list -n team -o json
    """
    from dataclasses import asdict

    from kubectl_olm.cli.next_command import on_this_cluster
    from kubectl_olm.cli.output.console import out, show_findings
    from kubectl_olm.cli.output.operators import show_operators
    from kubectl_olm.cli.session import session
    from kubectl_olm.subjects.operators.listing import list_operators

    with session(items=[]) as current:
        rows, findings = list_operators(current.readable, current.catalogs, current.namespace)
    current.emit({"items": list(map(asdict, rows)), "findings": [each.document() for each in findings]})
    if current.is_text:
        show_operators(out, rows, findings)
        show_findings(out, findings)
        for row in [row for row in rows if row.next][:1]:
            out.line()
            words = ["operator", "plan", row.name]
            out.line(
                on_this_cluster(current, words, namespace=row.namespace), "Next:     ", "bold", wrap=False
            )


@operator.command()
@_name
@_to
@_channel
@flags.diff
@click.option("--exit-code", is_flag=True, help="Exit 3 if there is a hop to take.")
@flags.allow
@flags.read_catalog
@flags.output("markdown", "dot", "mermaid")
def plan(
    name: str, to: str | None, channel: str | None, allow: tuple[str, ...], *, diff: bool, exit_code: bool
) -> None:
    """Show the hops that OLM would take, and check each. Only reads.

    \b
    Examples:
      kubectl olm operator plan etcd
      kubectl olm operator plan etcd --channel stable --to 1.2.0 --diff
      kubectl olm operator plan etcd -o dot | dot -Tsvg > etcd.svg
    """
    from kubectl_olm.cli.next_command import on_this_cluster
    from kubectl_olm.cli.output.console import err, out, show_findings
    from kubectl_olm.cli.output.operators import route_graph, show_route
    from kubectl_olm.cli.session import exit_with, session
    from kubectl_olm.engine.proposal import cluster_of
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.kube.finding import errors
    from kubectl_olm.olm.subscriptions import find_subscription
    from kubectl_olm.subjects.operators.route import plan_route

    with session(**_route_keys(name)) as current:
        ref = find_subscription(current.readable, name, current.namespace)
        route = plan_route(
            current.readable,
            current.catalogs,
            ref,
            _destination(to, channel),
            Options(allow=allow),
            diff=diff,
        )
    is_blocked, cluster = bool(errors(route.findings)), cluster_of(current.readable)
    choices = [("to", route.to or "head"), ("channel", channel), *(("allow", code) for code in allow)]
    words = ["operator", "upgrade", ref.name, *(f"--{key}={value}" for key, value in choices if value)]
    can_run = route.has_work and not (is_blocked or current.recorded or route.is_managed_elsewhere)
    next_command = on_this_cluster(current, words, namespace=ref.namespace) if can_run else None
    if current.is_text:
        show_route(out, route, cluster, diff=diff)
        out.line()
        if is_blocked:
            out.line("settle the errors above, then plan again.", "Blocked:  ", "red")
        elif route.is_managed_elsewhere:
            out.line("make the change through what manages its Subscription.", "Next:     ", "bold")
        elif route.has_work:
            out.line(next_command or "plan it on the live cluster.", "Next:     ", "bold", wrap=False)
        else:
            out.line(f"{ref.name} stays at {route.operator.version}.", "Nothing to do: ", "green")
    elif current.form == "markdown":
        from kubectl_olm.cli.output.operators import route_page

        out.verbatim(str(route_page(route, cluster, next_command)))
    elif current.form in ("dot", "mermaid"):
        out.verbatim(route_graph(route, current.form))
        show_findings(err, route.findings)
    else:
        current.emit(route.document())
    exit_with(is_blocked, has_work=exit_code and route.has_work)


@operator.command()
@_name
@_to
@_channel
@_soak
@flags.diff
@flags.allow
@flags.read_catalog
@flags.changing
def upgrade(name: str, to: str | None, channel: str | None, soak: float, **given: Any) -> None:
    """Upgrade hop by hop: check, checkpoint, approve, wait, soak.

    A hop that fails is rolled back.

    \b
    Examples:
      kubectl olm operator upgrade etcd --dry-run
      kubectl olm operator upgrade etcd --to 1.2.0
      kubectl olm operator upgrade etcd --channel stable --to head --yes
    """
    from kubectl_olm.cli.confirm import emit_and_exit, split_flags
    from kubectl_olm.cli.hopping import run_in_turn, summed_up
    from kubectl_olm.cli.output.operators import show_route
    from kubectl_olm.cli.output.plans import show_refusal
    from kubectl_olm.cli.output.progress import Lines
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.proposal import cluster_of
    from kubectl_olm.kube.finding import errors
    from kubectl_olm.olm.approval import chose_automatic
    from kubectl_olm.olm.subscriptions import find_subscription
    from kubectl_olm.subjects.operators.hop import HopRequest
    from kubectl_olm.subjects.operators.journey import Journey
    from kubectl_olm.subjects.operators.route import plan_route

    run_flags, options = split_flags(given)
    if run_flags.yes and not (to or run_flags.dry_run):
        raise click.UsageError(
            "--yes needs --to, a version or 'head', so that a script never picks one by chance"
        )
    with session(**_route_keys(name)) as current:
        cluster, console, destination = current.cluster, current.console, _destination(to, channel)
        ref, results = find_subscription(cluster, name, current.namespace), []
        route = plan_route(
            cluster, current.catalogs, ref, destination, options, diff=run_flags.diff, will_run=True
        )
        show_route(console, route, cluster_of(cluster), diff=run_flags.diff)
        if errors(route.findings):
            show_refusal(console, route.findings)
        else:
            was_automatic = chose_automatic(route.operator.subscription)
            request = HopRequest(subscription=ref, options=options, soak=soak, was_automatic=was_automatic)
            journey = Journey(cluster, current.catalogs, request, run_flags.limit, Lines())
            results = run_in_turn(
                current, journey, journey.upgrade(route, destination), run_flags, list(route.findings)
            )
            if not results:
                console.line()
                console.line(f"{ref.name} stays at {route.operator.version}.", "Nothing to do: ", "green")
    emit_and_exit(current, summed_up(route.document(), results))


@operator.command()
@_name
@flags.diff
@flags.allow
@flags.skip
@flags.changing
def rollback(name: str, **given: Any) -> None:
    """Undo an operator's last hop, install or removal.

    A second rollback goes one hop further back. It needs no catalog.

    \b
    Examples:
      kubectl olm operator rollback etcd --dry-run
      kubectl olm operator rollback etcd
    """
    from functools import partial

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.subjects.operators.recovery import rollback_of, subject_to_roll_back

    run_flags, options = split_flags(given)
    with session(**plan_keys()) as current:
        ref = subject_to_roll_back(current.cluster, name, current.namespace)
        propose = partial(rollback_of, current.cluster, ref, options)
        result = confirm_and_run(current, propose(), propose, run_flags)
    emit_and_exit(current, result)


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
@_soak
@flags.diff
@flags.allow
@flags.read_catalog
@flags.changing
def install(
    package: str,
    version: str | None,
    channel: str | None,
    catalog: str | None,
    watch: str | None,
    soak: float,
    *,
    automatic: bool,
    **given: Any,
) -> None:
    """Install an operator in -n, with an OperatorGroup that suits it.

    \b
    Examples:
      kubectl olm operator install etcd -n team
      kubectl olm operator install etcd -n team --version 1.0.0 --catalog mine
    """
    from functools import partial

    from kubectl_olm.cli.confirm import emit_and_exit, split_flags
    from kubectl_olm.cli.hopping import run_in_turn, summed_up
    from kubectl_olm.cli.output.progress import Lines
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.olm.kinds import SUBSCRIPTION
    from kubectl_olm.subjects.operators.hop import HopRequest
    from kubectl_olm.subjects.operators.install import choose, propose_subscription
    from kubectl_olm.subjects.operators.journey import Journey

    run_flags, options = split_flags(given)
    with session(**plan_keys(version)) as current:
        if not current.namespace:
            raise click.UsageError("say where with -n NAMESPACE; it is made if it is missing")
        cluster, ref = current.cluster, SUBSCRIPTION.ref(package, current.namespace)
        choice = choose(
            cluster, current.catalogs, package, ref.namespace, catalog, _destination(version, channel)
        )
        if automatic and not choice.is_head:
            raise click.UsageError(f"with --automatic, OLM would leave {choice.version} at once")
        request = HopRequest(subscription=ref, options=options, soak=soak, was_automatic=automatic)
        journey = Journey(cluster, current.catalogs, request, run_flags.limit, Lines())
        runs = journey.install(
            partial(propose_subscription, cluster, current.catalogs, choice, request, watch)
        )
        results = run_in_turn(current, journey, runs, run_flags, None)
    emit_and_exit(current, summed_up(plan_keys(choice.version) | {"findings": []}, results))


@operator.command()
@_name
@click.option("--delete-operands", is_flag=True, help="Delete its custom resources first.")
@click.option("--delete-crds", is_flag=True, help="Delete its CRDs too.")
@flags.allow
@flags.changing
def uninstall(name: str, *, delete_operands: bool, delete_crds: bool, **given: Any) -> None:
    """Remove an operator, and list what is kept.

    \b
    Examples:
      kubectl olm operator uninstall etcd --dry-run
      kubectl olm operator uninstall etcd --delete-operands --delete-crds
    """
    from functools import partial

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.olm.subscriptions import find_subscription
    from kubectl_olm.subjects.operators.uninstall import Removal, propose_removal

    run_flags, options = split_flags(given)
    with session(**plan_keys()) as current:
        ref = find_subscription(current.cluster, name, current.namespace)
        request = Removal(
            subscription=ref, options=options, delete_operands=delete_operands, delete_crds=delete_crds
        )
        propose = partial(propose_removal, current.cluster, request)
        result = confirm_and_run(current, propose(), propose, run_flags)
    emit_and_exit(current, result)
