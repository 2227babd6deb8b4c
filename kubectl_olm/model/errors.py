"""The one error type that reaches users."""

from kubectl_olm.model.finding import Finding, error


class OlmError(Exception):
    """Says what happened and, where there is one, what to do. Caught once, in the CLI."""

    def __init__(self, message: str, fix: str | None = None, *, code: str = "failed") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.code = code

    def as_finding(self) -> Finding:
        return error(self.code, self.message, None, self.fix)


class RefusedError(OlmError):
    """A finding that ends the work at hand."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message, finding.fix, code=finding.code)
        self._finding = finding

    def as_finding(self) -> Finding:
        return self._finding
