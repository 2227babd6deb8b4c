"""The pod network: a bridge, an interface for each pod, DNS for Services, and simulated webhooks."""

import json
import os
import shlex
import socketserver
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path

import dns.message
import dns.rdatatype
import dns.rrset

from kubectl_olm.base.clock import retry
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import Obj, containers, dig, list_at, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.node_server import Answer, serving
from kubectl_olm.sandbox.processes import Processes, is_isolated

_BRIDGE = "pods"
_REAL_PODS = IPv4Network("10.244.0.0/16")
_SIMULATED_PODS = IPv4Network("10.245.0.0/16")  # all local, so a server of ours can listen on any
GATEWAY = str(_REAL_PODS[1])
_WEBHOOK_VOLUME = "webhook-cert"
_SERVICE_SECONDS = 30


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    def __init__(self, processes: Processes) -> None:
        if not is_isolated():
            raise OlmError("OLM's real controllers run only in network and mount namespaces of their own")
        self._processes = processes
        self._real, self._simulated = _REAL_PODS.hosts(), _SIMULATED_PODS.hosts()
        next(self._real)  # the gateway's
        _ip(
            "link set lo up",
            f"route add local {_SIMULATED_PODS} dev lo",
            # Left to itself, a bridge changes its hardware address as its ports come and go.
            f"link add name {_BRIDGE} address 02:00:00:00:00:01 up type bridge",
            f"address add {GATEWAY}/{_REAL_PODS.prefixlen} dev {_BRIDGE}",
        )

    def close(self) -> None:
        _ip(f"link delete {_BRIDGE}", f"route delete local {_SIMULATED_PODS} dev lo")

    def simulated_address(self) -> str:
        return str(next(self._simulated))

    @contextmanager
    def pod_namespace(self) -> Iterator[tuple[str, int]]:
        """Yields a pod's address, and the id of the process that holds its network namespace."""
        address, link = str(next(self._real)), f"pod{os.urandom(4).hex()}"
        inside = (
            f"link add name eth0 up type veth peer name {link} netns {os.getpid()}",
            "link set lo up",
            f"address add {address}/{_REAL_PODS.prefixlen} dev eth0",
            f"route add default via {GATEWAY}",
        )
        script = f"printf '%s\\n' {shlex.join(inside)} | ip -batch - && exec sleep infinity >/dev/null 2>&1"
        with self._processes.spawn(["unshare", "--net", "sh", "-c", script], subprocess.PIPE) as holder:
            try:
                assert holder.stdout
                holder.stdout.read()
                _ip(f"link set {link} master {_BRIDGE} up")
                yield address, holder.pid
            finally:
                holder.kill()


class NameServer(socketserver.UDPServer):
    """DNS for Services. Each is headless here: its name resolves to its ready pods."""

    def __init__(self, api: Api) -> None:
        super().__init__((GATEWAY, 53), _Lookup)
        self.api = api
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()


class _Lookup(socketserver.DatagramRequestHandler):
    server: NameServer

    def handle(self) -> None:
        query = dns.message.from_wire(self.packet)
        question, reply = query.question[0], dns.message.make_response(query, recursion_available=True)
        labels = question.name.to_text().split(".")
        if question.rdtype == dns.rdatatype.A and labels[2:3] == ["svc"]:
            with suppress(OlmError):
                subsets = list_at(self.server.api.get(kinds.ENDPOINTS.ref(*labels[:2])), "subsets")
                reply.answer.extend(
                    dns.rrset.from_text(question.name, 0, "IN", "A", each["ip"])
                    for subset in subsets
                    for each in list_at(subset, "addresses")
                )
        self.wfile.write(reply.to_wire())


@contextmanager
def answering_webhooks(api: Api, pod: Obj, address: str, volumes: Path) -> Iterator[None]:
    """Answers an operator's webhooks in place of its pod, with the certificate that OLM gave that pod."""
    secrets = {each["name"]: dig(each, "secret", "secretName") for each in list_at(pod, "spec", "volumes")}
    with ExitStack() as servers:
        if secret := secrets.get(_WEBHOOK_VOLUME):
            ref = kinds.SERVICE.ref(secret.removesuffix("-cert"), namespace_of(pod))
            service = retry(partial(_service, api, ref), lambda *_: True, _SERVICE_SECONDS, api.clock)
            files = volumes / _WEBHOOK_VOLUME / "tls.crt", volumes / _WEBHOOK_VOLUME / "tls.key"
            declared = (port for each in containers(pod["spec"]) for port in list_at(each, "ports"))
            numbers = {port.get("name"): port["containerPort"] for port in declared}
            for port in {each["targetPort"] for each in list_at(service, "spec", "ports")}:
                servers.enter_context(serving((address, numbers.get(port, port)), files, _review))
        yield


def _service(api: Api, ref: Ref) -> Obj:
    """Raises while the Service is missing: OLM recreates it whenever it installs the CSV."""
    if service := api.get(ref):
        return service
    raise OlmError(f"{ref} is missing")


def _review(target: str, body: bytes) -> Answer:
    """Admits everything, and converts an object by changing nothing but its version."""
    review = json.loads(body)
    request = review.pop("request")
    response: Obj = {"allowed": True}
    if version := request.get("desiredAPIVersion"):
        converted = [each | {"apiVersion": version} for each in request["objects"]]
        response = {"result": {"status": "Success"}, "convertedObjects": converted}
    return 200, review | {"response": response | {"uid": request["uid"]}}
