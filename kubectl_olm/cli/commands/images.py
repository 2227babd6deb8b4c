import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@flags.image_mirror
@flags.output()
def images(version: str, image_mirrors: tuple[tuple[str, str], ...]) -> None:
    """List every image that a release uses.

    With --image-mirror, prints "SOURCE DESTINATION" pairs for a copy tool.

    \b
    Examples:
      kubectl olm images v0.31.0
      kubectl olm images v0.31.0 --image-mirror quay.io=mirror.example.com | xargs -L1 crane copy
    """
    from kubectl_olm.cli.output.console import err, out
    from kubectl_olm.cli.session import session
    from kubectl_olm.subjects.olm_release.target.images import on_mirror, release_images

    with session(items=[]) as current:
        uses = release_images(current.source.load(version))
    items = []
    for image, places in uses.items():
        mirror = on_mirror(image, image_mirrors)
        items.append({"image": str(image), "usedAs": places} | ({"mirror": str(mirror)} if mirror else {}))
        if image_mirrors and not mirror:
            err.line(f"no --image-mirror covers {image}", "warning: ", "yellow")
        elif current.is_text:
            out.line(f"{image} {mirror or ''}", wrap=False)
        if mirror and places[0].startswith("built-in"):
            err.line(f"{image} is a {places[0]}; set that flag to use the mirror's copy", "info: ", "cyan")
    current.emit({"items": items})
