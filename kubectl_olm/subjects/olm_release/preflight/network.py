"""What a release's NetworkPolicies would do to this cluster."""

from collections.abc import Iterator, Mapping

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity, error
from kubectl_olm.kube.objects import Obj, list_at, map_at, selects
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import deployment_specs


def cut_off(
    snapshot: Snapshot, contents: Mapping[Ref, Obj], tag: str, instead: str | None
) -> Iterator[Finding]:
    """Policies apply after the Service's address is translated, so the endpoints' port is what counts."""
    holders = [*snapshot.held(kinds.ENDPOINT_SLICE, "default")]
    holders += [
        subset for each in snapshot.held(kinds.ENDPOINTS, "default") for subset in list_at(each, "subsets")
    ]
    ports = sorted(
        {port["port"] for holder in holders for port in list_at(holder, "ports") if "port" in port}
    )
    policies = {Ref.of(each): each for each in snapshot.held(kinds.NETWORK_POLICY)}
    policies |= {ref: obj for ref, obj in contents.items() if kinds.NETWORK_POLICY.matches(ref)}
    blocked: dict[str, Ref] = {}
    for ref, obj in contents.items():
        for name, spec in deployment_specs(obj).items():
            labels = map_at(spec, "template", "metadata", "labels")
            binding = [
                each
                for each, policy in policies.items()
                if each.namespace == ref.namespace and _limits_egress(policy, labels)
            ]
            rules = [rule for each in binding for rule in list_at(policies[each], "spec", "egress")]
            new = [each for each in binding if not snapshot.get(each)]
            if new and not all(any(_opens(rule, port) for rule in rules) for port in ports):
                blocked[name] = new[-1]
    if blocked:
        message = (
            f"the API server listens on port {join(ports)} (endpoints of"
            " default/kubernetes), and the NetworkPolicies"
            f" of {tag} allow only other ports, such as 6443: they would cut off {join(blocked)}"
        )
        fix = f"use {instead} or later" if instead else "add a NetworkPolicy that allows this port"
        yield error(
            Code.API_SERVER_PORT, message, next(iter(blocked.values())), f"{fix}; or --allow api-server-port"
        )


def _limits_egress(policy: Obj, labels: Obj) -> bool:
    spec = map_at(policy, "spec")
    return ("Egress" in list_at(spec, "policyTypes") or "egress" in spec) and selects(
        map_at(spec, "podSelector"), labels
    )


def _opens(rule: Obj, port: int) -> bool:
    def covers(entry: Obj) -> bool:
        first = entry.get("port", port)
        return (
            entry.get("protocol", "TCP") == "TCP"
            and isinstance(first, int)
            and first <= port <= entry.get("endPort", first)
        )

    return not rule.get("ports") or any(map(covers, rule["ports"]))


def voided(snapshot: Snapshot, contents: Mapping[Ref, Obj]) -> Iterator[Finding]:
    """Policies only ever add up, so one that allows everything cancels the rest."""
    for ref, policy in contents.items():
        spec = map_at(policy, "spec")
        opens_all = not spec.get("podSelector") and {} in list_at(spec, "ingress") + list_at(spec, "egress")
        if not kinds.NETWORK_POLICY.matches(ref) or not opens_all or snapshot.get(ref):
            continue
        if own := [
            each
            for each in map(Ref.of, snapshot.all(kinds.NETWORK_POLICY, ref.namespace))
            if each not in contents
        ]:
            message = f"the new {ref} allows all traffic, which would void your {join(own)}"
            fix = f"leave it out with --skip {ref.kind}/{ref.name}; or --allow network-policy-voided"
            yield Finding(Code.NETWORK_POLICY_VOIDED, Severity.ERROR, message, ref, fix, affects=tuple(own))
