"""Namespaces for the model of OLM's resolver: written out, or seeded and random."""

import random
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from itertools import permutations, product
from types import SimpleNamespace

from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.constraints import predicate_of
from kubectl_olm.catalogs.file_catalog import FileCatalog
from kubectl_olm.catalogs.resolution import NamespaceState, Resolver, Subscribed
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.olm.kinds import CATALOG, SUBSCRIPTION
from kubectl_olm.olm.properties import BundleProperties
from tests.support.channels import bundle_blob, compound, has_property, package_with, random_package

PRIORITIES = {"beta": 5, "alpha": 0, "gamma": 0}  # of the random catalogs, as OLM prefers them


def needs(name, versions):
    return {"type": "olm.package.required", "value": {"packageName": name, "versionRange": versions}}


def api(kind, relation=""):
    return {"type": f"olm.gvk{relation}", "value": {"group": "example.com", "kind": kind, "version": "v1"}}


def label(text, relation=""):
    return {"type": f"olm.label{relation}", "value": {"label": text}}


def package(name, versions):
    """Each version, with these properties, replaces the one before it."""
    names = [f"{name}.v{version}" for version in versions]
    entries = [{"name": new, "replaces": old} for old, new in zip(["", *names], names, strict=False)]
    bundles = (bundle_blob(name, f"{name}.v{each}", each, *more) for each, more in versions.items())
    return [*package_with(name, entries), *bundles]


def subscription(name):
    return SUBSCRIPTION.ref(name, "team")


def subscribed(name, catalog, csv, channel="", starting_csv=""):
    return Subscribed(
        ref=subscription(name),
        package=name,
        catalog=CATALOG.ref(catalog, "olm"),
        channel=channel,
        csv=csv,
        starting_csv=starting_csv,
    )


@dataclass
class Namespace:
    catalogs: dict  # the blobs by name, the preferred first. An empty catalog is unreadable
    csvs: dict = field(default_factory=dict)  # the list of properties, by name
    subscriptions: list = field(default_factory=list)
    pins: dict = field(default_factory=dict)  # the version, by Subscription
    own: str = ""  # the catalog of which "own", in the namespace itself, is a copy

    @classmethod
    def of(cls, catalogs, installed):
        """`installed` has a version or None by package, from the first catalog."""
        catalog, blobs = next(iter(catalogs.items()))
        csvs = {name: version and f"{name}.v{version}" for name, version in installed.items()}
        wanted = set(csvs.values())
        return cls(
            catalogs,
            {each["name"]: each["properties"] for each in blobs if each["name"] in wanted},
            [subscribed(name, catalog, csv) for name, csv in csvs.items()],
        )

    @property
    def state(self):
        csvs = {name: BundleProperties.of(each) for name, each in self.csvs.items()}
        return NamespaceState(csvs=csvs, subscriptions=tuple(self.subscriptions)).pinned(self.pins)

    def reader(self):
        recorded = {f"olm/{name}": {"blobs": blobs} for name, blobs in self.catalogs.items() if blobs}
        return CatalogReader(None, {}, recorded)

    def resolver(self, reader=None):
        visible = [CATALOG.ref(name, "olm") for name in self.catalogs]
        scope = SimpleNamespace(visible_from=lambda *_: visible, why_unusable=lambda *_, **__: None)
        namespace = SimpleNamespace(name="team", group=None)
        return Resolver(reader or self.reader(), scope, namespace)


