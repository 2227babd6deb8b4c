"""`operator list`, `plan`, `upgrade`, `rollback`, `install` and `uninstall`."""

from dataclasses import asdict
from typing import Any

import click

from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.operators import route_graph, route_page, show_operators, show_route
from kubectl_olm.cli.output.results import empty_plan, result_document, sequence_document
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import invocation_of, options_of
from kubectl_olm.engine.model import API_VERSION
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.subjects.operators.listing import list_operators
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import OperatorPlan
from kubectl_olm.workflows.operators import (
    OperatorRequest,
    install_operator,
    plan_operator,
    roll_back_operator,
    uninstall_operator,
    upgrade_operator,
)


def _request(session: Session, name: str, given: dict[str, Any]) -> OperatorRequest:
    version = None if given.get("to") in (None, "head") else given["to"].removeprefix("v")
    return OperatorRequest(
        name=name,
        namespace=session.namespace,
        options=options_of(given),
        to=Destination(version=version, channel=given.get("channel") or None),
        soak=given.get("soak", 0),
        diff=given.get("diff", False),
    )


def _empty_operator_plan(name: str) -> Obj:
    unknown = dict.fromkeys(("namespace", "from", "to"))
    return {"apiVersion": API_VERSION, "kind": "OperatorPlan", "name": name, **unknown, "hops": []}


def list_(session: Session) -> int:
    session.keys_on_error = {"items": []}
    rows, findings = list_operators(session.readable, session.catalogs(), session.namespace)
    if session.is_text:
        show_operators(out, rows, findings)
        show_findings(out, findings)
        if row := next((row for row in rows if row.next), None):
            out.line()
            command = session.command(["operator", "plan", row.name], namespace=row.namespace)
            out.line(command, "Next:     ", "bold", wrap=False)
    return session.finish(
        {"items": list(map(asdict, rows)), "findings": [each.document() for each in findings]}
    )


def plan(session: Session, name: str, *, exit_code: bool, **given: Any) -> int:
    session.keys_on_error = _empty_operator_plan(name)
    request = _request(session, name, given)
    made = plan_operator(session.readable, session.catalogs(), request)
    cluster, is_blocked = cluster_of(session.readable), bool(errors(made.findings))
    can_run = made.has_work and not (is_blocked or session.recorded or made.is_managed_elsewhere)
    next_command = _upgrade_command(session, made, request) if can_run else None
    if session.is_text:
        show_route(out, made, cluster, diff=request.diff)
        out.line()
        if is_blocked:
            out.line("fix the errors above, then plan again.", "Blocked:  ", "red")
        elif made.is_managed_elsewhere:
            out.line("make the change through what manages its Subscription.", "Next:     ", "bold")
        elif made.has_work:
            out.line(next_command or "plan it on the live cluster.", "Next:     ", "bold", wrap=False)
        else:
            out.line(
                f"{made.operator.ref.name} stays at {made.operator.version}.", "Nothing to do: ", "green"
            )
    elif session.form == "markdown":
        out.verbatim(str(route_page(made, cluster, next_command)))
    elif session.form in ("dot", "mermaid"):
        out.verbatim(route_graph(made, session.form))
        show_findings(err, made.findings)
    else:
        session.emit(made.document())
    return exit_code_of(is_blocked, has_work=exit_code and made.has_work)


def _upgrade_command(session: Session, made: OperatorPlan, request: OperatorRequest) -> str:
    ref, allowed = made.operator.ref, (("allow", code) for code in request.options.allow)
    choices = [("to", made.to or "head"), ("channel", request.to.channel), *allowed]
    words = ["operator", "upgrade", ref.name, *(f"--{key}={value}" for key, value in choices if value)]
    return session.command(words, namespace=ref.namespace)


def upgrade(session: Session, name: str, **given: Any) -> int:
    if given["yes"] and not (given["to"] or given["dry_run"]):
        raise click.UsageError(
            "--yes needs --to, a version or 'head', so that a script never picks one by chance"
        )
    session.keys_on_error = _empty_operator_plan(name)

    def show(made: OperatorPlan) -> None:
        show_route(session.console, made, cluster_of(session.cluster), diff=given["diff"])

    invocation, request = invocation_of(session, given), _request(session, name, given)
    made, results = upgrade_operator(invocation, session.catalogs(), request, show)
    has_failed = errors(made.findings) or any(each.has_failed for each in results)
    return session.finish(sequence_document(made.document(), made.findings, results), has_failed)


def rollback(session: Session, name: str, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    result = roll_back_operator(invocation_of(session, given), _request(session, name, given))
    return session.finish(result_document(result), result.has_failed)


def install(session: Session, package: str, version: str | None, **given: Any) -> int:
    if not session.namespace:
        raise click.UsageError("say where with -n NAMESPACE; it is made if it is missing")
    session.keys_on_error = empty_plan(version)
    version, results = install_operator(
        invocation_of(session, given),
        session.catalogs(for_install=True),
        _request(session, package, given | {"to": version}),
        catalog=given["catalog"],
        watch=given["watch"],
        automatic=given["automatic"],
    )
    document = sequence_document(empty_plan(version), (), results)
    return session.finish(document, any(each.has_failed for each in results))


def uninstall(session: Session, name: str, *, delete_operands: bool, delete_crds: bool, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    invocation, request = invocation_of(session, given), _request(session, name, given)
    result = uninstall_operator(invocation, request, delete_operands=delete_operands, delete_crds=delete_crds)
    return session.finish(result_document(result), result.has_failed)
