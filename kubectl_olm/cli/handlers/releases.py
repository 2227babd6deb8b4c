"""`releases`, `pull` and `images`, which need no cluster."""

from pathlib import Path

from packaging.version import Version

from kubectl_olm.cli.output.console import err, out
from kubectl_olm.cli.session import Session
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.target.images import on_mirror, release_images


def releases(session: Session) -> int:
    session.keys_on_error = {"items": []}
    facts, at_hand = known_facts(), session.source.local_tags()
    items, rows = [], list[tuple[object, ...]]()
    for tag in sorted({*facts.tags, *at_hand}, key=Version):
        found = facts.problems_of(tag).values()
        problems = [{"code": each.code, "message": each.summary, "instead": each.instead} for each in found]
        items.append({"version": tag, "atHand": tag in at_hand, "problems": problems})
        summary = "; ".join(f"{each.summary} (use {each.instead})" for each in found)
        rows.append((tag, "yes" if tag in at_hand else "", summary))
    if session.is_text:
        out.table([("VERSION", "AT HAND", "KNOWN PROBLEMS"), *rows])
    return session.finish({"items": items})


def pull(session: Session, versions: tuple[str, ...], folder: Path) -> int:
    session.keys_on_error = {"items": []}
    loaded = [session.source.load(tag) for tag in dict.fromkeys(versions)]  # all, before the first is written
    for release in loaded:
        session.source.pull(release.tag, folder)
        if session.is_text:
            out.line(f"Pulled {release.tag} to {folder / release.tag}")
    return session.finish(
        {"items": [{"version": each.tag, "checksums": dict(each.checksums)} for each in loaded]}
    )


def images(session: Session, version: str, image_mirrors: tuple[tuple[str, str], ...]) -> int:
    session.keys_on_error, items = {"items": []}, []
    for image, places in release_images(session.source.load(version)).items():
        mirror = on_mirror(image, image_mirrors)
        items.append({"image": str(image), "usedAs": places} | ({"mirror": str(mirror)} if mirror else {}))
        if image_mirrors and not mirror:
            err.line(f"no --image-mirror covers {image}", "warning: ", "yellow")
        elif session.is_text:
            out.line(f"{image} {mirror or ''}", wrap=False)
        if mirror and places[0].startswith("built-in"):
            err.line(f"{image} is a {places[0]}; set that flag to use the mirror's copy", "info: ", "cyan")
    return session.finish({"items": items})
