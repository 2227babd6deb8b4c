"""Why an operator stays at its version."""

from dataclasses import replace

from semver import Version

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.advice import replace_with
from kubectl_olm.doctor.transient import GRACE_SECONDS
from kubectl_olm.kube.finding import Finding, caution, fix_options, patch, warning
from kubectl_olm.kube.objects import Obj, dig, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import is_outgoing, phase_of, version_of
from kubectl_olm.olm.health.broken import broken_csv
from kubectl_olm.olm.kinds import OPERATOR_CONDITION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import command

_RESOLVE_SECONDS = 15


def held_upgrade(snapshot: OlmSnapshot, csv: Obj) -> Finding | None:
    ref, status = Ref.of(csv), map_at(csv, "status")
    if status.get("reason") != "OperatorConditionNotUpgradeable":
        return None
    old = OPERATOR_CONDITION.ref(str(dig(csv, "spec", "replaces")), ref.namespace)
    message = f"{ref} waits, since the running version forbids an upgrade: {one_line(status.get('message'))}"
    override = {
        "type": "Upgradeable",
        "status": "True",
        "reason": "Overridden",
        "message": "by an admin",
        "lastTransitionTime": timestamp(snapshot.now),
    }
    fix = fix_options(
        "wait: it lifts that when it is ready",
        caution(
            "replaces the operator in the middle of whatever it is doing",
            patch(old, spec={"overrides": [override]}),
        ),
    )
    return warning(Code.UPGRADE_HELD, message, ref, fix)


def blocking_csv(operator: Operator) -> Obj | None:
    """The old CSV, if it blocks its own upgrade: OLM replaces only a CSV that has succeeded."""
    new, old = [*operator.csvs, None, None][:2]
    is_blocked = old and phase_of(new) == "Pending" and not is_outgoing(old) and phase_of(old) != "Succeeded"
    return old if is_blocked else None


def with_blocked_upgrade(finding: Finding, operator: Operator, old: Obj) -> Finding:
    release = patch(Ref.of(old), status={"phase": "Replacing", "reason": "BeingReplaced"})
    return replace(
        finding,
        message=f"{finding.message}. Its upgrade to {name_of(operator.csvs[0])} waits for it to succeed",
        fix=fix_options(f"let the upgrade replace it: {release}", finding.fix),
    )


def with_cure(finding: Finding, operator: Operator) -> Finding:
    """Adds the upgrade to the advice on a broken CSV, if its channel has a newer version."""
    pending, channel = operator.pending, operator.channel
    newer = pending.properties.version if pending else channel and channel.version
    if not (
        newer and is_newer(newer, version_of(operator.csvs[0])) and not operator.pin and broken_csv(operator)
    ):
        return finding
    cure = command("operator upgrade", operator.ref, f"--allow={Code.CSV_NOT_SUCCEEDED}")
    return replace(finding, fix=fix_options(finding.fix, f"if a newer version is the cure: {cure}"))


def no_path(operator: Operator) -> Finding | None:
    """It cannot reach its channel's head. OLM reports AtLatestKnown for that too."""
    channel, snapshot = operator.channel, operator.snapshot
    if not (channel and operator.is_settled and operator.status.get("state") == "AtLatestKnown"):
        return None
    if operator.pin or operator.package_name in operator.namespace.temporary_pins:
        return None
    csv, head = operator.csvs[0], channel.csvs[0]
    version = str(dig(csv, "spec", "version")).removeprefix("v")
    if (
        not all(map(Version.is_valid, (version, channel.version)))
        or Version.parse(channel.version) <= version
    ):
        return None
    is_listed = name_of(csv) in channel.csvs
    changes = (
        dig(csv, "status", "lastTransitionTime"),
        dig(snapshot.get(operator.catalog_ref), "status", "connectionState", "lastConnect"),
    )
    if (
        min(map(snapshot.since, changes)) < (GRACE_SECONDS if is_listed else _RESOLVE_SECONDS)
        or not operator.namespace.is_settled
    ):
        return None
    why = (
        f"OLM finds no step from {version} that it can take, as when a dependency cannot be met"
        if is_listed
        else f"no edge leads from {version}"
    )
    message = one_line(
        f"{operator.ref} will never reach {channel.version}, the head of channel {channel.name}: {why}"
    )
    fix = fix_options(
        f"use a catalog that has a successor of {name_of(csv)}, and all that this one depends on",
        None if is_listed else replace_with(operator, head),
    )
    return warning(Code.NO_UPGRADE_PATH, message, operator.ref, fix)
