"""Real etcd, kube-apiserver and kube-controller-manager on loopback."""

import json
import secrets
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.live.client import Client
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.addon import OLM
from kubectl_olm.sandbox import pki
from kubectl_olm.sandbox.processes import Processes, free_ports

_INTERNAL_USER = "machinery"
_USERS = {"admin": "system:masters", _INTERNAL_USER: "system:masters", "limited": "limited-users"}
_CONTROLLERS = "deployment,replicaset,garbagecollector,namespace,serviceaccount,clusterrole-aggregation"
_CONTROLLERS_FOR_PODS = ",endpoint,endpointslice,job,ttl-after-finished,root-ca-cert-publisher"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": [_INTERNAL_USER, "system:apiserver"]},
        {"level": "None", "userGroups": ["system:serviceaccounts:olm"]},
        {"level": "Metadata"},
    ],
}
_START_SECONDS = 120


class ControlPlane:
    def __init__(
        self, programs: Path, pod_gateway: str | None = None, *, for_rehearsal: bool = False
    ) -> None:
        """`pod_gateway` is our address in the pod network, if pods really run.

        `for_rehearsal` enforces quotas and refuses anonymous requests: copied RoleBindings may name anybody.
        """
        self.programs, self._pod_gateway, self._for_a_copy = programs, pod_gateway, for_rehearsal
        self.processes = Processes()
        self.folder = self.processes.folder
        self.port, self._etcd_port, self._peer_port = free_ports(3)
        self.authority = pki.issue("sandbox")
        self.authority_file = self.authority.save(self.folder, "ca")[0]
        serving = pki.issue("localhost", self.authority, address=pod_gateway or "127.0.0.1")
        self.serving_files = serving.save(self.folder, "serving")
        self.tokens = {user: secrets.token_hex(16) for user in _USERS}
        self.kubeconfig = self.write_kubeconfig("admin")
        self.audit_log = self.folder / "audit.log"
        self._internal_kubeconfig = self.write_kubeconfig(_INTERNAL_USER)

    def api(self, manager: str) -> Api:
        """A client with full access, whose requests stay out of the audit log."""
        return Api(Client(choose({"kubeconfig": str(self._internal_kubeconfig)})), OLM, manager)

    def write_kubeconfig(self, user: str, port: int | None = None) -> Path:
        server = f"https://127.0.0.1:{port or self.port}"
        cluster = {"server": server, "certificate-authority": str(self.authority_file)}
        config: Obj = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
        }
        path = self.folder / f"{user}-{port or self.port}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *args: object, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.programs / "kubectl", *map(str, args)],
            input=stdin,
            capture_output=True,
            text=True,
            env={"HOME": str(self.folder), "KUBECONFIG": str(self.kubeconfig)},
        )

    def start(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self.processes.start(
            self.programs / "etcd",
            {
                "data-dir": "etcd",
                "unsafe-no-fsync": "true",
                "quota-backend-bytes": 8 * 2**30,  # each upgrade stores megabytes of CRDs
                "listen-client-urls": clients,
                "advertise-client-urls": clients,
                "listen-peer-urls": peers,
                "initial-advertise-peer-urls": peers,
                "initial-cluster": f"default={peers}",
            },
        )
        rows = (f"{self.tokens[user]},{user},{user},{group}\n" for user, group in _USERS.items())
        (self.folder / "tokens.csv").write_text("".join(rows))
        (self.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        self.start_api_server()
        self.processes.start(
            self.programs / "kube-controller-manager",
            {
                "kubeconfig": self._internal_kubeconfig,
                "controllers": _CONTROLLERS
                + (_CONTROLLERS_FOR_PODS if self._pod_gateway else "")
                + ",resourcequota" * self._for_a_copy,
                "root-ca-file": self.authority_file,
                "leader-elect": "false",
                "secure-port": 0,
                "kube-api-qps": 500,
                "kube-api-burst": 1000,
            },
        )

    def start_api_server(self) -> None:
        certificate, key = self.serving_files
        self.processes.start(
            self.programs / "kube-apiserver",
            {
                "etcd-servers": f"http://127.0.0.1:{self._etcd_port}",
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",  # Endpoints may not hold a loopback address
                "secure-port": self.port,
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "client-ca-file": self.authority_file,
                "token-auth-file": "tokens.csv",
                "authorization-mode": "RBAC",
                "anonymous-auth": str(not self._for_a_copy).lower(),
                "service-account-issuer": "https://localhost",
                "service-account-key-file": key,
                "service-account-signing-key-file": key,
                "service-cluster-ip-range": "10.0.0.0/24",
                "allow-privileged": "true",
                "kubelet-preferred-address-types": "InternalIP",
                "audit-policy-file": "audit.json",
                "audit-log-path": self.audit_log,
                "audit-log-maxsize": 10_000,
            }
            | (self._flags_for_pods() if self._pod_gateway else {}),
        )
        self._wait_until_ready()

    def _flags_for_pods(self) -> dict[str, object]:
        authority = pki.issue("front-proxy-ca")
        certificate, key = pki.issue("front-proxy", authority).save(self.folder, "front-proxy")
        return {
            "bind-address": "0.0.0.0",  # of a network namespace that holds nothing else
            "enable-aggregator-routing": "true",  # no kube-proxy serves the addresses of Services
            "proxy-client-cert-file": certificate,
            "proxy-client-key-file": key,
            "requestheader-client-ca-file": authority.save(self.folder, "front-proxy-ca")[0],
            "requestheader-allowed-names": "front-proxy",
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        }

    def _wait_until_ready(self) -> None:
        client = self.api("sandbox").client
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and not self.processes.exit_report():
            with suppress(OlmError):
                client.request("GET", "/readyz", accept="*/*", retry_seconds=0)
                client.close()
                return
            time.sleep(0.1)
        cause = self.processes.exit_report() or "it never became ready"
        raise OlmError(f"the sandbox did not start: {cause}")
