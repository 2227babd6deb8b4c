"""Pins that were left behind, or that stop OLM from resolving."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, one_line, some
from kubectl_olm.doctor.advice import delete_alone
from kubectl_olm.doctor.rules.resolution import unreferenced_csvs
from kubectl_olm.doctor.rules.subscriptions import resolver_message
from kubectl_olm.doctor.transient import as_transient
from kubectl_olm.engine.history.run import Run, State, unfinished_runs
from kubectl_olm.kube.finding import Finding, Severity, error, fix_options, warning
from kubectl_olm.kube.objects import is_deleting, namespace_of
from kubectl_olm.kube.snapshot import per_snapshot
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.pins import Pin, is_pin
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.subject import OperatorSubject, unused_preparation

_PROMPT_SECONDS = 900  # no run is under way while an upgrade waits for OLM, or for its admin's answer


def blocking_pin(operator: Operator) -> Finding | None:
    """The resolver blames a pin, as a CSV that has no Subscription."""
    snapshot, namespace, said = operator.snapshot, operator.ref.namespace, resolver_message(operator)
    pins = [Pin.of(csv) for csv in map(snapshot.get, unreferenced_csvs(operator)) if csv and is_pin(csv)]
    for pin in pins:
        if f"{pin.package} and with version in range: {pin.version}" not in said:
            continue  # it has been changed since
        message = (
            f"OLM cannot resolve the operators of namespace {namespace},"
            f" since {pin.ref} pins {pin.package} at {pin.version}"
        )
        fix = f"remove what needs another version; or else the pin: {_removal(snapshot, pin)}"
        finding = error(Code.RESOLUTION_FAILED, one_line(message), pin.ref, fix)
        if stray := _why_stray(snapshot, pin):
            message = f"{stray.message}. OLM cannot resolve the namespace because of it"
            finding = replace(stray, severity=Severity.ERROR, message=message)
        finding = replace(finding, evidence=(one_line(said),))
        return as_transient(finding, when=_is_changing(snapshot, namespace))
    return None


def stray_pin(operator: Operator) -> Finding | None:
    pins = (operator.namespace.temporary_pins.get(operator.package_name), operator.pin)
    return next(filter(None, (_why_stray(operator.snapshot, pin) for pin in pins if pin)), None)


def pins_of_no_operator(snapshot: OlmSnapshot, namespace: str | None) -> Iterator[Finding]:
    for csv in filter(is_pin, snapshot.all(CSV, namespace)):
        pin = Pin.of(csv)
        if pin.package not in _by_package(snapshot, namespace_of(csv)):
            yield from filter(None, [_why_stray(snapshot, pin)])


def _why_stray(snapshot: OlmSnapshot, pin: Pin) -> Finding | None:
    namespace = pin.ref.namespace
    if is_deleting(snapshot.objects[pin.ref]) or _is_changing(snapshot, namespace):
        return None
    operator = _by_package(snapshot, namespace).get(pin.package)
    what = one_line(f"{pin.ref} pins {pin.package} at {pin.version}")
    if not operator or pin.subscription != operator.ref:
        if not (operator or snapshot.knows(SUBSCRIPTION, namespace)):
            return None
        message = f"{what}, but no Subscription owns it. It can make OLM install that package again"
        return warning(Code.STRAY_PIN, message, pin.ref, f"remove it: {_removal(snapshot, pin)}")
    if not pin.is_lasting:
        return _temporary_pins(snapshot, namespace)
    if operator.csvs and pin.version not in map(version_of, operator.csvs):
        fix = f"pin the version that runs, or else unpin it: {command('operator pin', operator.ref)}"
        return warning(Code.STRAY_PIN, one_line(f"{what}, but {operator.version} runs"), pin.ref, fix)
    return None


@per_snapshot
def _temporary_pins(snapshot: OlmSnapshot, namespace: str) -> Finding:
    """One finding for all, since one command has set them."""
    pins, runs = list(snapshot.in_namespace(namespace).temporary_pins.values()), _runs(snapshot, namespace)
    held = some([f"{pin.package} at {pin.version}" for pin in pins], 5)
    message = one_line(f"namespace {namespace} has {count(len(pins), 'temporary pin')}, for {held}")
    is_prepared = any(unused_preparation(runs, OperatorSubject.of(run).ref) for run in runs[-1:])
    fix = fix_options(
        "end the run that set them: kubectl olm resume" if is_prepared or unfinished_runs(runs) else None,
        f"remove them: {' && '.join(_removal(snapshot, pin) for pin in pins)}",
    )
    ages = [snapshot.age_of(snapshot.objects[pin.ref]) for pin in pins]
    ages += (snapshot.since(run.ended) for run in runs[-1:] if is_prepared)
    if min(ages) < _PROMPT_SECONDS and not unfinished_runs(runs):
        message += ". A command may be waiting for OLM or at a prompt; act only if it has ended"
        return Finding(Code.STRAY_PIN, Severity.INFO, message, pins[0].ref, fix)
    return warning(Code.STRAY_PIN, f"{message}, and no run is under way there", pins[0].ref, fix)


def _removal(snapshot: OlmSnapshot, pin: Pin) -> str:
    operator = _by_package(snapshot, pin.ref.namespace).get(pin.package)
    return command("operator unpin", operator.ref) if operator else delete_alone(pin.ref)


@per_snapshot
def _by_package(snapshot: OlmSnapshot, namespace: str) -> dict[str, Operator]:
    return {each.package_name: each for each in snapshot.operators(namespace)}


@per_snapshot
def _runs(snapshot: OlmSnapshot, namespace: str) -> list[Run]:
    return [run for run in snapshot.runs if run.subject.split("/")[1:2] == [namespace]]


def _is_changing(snapshot: OlmSnapshot, namespace: str) -> bool:
    return any(run.state is State.RUNNING for run in _runs(snapshot, namespace))
