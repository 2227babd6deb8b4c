"""Installed operators, and the packages that catalogs offer."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby

from kubectl_olm.base.text import printable, some
from kubectl_olm.cli.output.console import Console, escaped
from kubectl_olm.olm.packages import CatalogPackage
from kubectl_olm.subjects.operators.listing import Listing, Row

_NOTES = {"approval": "waits for approval", "held by itself": "forbids its upgrade"}
_LEAST_NEEDED = ("HEAD", "CHANNEL", "APPROVAL")  # in a narrow terminal, these go below their row
_GAUGES: dict[str, tuple[str, Callable[[Row], int | None]]] = {
    "unhealthy": ("Its CSV or a Deployment is not healthy. Absent if unknown.", lambda row: row.unhealthy),
    "outdated": (
        "Its channel has a newer version, and it is not pinned. Absent if unknown.",
        lambda row: row.outdated,
    ),
    "pinned": ("A lasting pin keeps it at its version.", lambda row: row.pinned),
    "approval_pending": ("Its InstallPlan waits for approval.", lambda row: "approval" in row.holds),
    "deprecated": ("Its package, channel or version is deprecated.", lambda row: "deprecated" in row.holds),
    "newer_channels": (
        "How many channels have a newer head than its own.",
        lambda row: len(row.newer_channels),
    ),
}


def cells_of(row: Row) -> dict[str, str]:
    return {
        "NAME": row.name,
        "CHANNEL": row.channel or "-",
        "RUNS": row.installed or "-",
        "NEXT": row.next or ("-" if row.is_next_known else "?"),
        "HEAD": row.head or ("?" if row.catalog else "-"),
        "APPROVAL": row.approval or "-",
        "HEALTHY": {True: "NO", False: "yes", None: "?"}[row.unhealthy],
    }


def _notes(row: Row) -> list[str]:
    words = _NOTES | {"neighbour": f"held back by {some(row.held_by, 3) or 'a neighbour'}"}
    newer = [f"newer in {some(row.newer_channels, 3)}"] if row.newer_channels else []
    return [*(words.get(each, each) for each in row.holds), *newer]


def show_operators(console: Console, listing: Listing) -> None:
    """One line for each operator, if that fits or is piped."""
    if not listing.rows:
        console.line("No Subscription or CSV was found." if listing.findings else "No operator is installed.")
        return
    wide = [
        {"NAMESPACE": row.namespace, **cells_of(row)}
        | {"CATALOG": row.catalog.name if row.catalog else "-", "NOTES": "; ".join(_notes(row)) or "-"}
        for row in listing.rows
    ]
    widths = {name: max(len(name), *(len(escaped(each[name])) for each in wide)) + 2 for name in wide[0]}
    if console.width and sum(widths.values()) - 2 > console.width:
        _show_by_namespace(console, listing.rows, widths, console.width)
    else:
        console.table([tuple(wide[0]), *(tuple(each.values()) for each in wide)])


def _show_by_namespace(console: Console, rows: list[Row], widths: dict[str, int], room: int) -> None:
    columns = list(cells_of(rows[0]))
    for name in _LEAST_NEEDED:
        if sum(map(widths.__getitem__, columns)) > room:
            columns.remove(name)

    def show(cells: dict[str, str]) -> None:
        console.line("".join(escaped(cells[name]).ljust(widths[name]) for name in columns), "  ", wrap=False)

    def place(row: Row) -> tuple[str, str]:
        return row.namespace, row.catalog.name if row.catalog else ""

    show(dict(zip(columns, columns, strict=True)))
    for (namespace, catalog), group in groupby(sorted(rows, key=place), place):
        console.line(
            catalog and f" from catalog {catalog}", f"Namespace {namespace}{',' * bool(catalog)}", "bold"
        )
        for row in group:
            show(cells := cells_of(row))
            moved = [
                f"{name.lower()} {cell}"
                for name, cell in cells.items()
                if name not in columns and cell != "-"
            ]
            if notes := [*moved, *_notes(row)]:
                console.line("; ".join(notes), "    ")


def operator_metrics(listing: Listing) -> str:
    """In Prometheus' text exposition format."""

    def gauge(name: str, text: str, samples: list[tuple[dict[str, str | None], int | None]]) -> Iterator[str]:
        name = f"kubectl_olm_operator_{name}"
        yield from (f"# HELP {name} {text}\n", f"# TYPE {name} gauge\n")
        for labels, value in (each for each in samples if each[1] is not None):
            pairs = ",".join(f'{key}="{_label_value(each or "")}"' for key, each in labels.items())
            yield f"{name}{pairs and '{' + pairs + '}'} {value:d}\n"

    def identity(row: Row) -> dict[str, str | None]:
        return {"namespace": row.namespace, "name": row.name, "package": row.package}

    def details(row: Row) -> dict[str, str | None]:
        document = row.document()
        return {key: document[key] for key in ("catalog", "channel", "approval", "installed", "next", "head")}

    rows, is_complete = listing.rows, not any(listing.blind_spots(("outdated", "unhealthy")))
    lines = [
        *gauge(
            "list_complete", "Every operator was seen, and none is of unknown state.", [({}, is_complete)]
        ),
        *gauge("info", "What runs, and what is next.", [(identity(row) | details(row), 1) for row in rows]),
    ]
    for name, (text, value_of) in _GAUGES.items():
        lines += gauge(name, text, [(identity(row), value_of(row)) for row in rows])
    return "".join(lines)


def _label_value(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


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
