"""The one error type that reaches users."""


class OlmError(Exception):
    """Says what happened and, where there is one, what to do. Caught once, in the CLI."""

    def __init__(self, message: str, fix: str | None = None, *, code: str = "failed") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.code = code
