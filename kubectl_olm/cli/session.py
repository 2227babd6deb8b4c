"""What the global flags amount to: a cluster, a release source, and a form of output. Also runs a handler."""

import logging
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, UsageError, as_error
from kubectl_olm.base.text import one_line, showing_values
from kubectl_olm.cli import GLOBALS
from kubectl_olm.cli.output.console import Console, err, out, show_finding
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj, map_at, name_of
from kubectl_olm.manifests.serialize import document_text
from kubectl_olm.olm.kinds import SUBSCRIPTION

if TYPE_CHECKING:
    from kubectl_olm.catalogs.catalog_reader import CatalogReader
    from kubectl_olm.catalogs.registry.puller import PullSettings
    from kubectl_olm.kube.cluster import ClusterReader
    from kubectl_olm.kube.live.api import Api
    from kubectl_olm.kube.recorded.cluster import RecordedCluster
    from kubectl_olm.subjects.olm_release.releases.source import Source


_OF_A_MALFORMED_OBJECT = (TypeError, AttributeError, KeyError, IndexError, ValueError)
_COMPLETION_SECONDS = 3
_NEED_NO_CLUSTER = ("releases", "pull", "images", "render", "demo")
_ABOUT_CATALOGS = ("operator", "operators", "packages", "readiness")
# Into a suggested command. All but --token, which is never printed.
_CARRIED = (
    *("kubeconfig", "context", "cluster", "user", "server", "as", "as-uid", "certificate-authority"),
    *("client-certificate", "client-key", "tls-server-name", "insecure-skip-tls-verify"),
    *("namespace", "source", "snapshot"),
)


class _RequestLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.line(record.getMessage(), wrap=False)


