"""Names for the shell to complete. A failure only means no suggestions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from kubectl_olm.cli.session import Session

_SECONDS = 3


def complete_contexts(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    earlier = incomplete[: incomplete.rfind(",") + 1]
    return _offered(ctx, incomplete, lambda session: (earlier + name for name in session.context_names()))


def complete_operators(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    def names(session: "Session") -> Iterable[str]:
        from kubectl_olm.olm.kinds import SUBSCRIPTION

        session.cluster.retry_seconds = 0
        listed = session.cluster.items(SUBSCRIPTION, session.namespace or "", metadata_only=True)
        return (each["metadata"]["name"] for each in listed)

    return _offered(ctx, incomplete, names)


def _offered(ctx: click.Context, incomplete: str, names: Callable[["Session"], Iterable[str]]) -> list[str]:
    from kubectl_olm.base.errors import OlmError
    from kubectl_olm.cli.flags import GLOBALS
    from kubectl_olm.cli.session import Session

    with suppress(OlmError, click.UsageError):
        session = Session({"request-timeout": _SECONDS} | ctx.meta.get(GLOBALS, {}))
        return [name for name in names(session) if name.startswith(incomplete) and name.isprintable()]
    return []
