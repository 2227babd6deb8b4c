"""How requests fail."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.objects import Obj


class Reason(StrEnum):
    """The reasons for a failed read that change what we do. Any other is in the server's words."""

    FORBIDDEN = "forbidden"
    NOT_RECORDED = "not in the snapshot"


class ApiError(OlmError):
    """The API server answered, and said no."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def reason(self) -> str:
        return Reason.FORBIDDEN if self.status == 403 else self.message

    @property
    def is_unknown_field(self) -> bool:
        """Server-side apply reports this as a 500, though it is no fault of the server."""
        return "field not declared in schema" in self.message

    @property
    def is_unauthorized(self) -> bool:
        """RBAC has refused the user. A quota or a policy answers 403 too."""
        signs = ('" cannot ', "attempting to grant RBAC permissions")
        return self.status == 403 and any(sign in self.message for sign in signs)

    @property
    def is_conversion_failure(self) -> bool:
        return "conversion webhook" in self.message

    @property
    def is_admission(self) -> bool:
        return "admission webhook" in self.message or "AdmissionPolicy" in self.message


class NotRecordedError(ApiError):
    """A snapshot or a dump cannot answer. For a list it may hold some objects, and all of some namespaces."""

    REASON = Reason.NOT_RECORDED

    def __init__(self, seen: Sequence[Obj] = (), whole_in: frozenset[str] = frozenset()) -> None:
        super().__init__(0, self.REASON)
        self.seen, self.whole_in = seen, whole_in


class UnreachableError(OlmError):
    """No answer came. If `sent`, the server may have acted all the same."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message, code=Code.UNREACHABLE)
        self.sent = sent


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as problem:
        if problem.status not in statuses:
            raise