class Session:
    """Each part is imported when it is first used, since most commands need only some."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self.flags = flags
        self.form: str = flags.get("output", "text")
        self.namespace: str | None = flags.get("namespace") or None
        self.keys_on_error: Obj = {}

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
        from kubectl_olm.olm.recordings import open_snapshot

        recorded = open_snapshot(Path(self.flags["snapshot"]))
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
        from kubectl_olm.olm.addon import OLM

        self.refuse_snapshot()
        if self.flags.get("verbose"):
            log.addHandler(_RequestLog())
            log.setLevel(logging.DEBUG)
        return Api(Client(choose(self.flags), self.flags.get("request-timeout")), OLM)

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

    def catalogs(self, *, for_install: bool = False) -> "CatalogReader":
        from kubectl_olm.catalogs.catalog_reader import RECORDED_AS, CatalogReader

        recorded = map_at(self.recorded.recording.extras, RECORDED_AS) if self.recorded else None
        return CatalogReader(
            self.readable, self.catalog_places(for_install=for_install), recorded, self.pull_settings()
        )

    def pull_settings(self) -> "PullSettings":
        from kubectl_olm.catalogs.registry.logins import AuthFile
        from kubectl_olm.catalogs.registry.puller import PullSettings
        from kubectl_olm.cli.output.progress import pull_progress

        auth_file = self.flags.get("registry-config")
        try:
            by_default = click.BOOL(os.environ.get("KUBECTL_OLM_PULL") or "true")
        except click.BadParameter:
            raise click.UsageError("KUBECTL_OLM_PULL is neither true nor false") from None
        return PullSettings(
            # A snapshot may be a stranger's, and name any address.
            pulls_bundles=self.flags.get("pull", by_default and "snapshot" not in self.flags),
            auth_file=AuthFile.at(Path(auth_file)) if auth_file else None,
            report=pull_progress,
        )

    @property
    def read_catalog_places(self) -> dict[str, str]:
        """As --read-catalog gives them. `catalog_places` also checks the names."""
        return dict(each.split("=", 1) for each in self.flags.get("read-catalog", ()))

    def catalog_places(self, *, for_install: bool = False) -> dict[str, str]:
        from kubectl_olm.catalogs.catalog_reader import unknown_catalogs

        places = self.read_catalog_places
        if places and (
            unknown := unknown_catalogs(self.readable, places, self.namespace, for_install=for_install)
        ):
            raise unknown[min(unknown)]
        return places

    def command(self, words: list[str], without: tuple[str, ...] = (), **overrides: str) -> str:
        """One to suggest, with the flags that lead to this same cluster."""
        given = {name: value for name, value in (self.flags | overrides).items() if name not in without}
        if words[0] == "operator" and "source" in given:  # it would be refused
            del given["source"]
        flags = [(name, given[name]) for name in _CARRIED if name in given]
        flags += [(name, each) for name in ("as-group", "read-catalog") for each in given.get(name, ())]
        if words[0] == "operator":
            if (file := given.get("registry-config")) and Path(file).is_file():  # a pipe is used up
                flags.append(("registry-config", file))
            words = [*words, *(["--pull" if given["pull"] else "--no-pull"] if "pull" in given else [])]
        return shlex.join(["kubectl", "olm", *words, *(f"--{name}={value}" for name, value in flags)])

    def emit(self, document: Obj) -> None:
        if self.form in ("json", "yaml"):
            out.verbatim(document_text(document, self.form))

    def finish(self, document: Obj, failed: object = None) -> int:
        """Prints the document if one was asked for, and returns the exit code."""
        self.emit(document)
        return exit_code_of(failed)


def _refuse_useless_flags(context: click.Context, flags: dict[str, Any]) -> None:
    """Those that would seem to change the answer. A script may give the others to every command."""
    words = context.command_path.split()[2:]
    is_offline = words[0] in _NEED_NO_CLUSTER and not context.params.get("from_cluster")
    for is_useless, message in (
        (
            "source" in flags and words[words[0] == "fleet"] in _ABOUT_CATALOGS,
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
        if is_useless:
            raise click.UsageError(message, context)


def exit_code_of(failed: object, *, has_work: bool = False) -> int:
    """`has_work` is what --exit-code asks about."""
    return 1 if failed else 3 if has_work else 0


def run_handler(handler: Callable[..., int], params: dict[str, Any]) -> int:
    """`-o json` prints one document even on an error: the session's `keys_on_error`, and a finding."""
    context = click.get_current_context()
    session = Session(context.meta.get(GLOBALS, {}))
    _refuse_useless_flags(context, session.flags)
    if session.flags.get("show-values"):
        context.with_resource(showing_values())
    try:
        return handler(session, **params)
    except click.ClickException:
        raise
    except UsageError as problem:
        raise click.UsageError(str(problem)) from problem
    except Exception as problem:
        failure = as_error(problem)
        if "snapshot" in session.flags and isinstance(problem, _OF_A_MALFORMED_OBJECT):
            message = f"{session.flags['snapshot']} seems to hold an object that no API server would return"
            cause = f"{type(problem).__name__}: {one_line(problem, 100)}"
            failure = OlmError(f"{message} ({cause})", "take it again")
        session.emit(session.keys_on_error | {"findings": [Finding.of(failure).document()]})
        raise failure from problem


def names_to_complete(context: click.Context, what: str, start: str) -> list[str]:
    """Of "contexts" or "operators", for the shell. A failure only means no suggestions."""
    session = Session({"request-timeout": _COMPLETION_SECONDS} | context.meta.get(GLOBALS, {}))
    with suppress(OlmError, click.UsageError):
        if what == "contexts":
            names = session.context_names()
        else:
            session.cluster.retry_seconds = 0
            names = list(
                map(name_of, session.cluster.items(SUBSCRIPTION, session.namespace or "", metadata_only=True))
            )
        return [name for name in names if name.startswith(start) and name.isprintable()]
    return []


def report_failure(problem: Exception) -> int:
    """The last word of a command that has raised. Returns the exit code."""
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
