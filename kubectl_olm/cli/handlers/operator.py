"""The `operator` commands."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from kubectl_olm.base.text import join
from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.operator_plans import (
    operator_graph,
    operators_page,
    show_operator_plans,
    show_outcomes,
)
from kubectl_olm.cli.output.operators import operator_metrics, show_operators
from kubectl_olm.cli.output.results import empty_plan, result_document, sequence_document
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import invocation_of, options_of
from kubectl_olm.engine.model import API_VERSION, Operation
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.kube.finding import errors
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.subscriptions import find_subscription
from kubectl_olm.subjects.operators.listing import list_operators
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import OperatorPlan, findings_of, plans_document
from kubectl_olm.subjects.operators.saved_plan import SavedOperatorPlan
from kubectl_olm.subjects.operators.uninstall import UninstallRequest
from kubectl_olm.workflows.operators import (
    InstallRequest,
    UpgradeRequest,
    install_operator,
    pin_operator,
    plan_operators,
    roll_back_operator,
    uninstall_operator,
    upgrade_operators,
    why_nothing_to_do,
)


def list_(session: Session, fail_on: tuple[str, ...]) -> int:
    session.keys_on_error = {"items": []}
    listing = list_operators(session.readable, session.catalogs(), session.namespace)
    is_found = listing.any_is(fail_on)
    findings = [*listing.findings, *(() if is_found else listing.blind_spots(fail_on))]
    if session.is_text:
        show_operators(out, listing)
        show_findings(out, findings)
        if row := next((row for row in listing.rows if row.next), None):
            out.line()
            command = session.command(["operator", "plan", row.name], namespace=row.namespace)
            out.line(command, "Next:     ", "bold", wrap=False)
    elif session.form == "prometheus":
        out.verbatim(operator_metrics(listing))
        show_findings(err, findings)
    items = [each.document() for each in listing.rows]
    session.emit({"items": items, "findings": [each.document() for each in findings]})
    return exit_code_of(errors(findings), has_work=is_found)


def upgrade_request(session: Session, names: tuple[str, ...], given: dict[str, Any]) -> UpgradeRequest:
    pairs = [each.partition("=") for each in names]
    for is_wrong, message in (
        (bool(names) == given["of_all"], "name one or more operators, or give --all"),
        (
            any(not name or (sign and not to) for name, sign, to in pairs),
            "write NAME, or NAME=TO such as etcd=1.2.0",
        ),
        (len({name for name, _, _ in pairs}) < len(pairs), "an operator is named twice"),
        (
            given["channel"] and len(names) != 1,
            "--channel goes with one NAME; for several, write NAME=TO@CHANNEL",
        ),
        (
            given["channel"] and any("@" in each for each in (*names, given["to"] or "")),
            "give --channel or @CHANNEL, not both",
        ),
        (given["of_all"] and Destination.of(given["to"]).version, "with --all, --to is head, minor or patch"),
        (session.form in ("dot", "mermaid") and len(names) != 1, "a graph is of one NAME"),
    ):
        if is_wrong:
            raise click.UsageError(message)

    def destination(to: str | None) -> Destination:
        named = Destination.of(to)
        return replace(named, channel=named.channel or given["channel"] or None, catalog=given["catalog"])

    unknown = {"kind": "OperatorPlan", "name": pairs[0][0], "hops": []} if len(names) == 1 else {}
    session.keys_on_error = plans_document([])
    if unknown:
        session.keys_on_error = {
            "apiVersion": API_VERSION,
            **unknown,
            **dict.fromkeys(("namespace", "from", "to")),
        }
    return UpgradeRequest(
        named={name: destination(to or given["to"]) for name, _, to in pairs},
        of_all=destination(given["to"]) if given["of_all"] else None,
        namespace=session.namespace,
        options=options_of(given),
        soak=given.get("soak", 0),
        diff=given.get("diff", False),
    )


def plan(
    session: Session, names: tuple[str, ...], file: Path | None, *, exit_code: bool, **given: Any
) -> int:
    request = upgrade_request(session, names, given)
    plans = plan_operators(session.readable, session.catalogs(), request, save_to=file)
    cluster, is_blocked = cluster_of(session.readable), bool(errors(findings_of(plans)))
    has_work, is_elsewhere = (
        any(each.has_work for each in plans),
        any(each.is_managed_elsewhere for each in plans),
    )
    runnable = [
        each for each in plans if each.has_work and not (errors(each.findings) or each.is_managed_elsewhere)
    ]
    next_command = _upgrade_command(session, runnable, request) if runnable and not session.recorded else None
    if file and has_work and not (is_blocked or is_elsewhere):
        words = ["operator", "upgrade", f"--plan={file}"]
        next_command = shlex.join(["kubectl", "olm", *words]) if session.recorded else session.command(words)
    if session.is_text:
        show_operator_plans(out, plans, cluster, diff=request.diff)
        out.line()
        if is_blocked:
            out.line("fix the errors above, then plan again.", "Blocked:  ", "red")
        elif is_elsewhere:
            out.line("make the change through what manages its Subscription.", "Next:     ", "bold")
        elif has_work:
            out.line(next_command or "plan it on the live cluster.", "Next:     ", "bold", wrap=False)
        else:
            out.line(why_nothing_to_do(plans), "Nothing to do: ", "green")
        if next_command and (is_blocked or is_elsewhere):
            out.line(next_command, "The rest: ", "bold", wrap=False)
    elif session.form == "markdown":
        out.verbatim(
            str(operators_page(plans, cluster, None if is_blocked or is_elsewhere else next_command))
        )
    elif session.form in ("dot", "mermaid"):
        out.verbatim(operator_graph(plans[0], session.form))
        show_findings(err, plans[0].findings)
    else:
        session.emit(plans[0].document() if len(names) == 1 else plans_document(plans))
    return exit_code_of(is_blocked, has_work=exit_code and has_work)


def _upgrade_command(session: Session, plans: list[OperatorPlan], request: UpgradeRequest) -> str:
    """It names each version, so that it does what was shown wherever the catalogs move meanwhile."""
    to = request.of_all or next(iter(request.named.values()))
    namespaces = {each.operator.ref.namespace for each in plans}
    targets = {
        each.operator.ref.path if len(namespaces) > 1 else each.operator.ref.name: replace(
            each.destination, channel=each.path.channel if len(plans) > 1 or each.is_exact else None
        ).text(each.operator.channel_name)
        for each in plans
    }
    words = [f"{name}={version}" for name, version in targets.items()]
    if len(targets) == 1:
        words = [*targets, *(f"--to={version}" for version in targets.values())]
    choices = [
        ("channel", len(plans) == 1 and not plans[0].is_exact and to.channel and plans[0].path.channel),
        ("catalog", to.catalog),
        *(("allow", each) for each in request.options.allow),
    ]
    words += (f"--{key}={value}" for key, value in choices if value)
    where = {"namespace": namespaces.pop()} if len(namespaces) == 1 else {}
    return session.command(["operator", "upgrade", *words], (), **where)


def _saved_request(
    session: Session, file: Path, names: tuple[str, ...], given: dict[str, Any]
) -> UpgradeRequest:
    if names or any(given[key] for key in ("of_all", "to", "channel", "catalog", "allow")):
        raise click.UsageError(
            "a saved plan has its own operators, versions and --allow; give them to 'operator plan'"
        )
    session.keys_on_error = plans_document([])
    saved = SavedOperatorPlan.read(file)
    if session.namespace and (others := {ref.namespace for ref in saved.goals} - {session.namespace}):
        raise click.UsageError(f"{file} has operators of namespace {join(sorted(others))}; leave out -n")
    return UpgradeRequest(
        named={},
        of_all=None,
        namespace=None,
        saved=saved,
        options=saved.options,
        soak=given["soak"],
        diff=given["diff"],
    )


def upgrade(session: Session, names: tuple[str, ...], file: Path | None, **given: Any) -> int:
    request = _saved_request(session, file, names, given) if file else upgrade_request(session, names, given)
    is_of_one = request.saved.is_of_one if request.saved else len(names) == 1
    is_said = file or given["to"] or (names and all("=" in each for each in names))
    if given["yes"] and not (is_said or given["dry_run"]):
        raise click.UsageError(
            "--yes needs --to, a version or 'head', so that a script never picks one by chance"
        )

    def show(plans: list[OperatorPlan]) -> None:
        show_operator_plans(session.console, plans, cluster_of(session.cluster), diff=request.diff)

    result = upgrade_operators(invocation_of(session, given), session.catalogs(), request, show)
    document = result.plans[0].document() if is_of_one else plans_document(result.plans)
    if not is_of_one and result.outcomes:
        show_outcomes(session.console, result.outcomes)
        document["items"] = [each.plan.document() | each.document_keys() for each in result.outcomes]
    return session.finish(
        sequence_document(document, findings_of(result.plans), result.runs), result.has_failed
    )


def rollback(session: Session, name: str, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    result = roll_back_operator(invocation_of(session, given), name, session.namespace, options_of(given))
    return session.finish(result_document(result), result.has_failed)


def pin(session: Session, name: str, operation: Operation = Operation.PIN, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    result = pin_operator(
        invocation_of(session, given), name, session.namespace, operation, options_of(given)
    )
    return session.finish(result_document(result), result.has_failed)


def unpin(session: Session, name: str, **given: Any) -> int:
    return pin(session, name, Operation.UNPIN, **given)


def install(session: Session, package: str, version: str | None, **given: Any) -> int:
    if not session.namespace:
        raise click.UsageError("say where with -n NAMESPACE; it is made if it is missing")
    session.keys_on_error = empty_plan(version)
    version = None if version in (None, "head") else str(version).removeprefix("v")
    request = InstallRequest(
        subscription=SUBSCRIPTION.ref(package, session.namespace),
        to=Destination(version=version, channel=given["channel"] or None, catalog=given["catalog"]),
        watch=given["watch"],
        is_automatic=given["automatic"],
        options=options_of(given),
        soak=given["soak"],
    )
    version, results = install_operator(
        invocation_of(session, given), session.catalogs(for_install=True), request
    )
    document = sequence_document(empty_plan(version), (), results)
    return session.finish(document, any(each.has_failed for each in results))


def uninstall(session: Session, name: str, *, delete_operands: bool, delete_crds: bool, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    request = UninstallRequest(
        subscription=find_subscription(session.cluster, name, session.namespace),
        options=options_of(given),
        delete_operands=delete_operands,
        delete_crds=delete_crds,
    )
    result = uninstall_operator(invocation_of(session, given), request)
    return session.finish(result_document(result), result.has_failed)
