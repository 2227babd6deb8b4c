"""What the global flags amount to: a cluster, a release source, and a form of output."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

from kubectl_olm.base.errors import as_error
from kubectl_olm.cli.flags import GLOBALS
from kubectl_olm.cli.output.console import Console, err, out
from kubectl_olm.cli.output.documents import document_text
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj

if TYPE_CHECKING:
    from kubectl_olm.kube.live.api import Api
    from kubectl_olm.olm.channels.catalog_reader import CatalogReader
    from kubectl_olm.subjects.core.releases.source import Source


class _RequestLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.line(record.getMessage(), wrap=False)


class Session:
    def __init__(self, flags: dict[str, Any]) -> None:
        self.flags = flags
        self.form: str = flags.get("output", "text")
        self.namespace: str | None = flags.get("namespace") or None

    @property
    def is_text(self) -> bool:
        return self.form == "text"

    @property
    def console(self) -> Console:
        """For text that a document replaces: it still informs, but leaves stdout to the document."""
        return out if self.is_text else err

    @cached_property
    def cluster(self) -> "Api":
        from kubectl_olm.kube.live.api import Api
        from kubectl_olm.kube.live.client import Client, log
        from kubectl_olm.kube.live.kubeconfig import choose

        if self.flags.get("verbose"):
            log.addHandler(_RequestLog())
            log.setLevel(logging.DEBUG)
        return Api(Client(choose(self.flags), self.flags.get("request-timeout")))

    @cached_property
    def source(self) -> "Source":
        from kubectl_olm.cli.output.progress import download_progress
        from kubectl_olm.subjects.core.releases.source import GITHUB, Source

        return Source(
            self.flags.get("source") or os.environ.get("KUBECTL_OLM_SOURCE") or GITHUB, download_progress
        )

    @cached_property
    def catalogs(self) -> "CatalogReader":
        from kubectl_olm.olm.channels.catalog_reader import CatalogReader

        return CatalogReader(
            self.cluster, dict(each.split("=", 1) for each in self.flags.get("read-catalog", ()))
        )

    def emit(self, document: Obj) -> None:
        if self.form in ("json", "yaml"):
            out.verbatim(document_text(document, self.form))


@contextmanager
def session(**when_failing: Any) -> Iterator[Session]:
    """`-o json` prints one document even on an error: these keys, and the error as a finding."""
    current = Session(click.get_current_context().meta.get(GLOBALS, {}))
    try:
        yield current
    except (click.ClickException, click.Abort, click.exceptions.Exit):
        raise
    except Exception as problem:
        current.emit(when_failing | {"findings": [Finding.of(as_error(problem)).document()]})
        raise


def plan_keys(target: str | None = None) -> Obj:
    return {"apiVersion": "kubectl-olm/v1", "kind": "Plan", "from": None, "to": target, "steps": []}


def exit_with(failed: object) -> None:
    raise click.exceptions.Exit(1 if failed else 0)
