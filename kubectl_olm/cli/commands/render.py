from pathlib import Path
from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@click.option(
    "--to", "folder", type=click.Path(file_okay=False, path_type=Path), help="Write a kustomization here."
)
@click.option("--from-cluster", is_flag=True, help="Carry the cluster's local changes over, as patches.")
@click.option(
    "--field-manager", metavar="NAME", help="With that: whom the tool applies as. [default: as seen]"
)
@click.option("--job", is_flag=True, help="A Job that runs the upgrade from inside a cluster.")
@click.option("--image", metavar="REF", help="With that: the image of this plugin.")
@click.option(
    "--installed",
    multiple=True,
    type=flags.Tag(),
    help="With that: a release that clusters have now, to carry too.",
)
@flags.shaping
@flags.output()
def render(
    version: str,
    folder: Path | None,
    field_manager: str | None,
    image: str | None,
    installed: tuple[str, ...],
    *,
    from_cluster: bool,
    job: bool,
    **choices: Any,
) -> None:
    """Print a release, or a Job that upgrades to it, for Argo CD or Flux to apply.

    \b
    Examples:
      kubectl olm render v0.31.0 > olm.yaml
      kubectl olm render v0.31.0 --from-cluster --to clusters/production/olm
      kubectl olm render v0.31.0 --job --image mirror.example.com/kubectl-olm:1 --installed v0.28.0
    """
    from kubectl_olm.cli.output.console import err
    from kubectl_olm.cli.output.formats import manifests_text
    from kubectl_olm.cli.output.kustomization import release_files
    from kubectl_olm.cli.rendering import deliver, deliver_from_cluster
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.olm.versions.release import known_facts
    from kubectl_olm.subjects.olm_release.gitops.from_cluster import render_from_cluster
    from kubectl_olm.subjects.olm_release.gitops.job import DEFAULT_IMAGE, job_objects
    from kubectl_olm.subjects.olm_release.gitops.render import render_release
    from kubectl_olm.subjects.olm_release.releases.relocate import relocated
    from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest

    options = Options(**choices)
    for is_wrong, complaint in (
        (job and from_cluster, "--job and --from-cluster exclude each other"),
        ((image or installed) and not job, "--image and --installed go with --job"),
        (field_manager and not from_cluster, "--field-manager goes with --from-cluster"),
        (
            (options.allow or options.on_conflict or options.reset) and not (job or from_cluster),
            "--allow, --on-conflict and --reset go with --from-cluster or --job",
        ),
    ):
        if is_wrong:
            raise click.UsageError(complaint)
    with session() as current:
        request = ReleaseRequest(
            source=current.source, tag=version, options=options, namespace=current.namespace
        )
        if from_cluster:
            deliver_from_cluster(
                current, render_from_cluster(current.cluster, request, field_manager), version, folder
            )
        elif job:
            objects = job_objects(request, image or DEFAULT_IMAGE, installed)
            deliver(current, objects, folder, {"job.yaml": manifests_text(objects)} if folder else {})
            if not image:
                err.line(
                    f"no registry has {DEFAULT_IMAGE}; build one, and name it with --image",
                    "warning: ",
                    "yellow",
                )
        else:
            release = current.source.load(version)
            release = relocated(release, current.namespace or release.namespace, ())
            objects = list(render_release(release, known_facts(), options))
            deliver(current, objects, folder, release_files(objects) if folder else {})
