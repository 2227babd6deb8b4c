"""The checks of a real InstallPlan, which holds all that is pending in its namespace."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.operators import Operator
from kubectl_olm.subjects.operators.checks.assessment import Assessment, Assessor, labelled


def assess_approval(
    reader: Reader, assessor: Assessor, operator: Operator, plan: Obj
) -> tuple[Assessment, Bundle | None]:
    """Also returns the operator's own bundle, if it can be read."""
    planned, own = planned_csvs(plan), str(operator.status.get("currentCSV"))
    subscribed = {chain.spec.get("name"): chain.ref for chain in operator.neighbours}
    findings, parts, bundle = list[Finding](), list[Assessment](), None
    version = planned[own].properties.version
    # Dependencies come first, since their CRDs may serve what the operator's manifests use.
    for each in sorted(planned.values(), key=lambda each: (each.name == own, each.name)):
        label = version if each.name == own else each.name
        if each.name != own:
            findings += labelled([_other(each, subscribed.get(each.properties.package))], version)
        if bundle := planned_bundle(reader, plan, each.name):
            old = (
                operator.snapshot.get(CSV.ref(each.replaces, operator.ref.namespace))
                if each.replaces
                else None
            )
            parts.append(assessor.assess(assessor.installed(old, bundle), bundle, label))
        else:
            message = (
                f"{label}: not checked, since the ConfigMap with its manifests is gone or may not be read"
            )
            parts.append(Assessment(findings=(warning(Code.MANIFESTS_UNKNOWN, message),), is_reversible=None))
    findings += (each for part in reversed(parts) for each in part.findings)
    migrations = tuple(ref for part in parts for ref in part.migrations)
    return replace(parts[-1], findings=tuple(findings), migrations=migrations), bundle


def _other(csv: Planned, subscription: Ref | None) -> Finding:
    if subscription is None and not csv.replaces:
        return warning(Code.NEW_DEPENDENCIES, f"brings {csv.name} with it, as a dependency")
    what = f"upgrade {csv.replaces} to {csv.name}" if csv.replaces else f"install {csv.name}"
    message = f"the same approval would {what}: OLM makes one InstallPlan for a whole namespace"
    return error(
        Code.OTHER_OPERATORS, message, subscription, "--allow other-operators; a rollback will not undo that"
    )
