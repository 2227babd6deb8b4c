"""Several runs under one command: each is shown, and the admin is asked again only for what is new."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import click

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.cli.confirm import RunFlags, confirm_and_run, has_failed
from kubectl_olm.cli.output.console import err, show_finding
from kubectl_olm.cli.session import Session
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube.finding import Finding, Severity, error
from kubectl_olm.kube.objects import Obj
from kubectl_olm.subjects.operators.journey import Journey


def run_in_turn(
    session: Session,
    journey: Journey,
    runs: Iterable[Callable[[], Proposal]],
    flags: RunFlags,
    seen: list[Finding] | None,
) -> list[Obj]:
    """Returns the result of each. One has an error finding unless all went well."""
    results: list[Obj] = []
    try:
        for propose in runs:
            proposal = propose()
            news = [each for each in proposal.plan.findings if each not in (seen or ())]
            has_consent = flags.yes or (
                bool(results) and all(each.severity is Severity.INFO for each in news)
            )
            if seen is not None:
                session.console.line()
            results.append(confirm_and_run(session, proposal, propose, replace(flags, yes=has_consent), seen))
            seen = [*(seen or ()), *news]
            if has_failed(results[-1]) or "run" not in results[-1]:
                break
    except (OlmError, click.Abort, KeyboardInterrupt) as problem:
        finding = (
            Finding.of(problem)
            if isinstance(problem, OlmError)
            else error(Code.INTERRUPTED, "stopped on request")
        )
        show_finding(err, finding)
        results.append({"findings": [finding.document()]})
    if not any("run" in each for each in results):
        return results
    last = results[-1]
    if has_failed(last) and not flags.no_rollback and (undo := journey.way_back()):
        session.console.line()
        results.append(confirm_and_run(session, undo(), undo, replace(flags, yes=True), seen))
    with suppress(OlmError):  # the runs' own results must not be lost with the connection
        for finding in journey.what_it_leaves():
            if finding not in (seen or ()):
                show_finding(err, finding)
            results.append({"findings": [finding.document()]})
    if has_failed(last) and "run" not in last:  # else its verdict is the last word
        cause = next(each for each in last["findings"] if each["severity"] == Severity.ERROR)
        session.console.line(f"it stopped short: {cause['message']}", "Failed:   ", "red")
    return results


def summed_up(document: Obj, results: list[Obj]) -> Obj:
    """`steps`, `checks` and `run` are the last ones; `runs` has every run."""
    findings = [each for result in (*reversed(results), document) for each in result["findings"]]
    last = {key: result[key] for result in results for key in ("steps", "checks", "run") if key in result}
    runs = {result["run"]["id"]: result["run"] for result in results if "run" in result}
    # Of all that was said of why a Subscription is left Manual, only the last word holds.
    keys = [
        each["fix"] if each["code"] == Code.LEFT_MANUAL and each.get("fix") else each for each in findings
    ]
    unique = [each for index, each in enumerate(findings) if keys[index] not in keys[:index]]
    return document | {"steps": []} | last | {"runs": list(runs.values()), "findings": unique}
