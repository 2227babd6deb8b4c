"""Checks of a release against a cluster. Each is one function, and all of them always run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from packaging.version import Version

from kubectl_olm.diagnosis.installation import own_controllers, own_image
from kubectl_olm.diagnosis.other_owners import other_owner
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defining
from kubectl_olm.model.finding import Finding, Severity, error, warning
from kubectl_olm.model.objects import (
    Obj,
    dig,
    is_deleting,
    labels_of,
    listed,
    mapped,
    name_of,
    namespace_of,
    selects,
)
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import Problem, ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.status import Status
from kubectl_olm.model.text import count, join, kubectl
from kubectl_olm.model.version import older
from kubectl_olm.model.workloads import Controller, containers, controllers, deployment_specs, pod_specs
from kubectl_olm.planning import network
from kubectl_olm.planning.planner import Goal
from kubectl_olm.planning.pod_security import ENFORCE, LEVELS, level_of, violations

_INSTEAD = {
    "Helm": "upgrade the Helm release, so that Helm's record stays true",
    "Argo CD": "commit the output of 'kubectl olm render {tag}' to the repository that Argo CD syncs",
    "Flux": "commit the output of 'kubectl olm render {tag}' to the repository that Flux syncs",
}


@dataclass(frozen=True)
class Flight:
    snapshot: Snapshot
    status: Status
    goal: Goal
    tag: str
    facts: ReleaseFacts

    def problem(self, code: str) -> Problem | None:
        return self.facts.problems_of(self.tag).get(code)

    def wanted(self, kind: kinds.Kind) -> list[Obj]:
        return [obj for ref, obj in self.goal.contents.items() if kind.matches(ref)]


def openshift_refusal(namespace: str | None) -> Finding | None:
    if namespace != kinds.OPENSHIFT_NAMESPACE:
        return None
    message = "this OLM is part of OpenShift, and the platform manages it; no change to it is made here"
    return error("openshift", message, kinds.NAMESPACE.ref(namespace), "upgrade the cluster: oc adm upgrade")


def managed_elsewhere(objects: list[Obj], tag: str | None) -> Iterator[Finding]:
    if owner := other_owner(obj for obj in objects if obj["kind"] != kinds.NAMESPACE.name):
        tool, ref, mark = owner
        instead = _INSTEAD[tool].format(tag=tag) if tag else f"remove it through {tool}"
        message = f"{tool} manages this OLM ({ref} has {mark}), and would undo or fight the change"
        yield error(
            "managed-elsewhere", message, ref, f"{instead}; or, to take it over, --allow managed-elsewhere"
        )


def _other_owner(flight: Flight) -> Iterator[Finding]:
    # A tool that only adjusts the default catalog, say, does not own OLM.
    core = (ref for ref, obj in flight.goal.contents.items() if pod_specs(obj) or kinds.CRD.matches(ref))
    return managed_elsewhere([obj for ref in core if (obj := flight.snapshot.get(ref))], flight.tag)


def _unserved_kinds(flight: Flight) -> Iterator[Finding]:
    unserved = [
        ref
        for ref in flight.goal.contents
        if (ref.api_version, ref.kind) in flight.snapshot.unserved
        and not defining(flight.wanted(kinds.CRD), ref)
    ]
    if unserved:
        problem = flight.problem("kind-not-served")
        message = f"the cluster does not serve kinds that {flight.tag} needs: "
        message += join(f"{ref} ({ref.api_version})" for ref in unserved)
        fix = f"use {problem.instead}; {problem.summary}" if problem else "install what provides them first"
        yield error("kind-not-served", message, unserved[0], fix)


def _known_bad(flight: Flight) -> Iterator[Finding]:
    if problem := flight.problem("known-bad-release"):
        yield error(
            problem.code,
            f"{flight.tag}: {problem.summary}",
            None,
            f"use {problem.instead}, or --allow {problem.code}",
        )


def _arm_nodes(flight: Flight) -> Iterator[Finding]:
    problem = flight.problem("no-arm-unpack")
    arm = [
        Ref.of(node)
        for node in flight.snapshot.all(kinds.NODE)
        if "arm" in str(labels_of(node).get("kubernetes.io/arch"))
    ]
    flags = (
        listed(each, "args")
        for obj in flight.wanted(kinds.DEPLOYMENT)
        for each in containers(pod_specs(obj)[0])
    )
    if (
        problem
        and arm
        and not any(
            "-opmImage" in word and "upstream-opm-builder" not in word for args in flags for word in args
        )
    ):
        message = (
            f"{flight.tag}: {problem.summary}, so bundles will fail to unpack"
            f" on arm64 nodes such as {arm[0].name}"
        )
        yield warning(
            problem.code,
            message,
            arm[0],
            f"use {problem.instead}, or give catalog-operator an --opmImage for ARM",
        )


def _downgrade(flight: Flight) -> Iterator[Finding]:
    installation = flight.status.installation
    newest = max(installation.versions or installation.crd_versions[:1], key=Version, default=None)
    if newest and older(flight.tag, newest):
        fix = "'kubectl olm rollback' undoes the last run; to go down regardless, --allow downgrade"
        yield error("downgrade", f"{flight.tag} is older than the installed {newest}", None, fix)


def _being_deleted(flight: Flight) -> Iterator[Finding]:
    for ref in flight.goal.contents:
        if (kinds.NAMESPACE.matches(ref) or kinds.CRD.matches(ref)) and is_deleting(flight.snapshot.get(ref)):
            fix = "wait until it is gone; if it is stuck, kubectl olm doctor says why"
            yield error("being-deleted", f"{ref} is being deleted", ref, fix)


def _pod_security(flight: Flight) -> Iterator[Finding]:
    for namespace in flight.wanted(kinds.NAMESPACE):
        ref, level = Ref.of(namespace), level_of(namespace)
        ours = {each: obj for each, obj in flight.goal.contents.items() if each.namespace == ref.name}
        specs = [(each, spec) for each, obj in ours.items() for spec in pod_specs(obj)]
        current = level_of(flight.snapshot.get(ref))
        if LEVELS.index(level) > LEVELS.index(current):
            pods = (pod for pod in flight.snapshot.all(kinds.POD, ref.name) if _outlives_the_plan(pod, ours))
            specs += [(Ref.of(pod), pod["spec"]) for pod in pods]
        rejected = {each: found for each, spec in specs if (found := violations(spec, level))}
        if rejected:
            message = (
                f"{ref} would enforce the Pod Security level {level},"
                " which rejects these when they next start: "
            )
            message += "; ".join(f"{each} ({join(found)})" for each, found in rejected.items())
            keep = kubectl("label", ref, f"{ENFORCE}=privileged", "--overwrite")
            fix = (
                f"make them comply; or keep a lower level: {keep},"
                " then --on-conflict keep; or --allow pod-security"
            )
            yield Finding("pod-security", Severity.ERROR, message, ref, fix, affects=tuple(rejected))


def _outlives_the_plan(pod: Obj, ours: dict[Ref, Obj]) -> bool:
    labels = labels_of(pod)
    selectors = (mapped(spec, "selector") for obj in ours.values() for spec in deployment_specs(obj).values())
    catalog = ours.get(kinds.CATALOG.ref(str(labels.get("olm.catalogSource")), namespace_of(pod)))
    remade = (
        catalog is not None and dig(catalog, "spec", "grpcPodConfig", "securityContextConfig") != "legacy"
    )
    over = dig(pod, "status", "phase") in ("Succeeded", "Failed") or is_deleting(pod)
    return not (over or remade or any(selects(selector, labels) for selector in selectors))


def _network(flight: Flight) -> Iterator[Finding]:
    problem = flight.problem("api-server-port")
    yield from network.cut_off(
        flight.snapshot, flight.goal.contents, flight.tag, problem.instead if problem else None
    )
    yield from network.voided(flight.snapshot, flight.goal.contents)


def _installs_in_flight(flight: Flight) -> Iterator[Finding]:
    def in_phase(kind: kinds.Kind, *phases: str) -> list[Ref]:
        return [Ref.of(obj) for obj in flight.snapshot.all(kind) if dig(obj, "status", "phase") in phases]

    plans = in_phase(kinds.INSTALL_PLAN, "Planning", "Installing")
    csvs = [
        ref
        for ref in in_phase(kinds.CSV, "InstallReady", "Installing", "Replacing")
        if ref not in flight.goal.contents
    ]
    if plans or csvs:
        # Under a broken OLM they cannot finish, and the upgrade may be the cure.
        severity = Severity.ERROR if plans and flight.status.healthy else Severity.WARNING
        message = (
            f"operator installs are under way, and restarting OLM may interrupt them: {join(plans + csvs)}"
        )
        fix = "wait for them; kubectl olm doctor says if they are stuck; or --allow install-in-flight"
        yield Finding(
            "install-in-flight", severity, message, (plans + csvs)[0], fix, affects=tuple(plans + csvs)
        )


def _operators_disturbed(flight: Flight) -> Iterator[Finding]:
    """Each olm-operator hashes a Deployment in its own way, so a new one takes them all for changed."""
    running, wanted = own_controllers(flight.snapshot), controllers(flight.goal.contents.values())
    if own_image(running.get(Controller.OLM)) == own_image(wanted.get(Controller.OLM)):
        return
    csvs = [csv for csv in flight.snapshot.all(kinds.CSV) if name_of(csv) != kinds.PACKAGESERVER]
    serving = [
        Ref.of(csv).path
        for csv in csvs
        if listed(csv, "spec", "webhookdefinitions") or listed(csv, "spec", "apiservicedefinitions", "owned")
    ]
    if csvs:
        refs = tuple(map(Ref.of, csvs))
        message = f"the new OLM may reinstall {count(len(refs), 'operator')}, and the run waits for each that"
        message += f" works now: {join(ref.path for ref in refs)}"
        yield Finding("operators-reinstalled", Severity.INFO, message, affects=refs)
    if serving:
        message = "these serve webhooks or APIs, so their pods may restart, with new certificates: "
        yield warning("operators-restarted", message + join(serving))


def _already_unhealthy(flight: Flight) -> Iterator[Finding]:
    for finding in flight.status.findings if flight.status.installation.installed else ():
        if finding.severity is Severity.ERROR:
            own_code = finding.code in ("mixed-versions", "half-installed")
            message = finding.message if own_code else f"OLM is unhealthy already: {finding.message}"
            yield warning(finding.code if own_code else "already-unhealthy", message, finding.ref)


_CHECKS: tuple[Callable[[Flight], Iterator[Finding]], ...] = (
    _other_owner,
    _unserved_kinds,
    _known_bad,
    _arm_nodes,
    _downgrade,
    _being_deleted,
    _pod_security,
    _network,
    _installs_in_flight,
    _operators_disturbed,
    _already_unhealthy,
)


def preflight(flight: Flight) -> list[Finding]:
    return [finding for check in _CHECKS for finding in check(flight)]
