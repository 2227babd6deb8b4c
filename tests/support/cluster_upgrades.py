"""Seeded random catalogs for successive OpenShift versions, and a search through them by brute force."""

import json
import random
from dataclasses import dataclass, replace
from itertools import product

from kubectl_olm.kube.kinds import Kind
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.properties import PROPERTIES
from tests.support.bundles import bundle, catalog_text
from tests.support.dumps import kubectl_list
from tests.support.operators import Operator, catalog, group, make
from tests.support.shared_namespaces import needing, skipping

NEWEST = 7


@dataclass(frozen=True)
class Version:
    """Version 1.N.0, which replaces the one before it."""

    skips_from: int | None
    most: int | None  # the last minor version of OpenShift that it allows
    needs: tuple[str, int, int] | None  # a package, and a range of its versions


@dataclass(frozen=True)
class Case:
    first: int  # the minor version of OpenShift that the cluster has
    versions: dict  # by package, a Version for each N
    catalogs: list  # for each stage, by package, the range of each channel
    installed: dict  # by package, its N. Each follows channel stable

    @classmethod
    def of(cls, seed, first=18, moves=None):
        chance = random.Random(seed)
        names = [f"s{seed}{letter}" for letter in "abc"[: chance.choice([1, 1, 2, 2, 3])]]
        stages, versions, installed = 1 + (moves or chance.choice([1, 2])), {}, {}
        catalogs = [{} for _ in range(stages)]
        for name in names:
            installed[name], others = chance.randint(0, 1), names[: names.index(name)]
            other, lag = others and chance.random() < 0.8 and chance.choice(others), chance.randint(0, 2)
            versions[name] = [
                Version(
                    chance.randint(0, n - 1) if n and chance.random() < 0.3 else None,
                    first + (n + 1) // 2 if chance.random() < 0.3 else None,
                    (other, 0 if n < 2 else n - lag - 1, n + chance.randint(1, 3)) if other else None,
                )
                for n in range(NEWEST + 1)
            ]
            low, high = 0, chance.randint(2, 4)
            for at, offered in enumerate(catalogs):
                channels = {"stable": range(low, high + 1)} if not at or chance.random() < 0.85 else {}
                channels |= {"fast": range(max(low, 2), high + 2)} if chance.random() < 0.5 else {}
                offered |= {name: channels} if channels else {}
                high = min(high + chance.randint(0, 2), NEWEST - 1)
                low = min(low + chance.randint(0, 4), high)
        return cls(first, versions, catalogs, installed)

    @property
    def target(self):
        return f"4.{self.first + len(self.catalogs) - 1}"

    def bundle(self, name, n):
        version, made = self.versions[name][n], bundle(name, f"1.{n}.0", replaces=n and f"1.{n - 1}.0")
        made = made if version.skips_from is None else skipping(made, f">=1.{version.skips_from}.0 <1.{n}.0")
        if version.needs:
            other, low, high = version.needs
            made = needing(made, other, f">=1.{max(low, 0)}.0 <=1.{high}.0")
        limit = [{"type": "olm.maxOpenShiftVersion", "value": f"4.{version.most}"}] if version.most else []
        return replace(made, requires=(*made.requires, *limit))

    def bundles(self, stage):
        return [
            replace(self.bundle(name, n), channels=own)
            for name, channels in self.catalogs[stage].items()
            for n in range(NEWEST + 1)
            if (own := tuple(each for each in channels if n in channels[each]))
        ]

    def flags(self, folder, *more):
        """Writes a dump and the catalogs. `more` are bundles for each of those."""
        objects = [catalog("main", "team"), group("team"), openshift(self.first)]
        for name, n in self.installed.items():
            objects += installed_from(self.bundle(name, n))
        return dump_flags(
            folder,
            objects,
            *([*self.bundles(at), *more] for at in range(len(self.catalogs))),
            first=self.first,
        )

    # The rules, written again with no code of the product's. A state has each package's N and channel.

    def hops(self, stage, name, n, channel):
        offered = self.catalogs[stage].get(name, {}).get(channel, ())
        return [
            to for to in offered if to - 1 == n or _first(self.versions[name][to].skips_from, to) <= n < to
        ]

    def switches(self, stage, name, n, channel):
        channels = self.catalogs[stage].get(name, {})
        return [
            each
            for each in channels
            if each != channel and (n in channels[each] or self.hops(stage, name, n, each))
        ]

    def suits(self, stage, name, n):
        return (self.versions[name][n].most or 99) >= self.first + stage

    def resolves(self, state):
        needs = (self.versions[name][n].needs for name, (n, _) in state.items())
        return all(low <= state[other][0] <= high for other, low, high in filter(None, needs))

    def may_move(self, stage, state):
        """Into that stage. Each channel here leads to its head from any version that has an edge into it."""
        return all(
            self.suits(stage, name, n)
            and channel in (channels := self.catalogs[stage].get(name, {}))
            and any(n in channels[each] or self.hops(stage, name, n, each) for each in channels)
            for name, (n, channel) in state.items()
        )

    def steps(self, stage, state):
        """Each state that one InstallPlan or one switch leads to, with its number of steps."""
        for name, (n, channel) in state.items():
            yield from ((state | {name: (n, each)}, 1) for each in self.switches(stage, name, n, channel))
        options = (
            [
                (n, channel),
                *((to, channel) for to in self.hops(stage, name, n, channel) if self.suits(stage, name, to)),
            ]
            for name, (n, channel) in state.items()
        )
        for after in (dict(zip(state, each, strict=True)) for each in product(*options)):
            if after != state and self.resolves(after):
                yield after, sum(after[name] != state[name] for name in state)

    def fewest_steps(self):
        """Before the last move, of the ways that end with each listed in its channel; else None."""
        last, best = len(self.catalogs) - 1, {}
        queue, ends = [(0, {name: (n, "stable") for name, n in self.installed.items()}, 0)], []
        for stage, state, cost in queue:  # which grows meanwhile
            if best.get(key := (stage, *state.values()), 999) <= cost:
                continue
            best[key] = cost
            queue += (
                (stage, after, cost + more * (stage < last)) for after, more in self.steps(stage, state)
            )
            if stage < last and self.may_move(stage + 1, state):
                queue.append((stage + 1, state, cost))
            elif stage == last and all(
                n in self.catalogs[last][name][channel] for name, (n, channel) in state.items()
            ):
                ends.append(cost)
        return min(ends, default=None)


