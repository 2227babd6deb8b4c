"""The one error type that reaches users."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line


class OlmError(Exception):
    """Says what happened and, where there is one, what to do. Caught once, in the CLI."""

    def __init__(self, message: str, fix: str | None = None, *, code: Code = Code.FAILED) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.code = code


class UsageError(Exception):
    """Flags that do not go together, where only the cluster can tell. The exit code is 2."""


def as_error(problem: Exception) -> OlmError:
    """A fault of our own is reported like any other failure."""
    if isinstance(problem, OlmError):
        return problem
    if isinstance(problem, OSError):
        return OlmError(f"{problem.filename or 'cannot write'}: {problem.strerror}")
    message = f"unexpected {type(problem).__name__}: {one_line(problem)}"
    return OlmError(message, "this is a fault of kubectl-olm; please report it")
