"""Checks that a release suits a cluster, before anything changes. Each check is one function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defining, is_crd_or_namespace
from kubectl_olm.kube.finding import Finding, Severity, error, kubectl, warning
from kubectl_olm.kube.health.pods import is_finished
from kubectl_olm.kube.objects import (
    Obj,
    containers,
    dig,
    is_deleting,
    labels_of,
    list_at,
    map_at,
    name_of,
    namespace_of,
    selects,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.pod_security import ENFORCE, LEVELS, level_of, violations
from kubectl_olm.olm.addon import deployment_specs, pod_specs
from kubectl_olm.olm.controllers import Controller, controllers, own_controllers, own_image
from kubectl_olm.olm.health.status import Status
from kubectl_olm.olm.kinds import CATALOG, CATALOG_LABEL, CSV, INSTALL_PLAN, PACKAGESERVER
from kubectl_olm.olm.other_owners import managed_elsewhere
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.versions.release import Problem, ReleaseFacts
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.subjects.olm_release.target import helm


@dataclass(frozen=True, kw_only=True)
class PreflightInput:
    snapshot: Snapshot
    status: Status
    goal: Goal
    tag: str
    facts: ReleaseFacts
    crds_only: bool = False

    def problem(self, code: Code) -> Problem | None:
        return self.facts.problems_of(self.tag).get(code)

    def wanted(self, kind: kinds.Kind) -> list[Obj]:
        return [obj for ref, obj in self.goal.contents.items() if kind.matches(ref)]


def _other_owner(given: PreflightInput) -> Iterator[Finding]:
    # A tool that only adjusts the default catalog, say, does not own OLM.
    essential = (ref for ref, obj in given.goal.contents.items() if pod_specs(obj) or kinds.CRD.matches(ref))
    live = [helm.without_helm_as_creator(obj) for ref in essential if (obj := given.snapshot.get(ref))]
    for finding in managed_elsewhere(live, given.tag):
        is_helms = given.status.installation.managed_by == helm.HELM and not given.crds_only
        yield replace(finding, fix=helm.upgrade_advice(given.goal, given.snapshot)) if is_helms else finding


def _old_kubernetes(given: PreflightInput) -> Iterator[Finding]:
    if given.snapshot.kubernetes:
        yield from given.facts.too_old(given.snapshot.kubernetes, given.tag)


def _unserved_kinds(given: PreflightInput) -> Iterator[Finding]:
    unserved = [
        ref
        for ref in given.goal.contents
        if (ref.api_version, ref.kind) in given.snapshot.unserved
        and not defining(given.wanted(kinds.CRD), ref)
    ]
    if unserved:
        problem = given.problem(Code.KIND_NOT_SERVED)
        message = f"the cluster does not serve kinds that {given.tag} needs: "
        message += join(f"{ref} ({ref.api_version})" for ref in unserved)
        fix = f"use {problem.instead}; {problem.summary}" if problem else "install what provides them first"
        yield error(Code.KIND_NOT_SERVED, message, unserved[0], fix)


def _known_bad(given: PreflightInput) -> Iterator[Finding]:
    if problem := given.problem(Code.KNOWN_BAD_RELEASE):
        fix = f"use {problem.instead}, or --allow {problem.code}"
        yield error(problem.code, f"{given.tag}: {problem.summary}", None, fix)


def _arm_nodes(given: PreflightInput) -> Iterator[Finding]:
    problem = given.problem(Code.NO_ARM_UNPACK)
    nodes = given.snapshot.held(kinds.NODE)
    arm = [Ref.of(node) for node in nodes if "arm" in str(labels_of(node).get("kubernetes.io/arch"))]
    specs = (pod_specs(obj)[0] for obj in given.wanted(kinds.DEPLOYMENT))
    args = (arg for spec in specs for each in containers(spec) for arg in list_at(each, "args"))
    if problem and arm and not any("-opmImage" in arg and "upstream-opm-builder" not in arg for arg in args):
        message = (
            f"{given.tag}: {problem.summary}, so bundles will fail to unpack"
            f" on arm64 nodes such as {arm[0].name}"
        )
        fix = f"use {problem.instead}, or give catalog-operator an --opmImage for ARM"
        yield warning(problem.code, message, arm[0], fix)


def _downgrade(given: PreflightInput) -> Iterator[Finding]:
    installation = given.status.installation
    newest = max(installation.versions or installation.crd_versions[:1], key=Version, default=None)
    if newest and older(given.tag, newest):
        fix = "'kubectl olm rollback' undoes the last run; to downgrade anyway, --allow downgrade"
        yield error(Code.DOWNGRADE, f"{given.tag} is older than the installed {newest}", None, fix)


def _being_deleted(given: PreflightInput) -> Iterator[Finding]:
    for ref in given.goal.contents:
        if is_crd_or_namespace(ref) and is_deleting(given.snapshot.get(ref)):
            fix = "wait until it is gone; if it is stuck, kubectl olm doctor says why"
            yield error(Code.BEING_DELETED, f"{ref} is being deleted", ref, fix)


def _pod_security(given: PreflightInput) -> Iterator[Finding]:
    for namespace in given.wanted(kinds.NAMESPACE):
        ref, level = Ref.of(namespace), level_of(namespace)
        ours = {each: obj for each, obj in given.goal.contents.items() if each.namespace == ref.name}
        specs = [(each, spec) for each, obj in ours.items() for spec in pod_specs(obj)]
        current = level_of(given.snapshot.get(ref))
        if LEVELS.index(level) > LEVELS.index(current):
            pods = (pod for pod in given.snapshot.all(kinds.POD, ref.name) if _is_left_running(pod, ours))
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
            yield Finding(Code.POD_SECURITY, Severity.ERROR, message, ref, fix, affects=tuple(rejected))


def _is_left_running(pod: Obj, ours: dict[Ref, Obj]) -> bool:
    """Whether the pod keeps its present spec: the plan neither replaces it, nor has it finished."""
    labels = labels_of(pod)
    selectors = (map_at(spec, "selector") for obj in ours.values() for spec in deployment_specs(obj).values())
    catalog = ours.get(CATALOG.ref(str(labels.get(CATALOG_LABEL)), namespace_of(pod)))
    is_recreated = (
        catalog is not None and dig(catalog, "spec", "grpcPodConfig", "securityContextConfig") != "legacy"
    )
    is_replaced = is_recreated or any(selects(selector, labels) for selector in selectors)
    return not (is_finished(pod) or is_deleting(pod) or is_replaced)


def _installs_in_flight(given: PreflightInput) -> Iterator[Finding]:
    def in_phase(kind: kinds.Kind, *phases: str) -> list[Ref]:
        return [Ref.of(obj) for obj in given.snapshot.all(kind) if dig(obj, "status", "phase") in phases]

    plans = in_phase(INSTALL_PLAN, "Planning", "Installing")
    csvs = [
        ref
        for ref in in_phase(CSV, "InstallReady", "Installing", "Replacing")
        if ref not in given.goal.contents and not is_pin(given.snapshot.get(ref))
    ]
    if refs := (*plans, *csvs):
        # Only a warning if OLM is broken: they cannot finish then, and the upgrade may be the fix.
        severity = Severity.ERROR if plans and given.status.healthy else Severity.WARNING
        message = f"operator installs are under way, and restarting OLM may interrupt them: {join(refs)}"
        fix = "wait for them; kubectl olm doctor says if they are stuck; or --allow install-in-flight"
        yield Finding(Code.INSTALL_IN_FLIGHT, severity, message, refs[0], fix, affects=refs)


def _operators_reinstalled(given: PreflightInput) -> Iterator[Finding]:
    """Each OLM version hashes Deployments differently, so a new one sees every operator as changed."""
    running, wanted = own_controllers(given.snapshot), controllers(given.goal.contents.values())
    if own_image(running.get(Controller.OLM)) == own_image(wanted.get(Controller.OLM)):
        return
    csvs = [csv for csv in given.snapshot.all(CSV) if name_of(csv) != PACKAGESERVER and not is_pin(csv)]
    serving = [
        Ref.of(csv).path
        for csv in csvs
        if list_at(csv, "spec", "webhookdefinitions")
        or list_at(csv, "spec", "apiservicedefinitions", "owned")
    ]
    if csvs:
        refs = tuple(map(Ref.of, csvs))
        message = f"the new OLM may reinstall {count(len(refs), 'operator')}, and the run waits for each that"
        message += f" works now: {join(ref.path for ref in refs)}"
        yield Finding(Code.OPERATORS_REINSTALLED, Severity.INFO, message, affects=refs)
    if serving:
        message = "these serve webhooks or APIs, so their pods may restart, with new certificates: "
        yield warning(Code.OPERATORS_RESTARTED, message + join(serving))


def _already_unhealthy(given: PreflightInput) -> Iterator[Finding]:
    for finding in given.status.findings if given.status.installation.installed else ():
        if finding.severity is Severity.ERROR:
            own_code = finding.code in (Code.MIXED_VERSIONS, Code.HALF_INSTALLED)
            message = finding.message if own_code else f"OLM is unhealthy already: {finding.message}"
            yield warning(finding.code if own_code else Code.ALREADY_UNHEALTHY, message, finding.ref)


def _api_server_blocked(given: PreflightInput) -> Iterator[Finding]:
    """Finds new NetworkPolicies that would cut OLM off from the API server.

    Policies apply after the Service's address is translated, so the port of the endpoints is what counts.
    """
    snapshot, contents = given.snapshot, given.goal.contents
    endpoints = [*snapshot.held(kinds.ENDPOINT_SLICE, "default")]
    endpoints += [
        subset for each in snapshot.held(kinds.ENDPOINTS, "default") for subset in list_at(each, "subsets")
    ]
    ports = sorted(
        {port["port"] for holder in endpoints for port in list_at(holder, "ports") if "port" in port}
    )
    policies = {Ref.of(each): each for each in snapshot.held(kinds.NETWORK_POLICY)}
    policies |= {ref: obj for ref, obj in contents.items() if kinds.NETWORK_POLICY.matches(ref)}
    blocked: dict[str, Ref] = {}
    for ref, obj in contents.items():
        for name, spec in deployment_specs(obj).items():
            labels = map_at(spec, "template", "metadata", "labels")
            selecting = [
                each
                for each, policy in policies.items()
                if each.namespace == ref.namespace and _limits_egress(policy, labels)
            ]
            rules = [rule for each in selecting for rule in list_at(policies[each], "spec", "egress")]
            new = [each for each in selecting if not snapshot.get(each)]
            if new and not all(any(_allows_port(rule, port) for rule in rules) for port in ports):
                blocked[name] = new[-1]
    if blocked:
        message = (
            f"the API server listens on port {join(ports)} (endpoints of"
            " default/kubernetes), and the NetworkPolicies"
            f" of {given.tag} allow only other ports, such as 6443: they would cut off {join(blocked)}"
        )
        problem = given.problem(Code.API_SERVER_PORT)
        fix = f"use {problem.instead} or later" if problem else "add a NetworkPolicy that allows this port"
        yield error(
            Code.API_SERVER_PORT, message, next(iter(blocked.values())), f"{fix}; or --allow api-server-port"
        )


def _limits_egress(policy: Obj, labels: Obj) -> bool:
    spec = map_at(policy, "spec")
    return ("Egress" in list_at(spec, "policyTypes") or "egress" in spec) and selects(
        map_at(spec, "podSelector"), labels
    )


def _allows_port(rule: Obj, port: int) -> bool:
    def covers(entry: Obj) -> bool:
        first = entry.get("port", port)
        return (
            entry.get("protocol", "TCP") == "TCP"
            and isinstance(first, int)
            and first <= port <= entry.get("endPort", first)
        )

    return not rule.get("ports") or any(map(covers, rule["ports"]))


def _policies_voided(given: PreflightInput) -> Iterator[Finding]:
    """Finds a new allow-all NetworkPolicy. Policies are additive, so it would void the user's own."""
    snapshot, contents = given.snapshot, given.goal.contents
    for ref, policy in contents.items():
        spec = map_at(policy, "spec")
        opens_all = not spec.get("podSelector") and {} in list_at(spec, "ingress") + list_at(spec, "egress")
        if not kinds.NETWORK_POLICY.matches(ref) or not opens_all or snapshot.get(ref):
            continue
        present = map(Ref.of, snapshot.all(kinds.NETWORK_POLICY, ref.namespace))
        if own := [each for each in present if each not in contents]:
            message = f"the new {ref} allows all traffic, which would void your {join(own)}"
            fix = f"leave it out with --skip {ref.kind}/{ref.name}; or --allow network-policy-voided"
            yield Finding(Code.NETWORK_POLICY_VOIDED, Severity.ERROR, message, ref, fix, affects=tuple(own))


_CHECKS: tuple[Callable[[PreflightInput], Iterator[Finding]], ...] = (
    _other_owner,
    _old_kubernetes,
    _unserved_kinds,
    _known_bad,
    _arm_nodes,
    _downgrade,
    _being_deleted,
    _pod_security,
    _api_server_blocked,
    _policies_voided,
    _installs_in_flight,
    _operators_reinstalled,
    _already_unhealthy,
)


# Skipped under --crds-only, which restarts nothing.
_CONTROLLER_CHECKS = (
    _known_bad,
    _arm_nodes,
    _api_server_blocked,
    _policies_voided,
    _installs_in_flight,
    _operators_reinstalled,
)


def preflight(given: PreflightInput) -> list[Finding]:
    checks = (check for check in _CHECKS if not (given.crds_only and check in _CONTROLLER_CHECKS))
    return [finding for check in checks for finding in check(given)]
