"""`snapshot`."""

import shlex
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, some
from kubectl_olm.cli.output.console import out, show_findings
from kubectl_olm.cli.output.plans import show_cluster
from kubectl_olm.cli.session import Session
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.snapshots.capture import Scope, capture
from kubectl_olm.snapshots.document import (
    count_contents,
    failed_read_warnings,
    snapshot_document,
    write_snapshot,
)


def snapshot(session: Session, file: Path, *, no_logs: bool, no_custom_resources: bool) -> int:
    session.keys_on_error = {"file": None}
    scope = Scope(namespace=session.namespace, logs=not no_logs, custom_resources=not no_custom_resources)
    recorder, catalogs = capture(session.cluster, session.catalog_places(), scope, session.pull_settings())
    document = snapshot_document(recorder, catalogs, session.source)
    try:
        size = write_snapshot(document, file)
    except OSError as problem:
        raise OlmError(f"cannot write {file}: {problem.strerror}") from problem
    holds, findings = count_contents(document), failed_read_warnings(recorder.recording, catalogs)
    findings += catalogs.registry_findings()
    left_out = ["Secrets' data", *["logs"] * no_logs, *["custom resources"] * no_custom_resources]
    if session.is_text:
        show_cluster(out, cluster_of(session.cluster))
        out.line(f"{file}, {size / 1000:,.0f} kB", "Wrote:    ", "bold")
        kinds = some([f"{number} {kind}" for kind, number in holds["objects"].items()], 40)
        out.line(kinds or "none", "Objects:  ", "bold")
        logs, packages = count(holds["logs"], "log"), count(holds["packages"], "package")
        out.line(f"the tails of {logs}, the graphs of {packages}", "Also:     ", "bold")
        masked = "Values that are not known to be harmless are withheld; names and status messages are not."
        out.line(f"{', '.join(left_out)}. {masked}", "Left out: ", "bold")
        show_findings(out, findings)
        out.line()
        out.line(
            shlex.join(["kubectl", "olm", "doctor", f"--snapshot={file}"]), "Next:     ", "bold", wrap=False
        )
    summary = {"file": str(file), "bytes": size, **holds, "leftOut": left_out}
    return session.finish(summary | {"findings": [each.document() for each in findings]})
