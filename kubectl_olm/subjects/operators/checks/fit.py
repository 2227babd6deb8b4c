"""Whether OLM could run a bundle in this cluster and namespace."""

import re
from collections.abc import Callable, Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.bundles import TYPED_KINDS, Bundle
from kubectl_olm.kube.finding import Finding, describe, error
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.groups import modes_needed_by
from kubectl_olm.olm.kinds import OPERATOR_CONDITION
from kubectl_olm.olm.properties import BundleProperties, Gvk, Requirement, properties_of


def depends_on_its_version(kind: str) -> bool:
    return kind not in TYPED_KINDS


def mode_findings(supported: tuple[str, ...], group: Obj | None) -> Iterator[Finding]:
    if group and not (needed := modes_needed_by(group)) <= set(supported):
        message = f"supports only the install modes {one_line(join(supported)) or 'none'}"
        message += f", and {Ref.of(group)} selects {' and '.join(sorted(needed))}"
        fix = "it needs a namespace whose OperatorGroup suits it"
        yield error(Code.UNSUPPORTED_INSTALL_MODE, message, Ref.of(group), fix)


def kubernetes_findings(
    bundle: Bundle, kubernetes: tuple[int, int] | None, is_served: Callable[[Ref], bool]
) -> Iterator[Finding]:
    if least := dig(bundle.csv, "spec", "minKubeVersion"):
        parts = re.match(r"v?([0-9]+)\.([0-9]+)\.[0-9]+", str(least))
        if not parts:
            yield error(
                Code.REQUIREMENTS_NOT_MET, f"has the minKubeVersion {one_line(least)}, which OLM cannot read"
            )
        elif kubernetes and (int(parts[1]), int(parts[2])) > kubernetes:
            message = f"needs Kubernetes {one_line(least)}, and this is {kubernetes[0]}.{kubernetes[1]}"
            yield error(Code.REQUIREMENTS_NOT_MET, message, None, "upgrade Kubernetes first")
    used = [Ref.of(obj) for obj in bundle.objects if depends_on_its_version(obj["kind"])]
    native = (Gvk.of(map_at(each)) for each in list_at(bundle.csv, "spec", "nativeAPIs"))
    used += (Ref(each.kind, "", "", each.group, each.version) for each in native)
    by_api = {f"{ref.kind} in {ref.api_version}": ref for ref in used}
    if missing := sorted(api for api, ref in by_api.items() if not is_served(ref)):
        message = one_line(f"needs APIs that the cluster does not serve: {join(missing)}")
        yield error(
            Code.KIND_NOT_SERVED, message, None, "install what provides them first, or choose another version"
        )


def upgradeable_findings(snapshot: Snapshot, csv: Obj) -> Iterator[Finding]:
    """The running version may forbid its upgrade. OLM sees that only after it has changed the CRDs."""
    ref = OPERATOR_CONDITION.ref(name_of(csv), namespace_of(csv))
    held = snapshot.get(ref)
    overrides, said = (
        [each for each in list_at(held, *place) if dig(each, "type") == "Upgradeable"]
        for place in (("spec", "overrides"), ("status", "conditions"))
    )
    for each in (overrides or said)[:1]:
        is_stale = not overrides and each.get("observedGeneration", 0) != dig(held, "metadata", "generation")
        if each.get("status") == "False" or is_stale:
            why = quoted(each) if each.get("status") == "False" else "its OperatorCondition is out of date"
            message = f"the running version forbids an upgrade: {why}"
            yield error(Code.UPGRADE_HELD, message, ref, f"wait until it lifts that; {describe(ref)}")


def dependent_findings(csvs: list[Obj], old: Obj, new: Obj | None) -> Iterator[Finding]:
    """Operators that need what only `old` gives. A package is needed within a namespace, an API anywhere."""
    before, after = properties_of(old), properties_of(new) if new else BundleProperties()
    others = {Ref.of(each): properties_of(each) for each in csvs if Ref.of(each) != Ref.of(old)}

    def is_lost(need: Requirement, namespace: str) -> bool:
        is_near = namespace == namespace_of(old)
        elsewhere = (properties for ref, properties in others.items() if ref.namespace == namespace)
        return (
            (is_near or isinstance(need, Gvk))
            and before.meets(need)
            and not any(each.meets(need) for each in (after, *elsewhere))
        )

    for ref, properties in others.items():
        if lost := sorted(str(need) for need in properties.requires if is_lost(need, ref.namespace)):
            message = one_line(f"{ref} depends on {join(lost)}, which would go")
            yield error(
                Code.OTHER_OPERATORS, message, ref, "remove that operator first, or --allow other-operators"
            )
