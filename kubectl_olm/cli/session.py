"""What the global flags amount to: a cluster, a release source, and a form of output."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.text import one_line, showing_values
from kubectl_olm.catalogs.catalog_names import unknown_catalogs
from kubectl_olm.cli.flags import GLOBALS
from kubectl_olm.cli.output.console import Console, err, out
from kubectl_olm.cli.output.formats import document_text
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj, map_at

if TYPE_CHECKING:
    from kubectl_olm.catalogs.catalog_reader import CatalogReader
    from kubectl_olm.kube.cluster import ClusterReader
    from kubectl_olm.kube.live.api import Api
    from kubectl_olm.kube.recorded.cluster import RecordedCluster
    from kubectl_olm.subjects.olm_release.releases.source import Source


_OF_A_MISSHAPEN_OBJECT = (TypeError, AttributeError, KeyError, IndexError, ValueError)
_NEED_NO_CLUSTER = ("releases", "pull", "images", "render", "demo")
_ABOUT_CATALOGS = ("operator", "operators", "packages", "readiness")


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
    def recorded(self) -> "RecordedCluster | None":
        if "snapshot" not in self.flags:
            return None
        from kubectl_olm.kube.recorded.dumps import open_recording

        recorded = open_recording(Path(self.flags["snapshot"]))
        taken_in = recorded.address.context
        if recorded.recording.apis is not None and self.flags.get("context", taken_in) != taken_in:
            raise click.UsageError(
                f"--context has no effect with --snapshot, which is of {taken_in or recorded.address.server}"
            )
        kind = "a dump" if recorded.recording.apis is None else "taken"
        when = f"{self.flags['snapshot']}, {kind} at {timestamp(recorded.now())}; no cluster is asked"
        self.console.line(when, "Snapshot: ", "bold")
        return recorded

    @property
    def readable(self) -> "ClusterReader":
        """For a command that only reads."""
        return self.recorded or self.cluster

    def refuse_snapshot(self) -> None:
        if "snapshot" in self.flags:
            raise click.UsageError("this needs the live cluster; only commands that read take --snapshot")

    @cached_property
    def cluster(self) -> "Api":
        from kubectl_olm.kube.live.api import Api
        from kubectl_olm.kube.live.client import Client, log
        from kubectl_olm.kube.live.kubeconfig import choose

        self.refuse_snapshot()
        if self.flags.get("verbose"):
            log.addHandler(_RequestLog())
            log.setLevel(logging.DEBUG)
        return Api(Client(choose(self.flags), self.flags.get("request-timeout")))

    def context_names(self) -> list[str]:
        from kubectl_olm.kube.live.kubeconfig import context_names

        return context_names(self.flags)

    @cached_property
    def source(self) -> "Source":
        from kubectl_olm.cli.output.progress import download_progress
        from kubectl_olm.subjects.olm_release.releases.source import GITHUB, Source

        return Source(
            self.flags.get("source") or os.environ.get("KUBECTL_OLM_SOURCE") or GITHUB, download_progress
        )

    @cached_property
    def catalogs(self) -> "CatalogReader":
        from kubectl_olm.catalogs.catalog_reader import RECORDED_AS, CatalogReader

        recorded = map_at(self.recorded.recording.extras, RECORDED_AS) if self.recorded else None
        return CatalogReader(self.readable, self.catalog_places, recorded)

    @property
    def catalog_places(self) -> dict[str, str]:
        places = dict(each.split("=", 1) for each in self.flags.get("read-catalog", ()))
        if places:
            is_install = click.get_current_context().info_name == "install"
            unknown = unknown_catalogs(self.readable, places, self.namespace, for_install=is_install)
            if unknown:
                raise unknown[min(unknown)]
        return places

    def emit(self, document: Obj) -> None:
        if self.form in ("json", "yaml"):
            out.verbatim(document_text(document, self.form))


def _refuse_idle_flags(context: click.Context, flags: dict[str, Any]) -> None:
    """Those that would seem to change the answer. A script may give the others to every command."""
    words = context.command_path.split()[2:]
    is_offline = words[0] in _NEED_NO_CLUSTER and not context.params.get("from_cluster")
    for is_idle, complaint in (
        (
            "source" in flags and words[0 if words[0] != "fleet" else -1] in _ABOUT_CATALOGS,
            "--source is where OLM's own releases are, and has no effect here."
            " Operators come from catalogs; see --catalog and --read-catalog",
        ),
        ("snapshot" in flags and is_offline, "--snapshot has no effect here, since this reads no cluster"),
        (
            "snapshot" in flags and flags.keys() & {"as", "as-group", "as-uid"},
            "--as has no effect with --snapshot, which holds what its taker could read",
        ),
        (
            context.params.get("diff") and flags.get("output") in ("dot", "mermaid"),
            "--diff has no effect on a graph",
        ),
        (
            "show-values" in flags and context.params.get("fix"),
            "--show-values does not go with --fix, whose messages are kept in the record of runs",
        ),
        (
            "show-values" in flags and is_offline,
            "--show-values goes with --from-cluster",
        ),
    ):
        if is_idle:
            raise click.UsageError(complaint, context)


@contextmanager
def session(**when_failing: Any) -> Iterator[Session]:
    """`-o json` prints one document even on an error: these keys, and the error as a finding."""
    context = click.get_current_context()
    current = Session(context.meta.get(GLOBALS, {}))
    _refuse_idle_flags(context, current.flags)
    if current.flags.get("show-values"):
        context.with_resource(showing_values())
    try:
        yield current
    except (click.ClickException, click.Abort, click.exceptions.Exit):
        raise
    except Exception as problem:
        failure = as_error(problem)
        if "snapshot" in current.flags and isinstance(problem, _OF_A_MISSHAPEN_OBJECT):
            message = f"{current.flags['snapshot']} seems to hold an object that no API server would return"
            failure = OlmError(
                f"{message} ({type(problem).__name__}: {one_line(problem, 100)})", "take it again"
            )
        current.emit(when_failing | {"findings": [Finding.of(failure).document()]})
        raise failure from problem


def plan_keys(target: str | None = None) -> Obj:
    return {"apiVersion": "kubectl-olm/v1", "kind": "Plan", "from": None, "to": target, "steps": []}


def exit_with(failed: object, *, has_work: bool = False) -> NoReturn:
    """`has_work` is what --exit-code asks about."""
    raise click.exceptions.Exit(1 if failed else 3 if has_work else 0)
