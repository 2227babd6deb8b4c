"""What stands in the way of a connection to a pod: an injected sidecar, or a NetworkPolicy."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, describe, fix_options, patch
from kubectl_olm.kube.objects import Obj, containers, labels_of, list_at, map_at, namespace_of, selects
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot

_OPT_OUTS = {
    "istio-proxy": {"sidecar.istio.io/inject": "false"},
    "linkerd-proxy": {"linkerd.io/inject": "disabled"},
}
_EVERY_ADDRESS = ("0.0.0.0/0", "::/0")


@dataclass(frozen=True)
class Obstacle:
    summary: str
    fix: str


def with_obstacles(finding: Finding, obstacles: Iterable[Obstacle]) -> Finding:
    found = list(dict.fromkeys(obstacles))
    if not found:
        return finding
    message = f"{finding.message}. In the way: {'; '.join(each.summary for each in found)}"
    lines = (*(each.fix for each in found), *(finding.fix or "").split("\n"))
    return replace(finding, message=message, fix=fix_options(*dict.fromkeys(lines)))


def opt_out(sidecar: str, annotated: Ref) -> str | None:
    """The command that keeps a known mesh out of the pods that inherit `annotated`'s annotations."""
    annotations = _OPT_OUTS.get(sidecar)
    return patch(annotated, metadata={"annotations": annotations}) if annotations else None


def sidecars(pod: Obj, own: Collection[str], whose: Ref, annotated: Ref | None) -> Iterator[Obstacle]:
    """`own` names the containers that `whose` asks for. An init container counts if it keeps running."""
    lasting = (each for each in list_at(pod, "spec", "initContainers") if each.get("restartPolicy"))
    for name in (str(each.get("name")) for each in (*list_at(pod, "spec", "containers"), *lasting)):
        if name not in own:
            command = annotated and opt_out(name, annotated)
            yield Obstacle(
                f"the sidecar {one_line(name)}, injected into the pods of {whose}, may take their traffic",
                f"opt those pods out of the mesh: {command}"
                if command
                else f"have the webhook that injects {one_line(name)} skip those pods, then restart them",
            )


def container_names(deployment: Obj) -> list[str]:
    return [str(each.get("name")) for each in containers(map_at(deployment, "spec", "template", "spec"))]


def blocking_policies(
    snapshot: Snapshot, pod: Obj, port: int | str, client: Obj | None = None
) -> Iterator[Obstacle]:
    """Among the NetworkPolicies that were read. Without a `client` pod, the API server is the client."""
    number, names = _resolved(pod, port)
    origin = Ref.of(client) if client else "the API server"
    ends = [(pod, client, "Ingress", "from"), *([(client, pod, "Egress", "to")] if client else [])]
    for near, far, direction, side in ends:
        namespace = namespace_of(near)
        policies = snapshot.held(kinds.NETWORK_POLICY, namespace)
        binding = [each for each in policies if isolates(each, labels_of(near), direction)]
        is_admitted = any(
            opens(rule, number, names)
            and (not rule.get(side) or any(_is_peer(snapshot, each, far, namespace) for each in rule[side]))
            for policy in binding
            for rule in list_at(policy, "spec", direction.lower())
        )
        if binding and not is_admitted and snapshot.has_listed(Ref.of(binding[0])):
            refs = list(map(Ref.of, binding))
            yield Obstacle(
                f"{join(refs)}, with no {direction.lower()} rule that lets {origin} reach port {number}",
                f"add an {direction.lower()} rule for TCP port {number} there; {describe(refs[0])}",
            )


def isolates(policy: Obj, labels: Obj, direction: str) -> bool:
    """Whether pods with these labels get only the Ingress, or Egress, that some rule allows."""
    spec = map_at(policy, "spec")
    types = list_at(spec, "policyTypes") or ["Ingress", *["Egress"] * ("egress" in spec)]
    return direction in types and selects(map_at(spec, "podSelector"), labels)


def opens(rule: Obj, port: int | str, names: Collection[str] = ()) -> bool:
    """`names` are what the pod calls that port."""

    def covers(entry: Obj) -> bool:
        first = entry.get("port", port)
        if isinstance(first, int) and isinstance(port, int):
            return bool(first <= port <= entry.get("endPort", first))
        return first in (port, *names)

    entries = list_at(rule, "ports")
    return not entries or any(each.get("protocol", "TCP") == "TCP" and covers(each) for each in entries)


def _resolved(pod: Obj, port: int | str) -> tuple[int | str, list[str]]:
    declared = (each for container in containers(pod["spec"]) for each in list_at(container, "ports"))
    same = [each for each in declared if port in (each.get("name"), each.get("containerPort"))]
    return same[0]["containerPort"] if same else port, [each["name"] for each in same if "name" in each]


def _is_peer(snapshot: Snapshot, peer: Obj, pod: Obj | None, home: str) -> bool:
    """The API server is no pod, and the address that it comes from is not known."""
    if block := map_at(peer, "ipBlock"):
        return block.get("cidr") in _EVERY_ADDRESS
    if pod is None or not selects(map_at(peer, "podSelector"), labels_of(pod)):
        return False
    if peer.get("namespaceSelector") is None:
        return namespace_of(pod) == home
    namespace = snapshot.get(kinds.NAMESPACE.ref(namespace_of(pod)))
    return namespace is None or selects(peer["namespaceSelector"], labels_of(namespace))
