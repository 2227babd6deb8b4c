from pathlib import Path

import click

from kubectl_olm.cli import flags


@click.command()
@click.option(
    "--to", "file", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write."
)
@click.option("--no-logs", is_flag=True, help="Leave out the tails of logs.")
@click.option("--no-custom-resources", is_flag=True, help="Leave out the operators' own objects.")
@flags.read_catalog
@flags.output()
def snapshot(file: Path, *, no_logs: bool, no_custom_resources: bool) -> None:
    """Save what the reading commands need, for --snapshot. Only reads.

    The file holds no Secret's data, and only those values that are known to be harmless.

    \b
    Examples:
      kubectl olm snapshot --to production.json.gz
      kubectl olm doctor --snapshot production.json.gz
    """
    import shlex

    from kubectl_olm.base.errors import OlmError
    from kubectl_olm.base.text import count, some
    from kubectl_olm.cli.output.console import out, show_findings
    from kubectl_olm.cli.output.plans import show_cluster
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.proposal import cluster_of
    from kubectl_olm.snapshots.capture import Scope, capture
    from kubectl_olm.snapshots.document import (
        count_contents,
        failed_read_warnings,
        snapshot_document,
        write_snapshot,
    )

    with session(file=None) as current:
        scope = Scope(namespace=current.namespace, logs=not no_logs, custom_resources=not no_custom_resources)
        recorder, catalogs = capture(current.cluster, current.catalog_places, scope)
        document = snapshot_document(recorder, catalogs, current.source)
        try:
            size = write_snapshot(document, file)
        except OSError as problem:
            raise OlmError(f"cannot write {file}: {problem.strerror}") from problem
    holds, findings = count_contents(document), failed_read_warnings(recorder.recording, catalogs)
    left_out = ["Secrets' data", *["logs"] * no_logs, *["custom resources"] * no_custom_resources]
    current.emit(
        {"file": str(file), "bytes": size, **holds, "leftOut": left_out}
        | {"findings": [each.document() for each in findings]}
    )
    if current.is_text:
        show_cluster(out, cluster_of(current.cluster))
        out.line(f"{file}, {size / 1000:,.0f} kB", "Wrote:    ", "bold")
        kinds = some([f"{number} {kind}" for kind, number in holds["objects"].items()], 40)
        out.line(kinds or "none", "Objects:  ", "bold")
        others = (
            f"the tails of {count(holds['logs'], 'log')}, the graphs of {count(holds['packages'], 'package')}"
        )
        out.line(others, "Also:     ", "bold")
        masked = "Values that are not known to be harmless are withheld; names and status messages are not."
        out.line(f"{', '.join(left_out)}. {masked}", "Left out: ", "bold")
        show_findings(out, findings)
        out.line()
        out.line(
            shlex.join(["kubectl", "olm", "doctor", f"--snapshot={file}"]), "Next:     ", "bold", wrap=False
        )
