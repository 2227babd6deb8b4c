"""What OLM would do next in a namespace if left to itself, and which operator holds which back."""

from collections import defaultdict
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.graph import Entry
from kubectl_olm.catalogs.resolution import NamespaceState, Resolution, Resolver, UnsatisfiableError
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import BundleProperties, Gvk, PackageRange, Requirement


class Outlook:
    """It resolves once, and answers for each operator from indexes, so that a list takes linear time."""

    def __init__(self, namespace: OperatorNamespace, catalogs: CatalogReader, scope: CatalogScope) -> None:
        self._namespace = namespace
        temporary = {
            pin.subscription: pin.version for pin in namespace.pins if pin.subscription and not pin.is_lasting
        }
        self._state = NamespaceState.of(namespace).pinned(temporary)
        self.resolution: Resolution | None = None  # None if it fails, or cannot be predicted
        self.failure: str | None = None  # why OLM can resolve nothing here
        if not all(each.is_known for each in namespace.operators):
            return
        try:
            self.resolution = Resolver(catalogs, scope, namespace).resolve(self._state)
        except UnsatisfiableError as problem:
            self.failure = problem.message
        except OlmError as problem:
            if not isinstance(problem, CatalogUnreadableError) and problem.code is not Code.PATH_UNKNOWN:
                raise

    def obstacles(self, operator: Operator, entry: Entry) -> dict[str, str]:
        """The neighbours that rule out this hop by a dependency of theirs or of its own, each with why."""
        own, new = self._by_package.get(operator.package_name), entry.properties
        keys: list[str | Gvk] = [operator.package_name, *own[1].provides] if own else []
        found = {
            name: f"{name} needs {need}"
            for key in keys
            for name, need in self._dependents.get(key, ())
            if not new.meets(need)
        }
        for need in sorted((each for each in new.requires if isinstance(each, PackageRange)), key=str):
            if (other := self._by_package.get(need.package)) and not other[1].meets(need):
                found[other[0]] = f"{entry.version} needs {need}, and {other[0]} stays at {other[1].version}"
        found.pop(operator.ref.name, None)
        return found

    @cached_property
    def _bundles(self) -> list[tuple[str, BundleProperties]]:
        """Those that run after the resolution, each under its Subscription's name, else its own."""
        state = self._state.after(self.resolution) if self.resolution else self._state
        names = {each.csv: each.ref.name for each in state.subscriptions}
        pins = {each.ref.name for each in self._namespace.pins}
        return [(names.get(csv, csv), each) for csv, each in state.csvs.items() if csv not in pins]

    @cached_property
    def _by_package(self) -> dict[str, tuple[str, BundleProperties]]:
        return {bundle.package: (name, bundle) for name, bundle in self._bundles}

    @cached_property
    def _dependents(self) -> dict[str | Gvk, list[tuple[str, Requirement]]]:
        index: dict[str | Gvk, list[tuple[str, Requirement]]] = defaultdict(list)
        for name, bundle in self._bundles:
            for need in sorted(bundle.requires, key=str):
                index[need if isinstance(need, Gvk) else need.package].append((name, need))
        return index