def _first(number, otherwise):
    return otherwise if number is None else number


def openshift(minor):
    """What tells a must-gather's version."""
    versions = [{"name": "kube-apiserver", "version": f"1.{minor + 13}.3"}]
    kind = Kind("config.openshift.io/v1", "ClusterOperator", "clusteroperators", namespaced=False)
    return make(kind, "kube-apiserver", status={"versions": versions})


def installed_from(made, namespace="team", **spec):
    """The Subscription, CSV and InstallPlan that OLM would have left."""
    operator = Operator(made.package, namespace, made.csv["spec"]["version"], "main")
    own = {"type": "olm.package", "value": {"packageName": made.package, "version": operator.version}}
    csv = operator.csv(spec=made.csv["spec"])
    csv["metadata"]["annotations"] = {PROPERTIES: json.dumps({"properties": [own, *made.requires]})}
    step = {"resolving": made.name, "resource": {"kind": CSV.name, "name": made.name}}
    spec = {"sourceNamespace": namespace, "installPlanApproval": "Manual"} | spec
    return [operator.resolved(installedCSV=made.name, spec=spec), csv, operator.install_plan(plan=[step])]


def dump_flags(folder, objects, *catalogs, first=18):
    """For `readiness` on a dump of these objects, with the bundles of catalog main at each version."""
    (folder / "dump.json").write_text(json.dumps(kubectl_list(objects)))
    flags = [f"--snapshot={folder / 'dump.json'}", f"--openshift=4.{first + len(catalogs) - 1}"]
    for at, bundles in enumerate(catalogs):
        (file := folder / f"{at}.json").write_text(catalog_text(bundles, inline=True))
        flags.append(f"--next-catalog=4.{first + at}:main={file}" if at else f"--read-catalog=main={file}")
    return flags
