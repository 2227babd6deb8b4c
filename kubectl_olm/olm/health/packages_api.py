"""Why the packages API is down."""

import base64
import re
from collections.abc import Iterator

from kubectl_olm.base.clock import seconds_of, timestamp
from kubectl_olm.base.codes import Code
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, describe, error
from kubectl_olm.kube.health.connections import (
    Obstacle,
    blocking_policies,
    container_names,
    sidecars,
    with_obstacles,
)
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import Obj, annotations_of, condition, dig, is_true
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.controllers import own_server
from kubectl_olm.olm.kinds import PACKAGE, PACKAGES_API

EXPIRY_NOTE = "kubectl-olm/certificate-expires"  # all that a snapshot keeps of the Secret
_PORT = 5443
_MEANWHILE = "Until then no namespace can be deleted"
_REFUSED = re.compile(r"\b40[13]\b\W*$|\b(Unauthorized|Forbidden)\b")
_UNREACHABLE = re.compile(
    r"time-?out|timed out|deadline exceeded|no route|no answer|canceled|not allowed", re.IGNORECASE
)


def certificate_ref(namespace: str) -> Ref:
    return kinds.SECRET.ref("packageserver-service-cert", namespace)


def is_answering(snapshot: Snapshot) -> bool:
    available = is_true(snapshot.get(PACKAGES_API), "Available")
    return available and not snapshot.api_probe_errors.get(PACKAGE.api_version)


def why_down(snapshot: Snapshot, service: Obj) -> Finding:
    """For an APIService that is down although packageserver's pods may be fine."""
    state = condition(service, "Available")
    said, down = str(state.get("message")), f"{PACKAGES_API} is not Available ({quoted(state)})"
    if is_true(service, "Available"):
        said = str(snapshot.api_probe_errors[PACKAGE.api_version])
        down = f"{PACKAGES_API} reads Available, but the API does not answer ({said})"
    if "x509" in said or "certificate" in said:
        message = f"{down}: the API server does not accept packageserver's certificate. {_MEANWHILE}"
        ref = certificate_ref(snapshot.namespace or "")
        return error(Code.BAD_CERTIFICATE, message, ref, "kubectl olm doctor --fix")
    if _REFUSED.search(said):
        message = f"{down}: packageserver is reached, but rejects the API server's front-proxy authentication"
        fix = "check the API server's --proxy-client-cert-file and --requestheader-* flags; " + describe(
            kinds.CONFIG_MAP.ref("extension-apiserver-authentication", "kube-system")
        )
        return error(Code.PACKAGES_API_REFUSED, f"{message}. {_MEANWHILE}", PACKAGES_API, fix)
    if obstacles := list(_obstacles(snapshot)):
        finding = error(Code.PACKAGES_API_UNREACHABLE, f"{down}. {_MEANWHILE}", PACKAGES_API)
        return with_obstacles(finding, obstacles)
    if _UNREACHABLE.search(said):
        message = f"{down}: the control plane cannot reach packageserver's pods on port {_PORT}. {_MEANWHILE}"
        fix = f"open TCP port {_PORT} from the control plane to the nodes; a firewall is the usual cause"
        return error(Code.PACKAGES_API_UNREACHABLE, message, PACKAGES_API, fix)
    return error(Code.PACKAGES_API_DOWN, f"{down}. {_MEANWHILE}", PACKAGES_API, describe(PACKAGES_API))


def read_why_down(reader: Reader, snapshot: Snapshot) -> None:
    if snapshot.namespace and not is_answering(snapshot):
        reader.items(kinds.NETWORK_POLICY, snapshot.namespace)


def _obstacles(snapshot: Snapshot) -> Iterator[Obstacle]:
    if server := own_server(snapshot):
        for pod in pods_of(snapshot, server):
            yield from sidecars(pod, container_names(server), Ref.of(server), olm_owner(server))
            yield from blocking_policies(snapshot, pod, _PORT)


def certificate_expiry(secret: Obj) -> str:
    """When the certificate in a TLS Secret expires. Empty if it cannot be parsed."""
    from cryptography import x509

    try:
        certificate = x509.load_pem_x509_certificate(base64.b64decode(dig(secret, "data", "tls.crt") or ""))
    except ValueError:
        return str(annotations_of(secret).get(EXPIRY_NOTE, ""))
    return timestamp(certificate.not_valid_after_utc.timestamp())


def certificate_flaw(snapshot: Snapshot) -> Finding | None:
    ref = certificate_ref(snapshot.namespace or "")
    secret = snapshot.get(ref) if snapshot.namespace else None
    if secret is None:
        return None
    expires = certificate_expiry(secret)
    if seconds_of(expires) > snapshot.now or (not expires and is_answering(snapshot)):
        return None
    flaw = f"expired on {expires[:10]}" if expires else "cannot be read as a certificate"
    message = f"packageserver's serving certificate in {ref} {flaw}"
    return error(Code.BAD_CERTIFICATE, message, ref, "kubectl olm doctor --fix")
