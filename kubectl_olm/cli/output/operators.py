"""Installed operators, and the packages that catalogs offer."""

from collections import Counter

from kubectl_olm.base.text import join
from kubectl_olm.cli.output.console import Console
from kubectl_olm.kube.finding import Finding
from kubectl_olm.olm.packages import CatalogPackage
from kubectl_olm.subjects.operators.listing import Row


def show_operators(console: Console, rows: list[Row], findings: list[Finding]) -> None:
    def cells(row: Row) -> tuple[object, ...]:
        versions = (each or "-" for each in (row.channel, row.installed, row.next, row.head))
        return row.namespace, row.name, *versions, "yes" if row.healthy else "NO", join(row.holds) or "-"

    if rows:
        console.table(
            [
                ("NAMESPACE", "NAME", "CHANNEL", "RUNS", "NEXT", "HEAD", "HEALTHY", "HELD BY"),
                *map(cells, rows),
            ]
        )
    else:
        console.line("No Subscription or CSV was found." if findings else "No operator is installed.")


def overlapping(packages: list[CatalogPackage]) -> set[str]:
    return {name for name, number in Counter(package.name for package in packages).items() if number > 1}


def show_packages(console: Console, packages: list[CatalogPackage], shared: set[str]) -> None:
    def row(package: CatalogPackage) -> tuple[object, ...]:
        channels = (
            f"{each.name}{' (default)' if each.name == package.default_channel else ''} {each.version}"
            for each in package.channels
        )
        priority = "?" if package.priority is None else package.priority
        return (
            package.name + (" *" if package.name in shared else ""),
            package.catalog.path,
            priority,
            ", ".join(channels),
        )

    if not packages:
        console.line("No catalog offers any package.")
        return
    console.table([("PACKAGE", "CATALOG", "PRIORITY", "CHANNELS"), *map(row, packages)])
    if any(package.name in shared for package in packages):
        console.line()
        console.line(
            "Offered by several catalogs. A Subscription gets the catalog"
            " that it names; a dependency comes from"
            " its dependent's catalog, else from the one with the highest priority.",
            "* ",
        )
