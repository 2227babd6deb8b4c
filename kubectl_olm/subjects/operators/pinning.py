"""`operator pin` and `unpin`: a pin that lasts, so that OLM keeps an operator at the version that runs."""

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.planning.ordering import in_sequence
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.kube.finding import error, warning
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.ranges import includes
from kubectl_olm.subjects.operators.actions.pins import PIN, UNPIN
from kubectl_olm.subjects.operators.actions.track import TRACK
from kubectl_olm.subjects.operators.checks.preconditions import owner_findings, state_findings


def add_pin(goal: Goal, operator: Operator, version: str | None) -> None:
    """`version` is the one that must run, since a pin at any other would move the operator."""
    ref, csv = operator.ref, operator.csv
    goal.findings += (*state_findings(operator), *owner_findings(operator.subscription, edits_it=False))
    if not (csv and version):
        goal.findings.append(error(Code.NOT_INSTALLED_YET, "no version runs that could be pinned", ref))
    elif version != operator.version:
        message = f"the pin was at {version}, and the operator has gone on to {operator.version}"
        goal.findings.append(error(Code.CHANGED_MEANWHILE, message, ref))
    elif not includes(version, version):
        message = f"{version} cannot be pinned, since OLM does not read it as a version range"
        goal.findings.append(error(Code.PINNED, message, ref))
    elif not (operator.pin and operator.pin.version == version and not operator.awaits_csv):
        goal.steps = in_sequence(
            [PIN.step(ref, version, is_lasting=True)],
            [TRACK.step(ref, name_of(csv), "drop any InstallPlan that would move it", resolve_again=True)],
            [WAIT.step(Ref.of(csv), "runs", "it must still be the version that runs")],
        )


def remove_pins(goal: Goal, operator: Operator) -> None:
    """Also a temporary one that an interrupted upgrade has left."""
    goal.steps = [UNPIN.step(pin) for pin in operator.namespace.pins if pin.package == operator.package_name]
    if goal.steps and not operator.namespace.manual_operators:
        message = (
            f"every Subscription here is Automatic, so OLM may upgrade {operator.ref.name} at once, unchecked"
        )
        goal.findings.append(warning(Code.PINNED, message, operator.ref))
