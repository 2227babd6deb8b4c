"""The last word of a command that has raised."""

import click

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import as_error
from kubectl_olm.cli.output.console import err, show_finding
from kubectl_olm.kube.finding import Finding, error


def report_failure(problem: Exception) -> int:
    """Returns the exit code."""
    if isinstance(problem, click.ClickException):
        context = problem.ctx if isinstance(problem, click.UsageError) else None
        hint = f"see '{context.command_path} --help'" if context else None
        show_finding(err, error(Code.FAILED, problem.format_message(), None, hint))
        return problem.exit_code
    if isinstance(problem, click.Abort):
        err.line("Stopped.")
    else:
        show_finding(err, Finding.of(as_error(problem)))
    return 1
