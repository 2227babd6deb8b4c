"""Packages as a table."""

from collections import Counter

from kubectl_olm.model.offer import Offer
from kubectl_olm.output.console import Console


def overlapping(offers: list[Offer]) -> set[str]:
    return {name for name, number in Counter(offer.name for offer in offers).items() if number > 1}


def show_packages(console: Console, offers: list[Offer], shared: set[str]) -> None:
    def row(offer: Offer) -> tuple[object, ...]:
        channels = (
            f"{each.name}{' (default)' if each.name == offer.default_channel else ''} {each.version}"
            for each in offer.channels
        )
        priority = "?" if offer.priority is None else offer.priority
        return (
            offer.name + (" *" if offer.name in shared else ""),
            offer.catalog.path,
            priority,
            ", ".join(channels),
        )

    if not offers:
        console.line("No catalog offers any package.")
        return
    console.table([("PACKAGE", "CATALOG", "PRIORITY", "CHANNELS"), *map(row, offers)])
    if any(offer.name in shared for offer in offers):
        console.line()
        console.line(
            "Offered by several catalogs. A Subscription gets the catalog"
            " that it names; a dependency comes from"
            " its dependent's catalog, else from the one with the highest priority.",
            "* ",
        )
