"""Says why an operator cannot stay, or has no way through a cluster upgrade, and what the choices are."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.readiness.paths import OperatorPaths, Position
from kubectl_olm.kube.finding import Finding, error, fix_options, kubectl, warning
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.ranges import parsed
from kubectl_olm.olm.subscriptions import command

_OF_A_CATALOG = (Code.WRONG_PACKAGE, Code.WRONG_CHANNEL, Code.RESOLUTION_FAILED, Code.NO_UPGRADE_PATH)


def obstacle_in_place(paths: OperatorPaths, start: Position) -> Iterator[Finding]:
    """What the next catalogs hold for it, if nothing is done. Its own version has its findings already."""
    for at, stage in enumerate(paths.stages):
        graph = paths.graphs[at] if paths.catalog in stage.new_catalogs else None
        for key, what in (("", f"package {paths.package}"), (start.channel, f"channel {start.channel}")):
            if graph and what != "channel " and (note := graph.deprecations.get(key)):
                yield warning(
                    Code.DEPRECATED, one_line(f"in the catalog of {stage.name}, {what} is deprecated: {note}")
                )
    obstacles = (paths.obstacle(start._replace(stage=at)) for at in range(len(paths.stages) - 1))
    if first := next((each for each in obstacles if each and each.code in _OF_A_CATALOG), None):
        yield first


def why_no_way(
    operator: Operator, paths: OperatorPaths, start: Position, scope: CatalogScope
) -> Iterator[Finding]:
    ref, reached = operator.ref, paths.reached()
    stage = max(each.stage for each in reached)
    if problem := next((each for at, each in paths.unreadable.items() if at <= stage), None):
        yield warning(
            Code.PATH_UNKNOWN,
            f"no schedule can be made, since {problem.message}",
            None,
            f"give --read-catalog {paths.catalog.name}=SOURCE",
        )
        return
    if paths.is_pinned:
        free = OperatorPaths(paths.stages, paths.catalog, paths.package)
        free.versions, free.numbers = dict(paths.versions), dict(paths.numbers)
        if free.cost_from(start) < math.inf:
            yield error(
                Code.PINNED,
                f"it must move, and is pinned at {operator.version}",
                None,
                command("operator unpin", ref),
            )
            return
    last = max(
        (each for each in reached if each.stage == stage),
        key=lambda each: (parsed(paths.numbers[each.csv]) or parsed("0.0.0"), each.channel == start.channel),
    )
    remove = f"remove it: {command('operator uninstall', ref)}"
    version = paths.numbers[last.csv]
    if stage == len(paths.stages) - 1 or not (obstacle := paths.obstacle(last)):
        message = f"there is no schedule: no version after {version} suits {paths.stages[stage].name}"
        yield error(
            Code.NO_UPGRADE_PATH, one_line(message), None, fix_options("wait for a version that does", remove)
        )
        return
    after, graph = paths.stages[stage + 1].name, paths.graphs[stage + 1]
    choices = ["wait for a newer version or catalog, and ask its maker for one"]
    if obstacle.code is Code.WRONG_PACKAGE:
        choices = [
            *(
                f"move it to catalog {each}: {command('operator plan', ref, f'--catalog={each}')}"
                for each in _other_catalogs(operator, paths, stage + 1, scope)
            ),
            f"let it run on without updates: {kubectl('delete', ref)}",
        ]
    elif obstacle.code is Code.WRONG_CHANNEL and graph:
        entries = (
            each for each in graph.entries if each.name == last.csv or each.upgrades_from(last.csv, version)
        )
        if channels := sorted({each.channel for each in entries}):
            switch = command("operator upgrade", ref, f"--channel={channels[0]}")
            choices.insert(
                0,
                f"switch to {join(channels)} right after the move, which stops its namespace: {switch}",
            )
    elif obstacle.code is Code.NO_UPGRADE_PATH:
        choices.append(f"after the move, install it anew. Its custom resources stay when you {remove}")
        remove = ""
    message = (
        f"there is no schedule: before {after} it gets no further than {version}, and {obstacle.message}"
    )
    yield replace(obstacle, message=one_line(message, 2000), fix=fix_options(*choices, remove))


def _other_catalogs(
    operator: Operator, paths: OperatorPaths, stage: int, scope: CatalogScope
) -> Iterator[str]:
    for catalog in scope.visible_from(operator.ref.namespace, operator.group) or ():
        with suppress(OlmError):
            if paths.stages[stage].graphs(catalog, [paths.package])[paths.package]:
                yield catalog.path
