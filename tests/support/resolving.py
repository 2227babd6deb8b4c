"""Namespaces for the model of OLM's resolver, with catalogs in memory."""

from types import SimpleNamespace

from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.resolution import NamespaceState, Resolver, Subscribed
from kubectl_olm.olm.kinds import CATALOG, SUBSCRIPTION
from kubectl_olm.olm.properties import BundleProperties
from tests.support.channels import bundle_blob, package_with


def needs(name, versions):
    return {"type": "olm.package.required", "value": {"packageName": name, "versionRange": versions}}


def package(name, versions):
    """Each version, with these properties, replaces the one before it."""
    names = [f"{name}.v{version}" for version in versions]
    entries = [{"name": new, "replaces": old} for old, new in zip(["", *names], names, strict=False)]
    bundles = (bundle_blob(name, f"{name}.v{each}", each, *more) for each, more in versions.items())
    return [*package_with(name, entries), *bundles]


def subscription(name):
    return SUBSCRIPTION.ref(name, "team")


class Namespace:
    """`installed` has a version or None by package, from the first catalog. An empty one is unreadable."""

    def __init__(self, catalogs, installed):
        self.visible = [CATALOG.ref(name, "olm") for name in catalogs]
        recorded = {f"olm/{name}": {"blobs": blobs} for name, blobs in catalogs.items() if blobs}
        self.catalogs = CatalogReader(None, {}, recorded)
        bundles = {each.get("name"): each for each in next(iter(catalogs.values()))}
        csvs = {name: version and f"{name}.v{version}" for name, version in installed.items()}
        self.state = NamespaceState(
            csvs={csv: BundleProperties.of(bundles[csv]["properties"]) for csv in csvs.values() if csv},
            subscriptions=tuple(
                Subscribed(ref=subscription(name), package=name, catalog=self.visible[0], channel="", csv=csv)
                for name, csv in csvs.items()
            ),
        )

    def resolver(self):
        scope = SimpleNamespace(visible_from=lambda *_: self.visible, why_unusable=lambda *_, **__: None)
        operators = [
            SimpleNamespace(catalog_ref=each.catalog, package_name=each.package)
            for each in self.state.subscriptions
        ]
        return Resolver(self.catalogs, scope, SimpleNamespace(name="team", group=None, operators=operators))
