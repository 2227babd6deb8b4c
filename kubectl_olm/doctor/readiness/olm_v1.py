"""Whether OLM v1 can run an operator, and what would change. As of operator-controller v1.11.0."""

from collections.abc import Iterator
from itertools import islice

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.kube.finding import Finding, error, info, warning
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.groups import install_modes, targets_of
from kubectl_olm.olm.kinds import OPERATOR_CONDITION, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.relations import csvs_sharing_with
from kubectl_olm.olm.v1 import extensions_of

_MOST_NAMED = 5
MIGRATION_NOTE = info(
    Code.OLM_V1,
    "this only reads; the migration is done by OLM's own tool, which is not released yet",
    None,
    "see https://github.com/operator-framework/library-olm",
)


def bundle_findings(version: OperatorVersion) -> Iterator[Finding]:
    spec, properties = map_at(version.bundle.csv, "spec"), version.properties
    if "AllNamespaces" not in install_modes(spec):
        message = "it lacks the install mode AllNamespaces; only OLM v1's experimental profile has others"
        yield error(Code.V1_UNSUPPORTED, message)
    needs = sorted(map(str, properties.requires)) + ["an olm.constraint"] * bool(properties.constraints)
    if needs:
        yield error(Code.V1_UNSUPPORTED, one_line(f"it depends on {join(needs)}; OLM v1 has no dependencies"))
    if list_at(spec, "apiservicedefinitions", "owned"):
        yield error(Code.V1_UNSUPPORTED, "it owns an APIService")
    if hooks := list_at(spec, "webhookdefinitions"):
        message = f"its {count(len(hooks), 'webhook')} would need OLM v1.6.0 or later, and cert-manager"
        yield warning(Code.V1_DIFFERS, message)


def install_findings(snapshot: Snapshot, csv: Obj, operator: Operator | None) -> Iterator[Finding]:
    """Findings about how it is installed here, which no other version would change."""
    namespace = namespace_of(csv)
    for targets in map(targets_of, snapshot.all(OPERATOR_GROUP, namespace)[:1]):
        if targets != [""]:
            message = f"it watches {join(targets) or 'nothing'}, "
            message += "and would watch all namespaces, with RBAC permissions in each"
            yield warning(Code.V1_DIFFERS, one_line(message))
    elsewhere = (each for each in csvs_sharing_with(snapshot, csv) if namespace_of(each) != namespace)
    if copies := [Ref.of(each).path for each in islice(elsewhere, _MOST_NAMED + 1)]:
        named = join(copies[:_MOST_NAMED]) + " and more" * (len(copies) > _MOST_NAMED)
        message = f"it is also installed as {named}; OLM v1 runs one copy"
        yield error(Code.V1_UNSUPPORTED, one_line(message))
    if list_at(snapshot.get(OPERATOR_CONDITION.ref(name_of(csv), namespace)), "spec", "conditions"):
        yield warning(Code.V1_DIFFERS, "it reports through an OperatorCondition, which OLM v1 does not offer")
    if operator is None:
        if snapshot.knows(SUBSCRIPTION, namespace):
            yield error(Code.V1_UNSUPPORTED, "it has no Subscription; OLM v1 installs only from a catalog")
        else:
            yield warning(Code.CANNOT_READ, "its Subscription is unknown")
        return
    if settings := sorted(map_at(operator.spec, "config")):
        message = f"its spec.config ({join(settings)}) would be lost, outside OLM v1's experimental profile"
        yield warning(Code.V1_DIFFERS, one_line(message))
    if (catalog := snapshot.get(operator.catalog_ref)) and not dig(catalog, "spec", "image"):
        yield error(Code.V1_UNSUPPORTED, f"{operator.catalog_ref} is no image, and OLM v1's catalogs are")
    elif snapshot.why_unknown(operator.catalog_ref):
        yield warning(Code.CANNOT_READ, f"{operator.catalog_ref} could not be read, and may be no image")
    if not operator.is_automatic:
        yield warning(Code.V1_DIFFERS, "OLM v1 has no Manual approval; pin its version instead")
    for ref in extensions_of(snapshot, operator.package_name):
        yield warning(Code.OLM_V1, f"OLM v1 runs it already, as {ref}, beside this Subscription", ref)
