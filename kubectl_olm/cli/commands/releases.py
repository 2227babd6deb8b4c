import click

from kubectl_olm.cli import flags


@click.command()
@flags.output()
def releases() -> None:
    """List OLM's versions and their known problems. Needs no network.

    \b
    Examples:
      kubectl olm releases
      kubectl olm releases --source /media/usb/olm
    """
    from packaging.version import Version

    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.session import session
    from kubectl_olm.olm.versions.release import known_facts

    facts = known_facts()
    with session(items=[]) as current:
        at_hand = current.source.local_tags()
    problems = {tag: facts.problems_of(tag).values() for tag in sorted({*facts.tags, *at_hand}, key=Version)}
    items = [
        {
            "version": tag,
            "atHand": tag in at_hand,
            "problems": [
                {"code": each.code, "message": each.summary, "instead": each.instead} for each in found
            ],
        }
        for tag, found in problems.items()
    ]
    current.emit({"items": items})
    if current.is_text:
        rows = [
            (
                tag,
                "yes" if tag in at_hand else "",
                "; ".join(f"{each.summary} (use {each.instead})" for each in found),
            )
            for tag, found in problems.items()
        ]
        out.table([("VERSION", "AT HAND", "KNOWN PROBLEMS"), *rows])