def random_namespace(seed):
    """Two to five packages. No requirement reaches another seed's, so all seeds can share their catalogs."""
    chance, made = random.Random(seed), Namespace({name: [] for name in PRIORITIES})
    names = [f"n{seed}{letter}" for letter in "abcde"[: chance.randint(2, 5)]]
    graphs = {name: chance.random() for name in names}
    versions = {name: random_package(name, graphs[name])[1] for name in names}
    own = chance.randint(1, min(3, len(names)))
    for catalog in made.catalogs.values():  # so that none is empty
        catalog += package(f"n{seed}", {"1.0.0": []})
    for number, name in enumerate(names):
        others = {each: versions[each] for each in names if each != name}
        homes = chance.sample(list(PRIORITIES), chance.choice([1, 2, 2]))
        for catalog in homes:
            blobs = random_package(name, graphs[name])[0]
            bundles = [each for each in blobs if each["schema"] == "olm.bundle"]
            for bundle in bundles:
                bundle["properties"] += _random_properties(chance, f"n{seed}", name, others)
            made.catalogs[catalog] += blobs
        bundle, channel = chance.choice(bundles[:2]), chance.choice(["stable"] * 5 + ["", "", "fast"])
        listed = [each for each in bundle["properties"] if each["type"] != "olm.bundle.object"]
        if number >= own:
            if chance.random() < 0.1:  # with no Subscription. Its requirements would make the answer vary
                made.csvs[bundle["name"]] = [each for each in listed if "required" not in each["type"]][:2]
        elif chance.random() < 0.25:
            starting = chance.choice(["", "", bundle["name"]])
            made.subscriptions.append(subscribed(name, homes[-1], None, channel, starting))
        else:
            made.csvs[bundle["name"]] = listed
            made.subscriptions.append(subscribed(name, homes[-1], bundle["name"], channel))
            if chance.random() < 0.3:
                at = bundles.index(bundle)
                made.pins[subscription(name)] = chance.choice(versions[name][at : at + 2])
    return _with_own_catalog(made, excludes_global=seed % 20 == 3) if seed % 10 == 3 else made


def _with_own_catalog(made, *, excludes_global):
    own = made.subscriptions[0].catalog.name
    catalogs = {"beta": made.catalogs["beta"], "own": made.catalogs[own]} | made.catalogs
    if not excludes_global:
        return replace(made, own=own, catalogs=catalogs)
    moved = [replace(each, catalog=CATALOG.ref("own", "olm")) for each in made.subscriptions]
    return replace(made, own=own, catalogs={"own": made.catalogs[own]}, subscriptions=moved)


def _random_properties(chance, group, name, others):
    def some_range():
        other = chance.choice(list(others))
        sign = chance.choice([">=", ">=", "<=", "<=", "!=", ""])
        return needs(other, sign + chance.choice(others[other][:-1] or others[other]))

    def some_api(relation=""):
        return api(chance.choice([*others, group]).upper(), relation)

    def some_part():
        tier = f'p.value.group == "{group}" && semver_compare(p.value.level, "{chance.randint(1, 3)}") >= 0'
        parts = [{"package": some_range()["value"]}, {"gvk": some_api()["value"]}, has_property("tier", tier)]
        return chance.choice(parts)

    constraint = chance.choice(
        [
            some_part(),
            compound("any", some_part(), some_part()),
            compound("all", some_part(), compound("not", some_part())),
        ]
    )
    offers = [
        (0.9, api(name.upper())),
        (0.15, api(group.upper())),  # which several packages provide
        (0.3, label(group)),
        (0.4, {"type": "tier", "value": {"group": group, "level": str(chance.randint(1, 3))}}),
    ]
    wishes = [
        (0.4, some_range()),
        (0.2, some_api(".required")),
        (0.2, label(group, ".required")),
        (0.25, {"type": "olm.constraint", "value": constraint}),
    ]
    chance.shuffle(wishes)
    return [each for odds, each in offers + wishes if chance.random() < odds]


@dataclass(frozen=True, eq=False)
class _Variable:
    name: str
    properties: BundleProperties
    catalog: str = ""  # empty if it is installed
    entry: object = None


