from pathlib import Path

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@click.option(
    "--to", "folder", type=click.Path(file_okay=False, path_type=Path), help="Write a kustomization here."
)
@flags.skip
@flags.image_mirror
@flags.output()
def render(
    version: str, folder: Path | None, skip: tuple[str, ...], image_mirrors: tuple[tuple[str, str], ...]
) -> None:
    """Print a release as manifests that Argo CD or Flux can own.

    \b
    Examples:
      kubectl olm render v0.31.0 > olm.yaml
      kubectl olm render v0.31.0 --to clusters/production/olm
    """
    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.output.documents import manifests_text
    from kubectl_olm.cli.output.kustomization import write_kustomization
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.plan import Options
    from kubectl_olm.olm.versions.facts import known_facts
    from kubectl_olm.subjects.core.releases.relocate import relocated
    from kubectl_olm.subjects.core.render import rendered

    with session() as current:
        release = current.source.load(version)
        release = relocated(release, current.namespace or release.namespace, ())
        objects = list(rendered(release, known_facts(), Options(skip=skip, image_mirrors=image_mirrors)))
        if folder:
            for note in write_kustomization(folder, objects):
                out.line(note)
        elif current.form == "json":
            current.emit({"apiVersion": "v1", "kind": "List", "items": objects})
        else:
            out.verbatim(manifests_text(objects))
