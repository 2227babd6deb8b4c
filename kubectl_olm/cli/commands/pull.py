from pathlib import Path

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("versions", type=flags.Tag(), nargs=-1, required=True, metavar="VERSION...")
@click.option(
    "--to",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to fill.",
)
@flags.output()
def pull(versions: tuple[str, ...], folder: Path) -> None:
    """Copy releases, with checksums, into a folder that --source takes.

    Pull the installed version too: local changes are told apart by comparing with it.

    \b
    Examples:
      kubectl olm pull v0.25.0 v0.31.0 --to /media/usb/olm
    """
    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.session import session

    with session(items=[]) as current:
        # All are loaded before the first is written.
        loaded = [current.source.load(tag) for tag in dict.fromkeys(versions)]
        for release in loaded:
            current.source.pull(release.tag, folder)
            if current.is_text:
                out.line(f"Pulled {release.tag} to {folder / release.tag}")
    current.emit({"items": [{"version": each.tag, "checksums": dict(each.checksums)} for each in loaded]})