class Formula:
    """A namespace as OLM puts it to its SAT solver: all at once, and with none of the model's shortcuts."""

    def __init__(self, namespace):
        state = namespace.state
        installed = {name: _Variable(name, each) for name, each in state.csvs.items()}
        listed, skipped = list(installed.values()), []
        for catalog, blobs in namespace.catalogs.items():
            graphs = FileCatalog(catalog, blobs.copy).graphs({each.get("package") for each in blobs})
            channels = ((name != "stable", key, name) for key in graphs for name in graphs[key].channels)
            for entries in (graphs[key].entries_of(name) for _, key, name in sorted(channels)):
                chain = in_order_of_preference(entries)
                listed += (_Variable(each.name, each.properties, catalog, each) for each in chain)
                rest = (each for each in entries if each not in chain)
                skipped += (_Variable(each.name, each.properties, catalog, each) for each in rest)
        self.variables = listed + skipped
        self.needs = {each: list(self._dependencies(each, listed)) for each in self.variables}
        self.wishes = [self._wish(each, installed.get(each.csv), listed) for each in state.subscriptions]
        self.staying = [
            installed[name] for name in sorted(installed.keys() - {each.csv for each in state.subscriptions})
        ]
        self._sharing = defaultdict(set)
        for each in self.variables:
            for claim in self._claims(each):
                self._sharing[claim].add(each)

    @staticmethod
    def _dependencies(owner, listed):
        for need in owner.properties.needs:
            meets = predicate_of(need)
            found = (each for each in listed if meets(each.properties))
            yield sorted(found, key=lambda each: (bool(each.catalog), each.catalog != owner.catalog))

    @staticmethod
    def _claims(variable):
        return filter(None, (variable.properties.package, *variable.properties.provides))

    def _wish(self, subscribed, current, listed):
        starting = "" if current else subscribed.starting_csv
        found = [
            each
            for each in (self.variables if starting else listed)
            if (each.catalog, each.properties.package) == (subscribed.catalog.name, subscribed.package)
            and subscribed.channel in ("", each.entry.channel)
            and starting in ("", each.name)
            and (not current or each.entry.upgrades_from(current.name, current.properties.version))
        ]
        return [*found, *filter(None, [current])]

    def is_solution(self, chosen):
        return (
            not any(each.properties.is_barred for each in chosen)
            and all(
                len(self._sharing[claim] & chosen) == 1 for each in chosen for claim in self._claims(each)
            )
            and all(chosen.intersection(need) for each in chosen for need in self.needs[each])
            and all(map(chosen.intersection, self.wishes))
            and chosen.issuperset(self.staying)
        )

    def has_solution(self):
        """Tries every combination of at most one bundle of each package."""
        options = defaultdict(lambda: [None])
        for each in {each.properties: each for each in reversed(self.variables)}.values():
            options[each.properties.package or each].append(each)
        for wish in (*self.wishes, *([each] for each in self.staying)):
            options[wish[0].properties.package or wish[0] if wish else None] = wish
        return any(self.is_solution(set(filter(None, each))) for each in product(*options.values()))

    def makes_olm_backtrack(self):
        """Whether a guess can pass unit propagation, and fail later. OLM's answer is arbitrary then."""
        for order in permutations(self.wishes):
            guesses = set(self.staying)
            queue = deque([*order, *(need for each in self.staying for need in self.needs[each])])
            while queue:
                if not guesses.intersection(candidates := queue.popleft()):
                    guess = next((each for each in candidates if self._propagates({each, *guesses})), None)
                    if not guess:
                        return True
                    guesses.add(guess)
                    queue += self.needs[guess]
        return False

    def _propagates(self, true):
        false, known = {each for each in self.variables if each.properties.is_barred}, None
        while known != (known := (len(true), len(false))):
            for each in true:
                false.update(*(self._sharing[claim] - {each} for claim in self._claims(each)))
            false |= {each for each, needs in self.needs.items() if any(map(false.issuperset, needs))}
            for clause in (*self.wishes, *(need for each in true for need in self.needs[each])):
                if not (left := set(clause) - false):
                    return False
                true = true | left if len(left) == 1 else true
        return not true & false
