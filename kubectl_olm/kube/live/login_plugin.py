"""Runs a kubeconfig's exec plugin, by client-go's rules."""

import base64
import json
import os
import subprocess

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.kube.live.kubeconfig import Connection, pem
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at

_GROUP = "client.authentication.k8s.io"
_DEFAULT_MODES = {f"{_GROUP}/v1": None, f"{_GROUP}/v1beta1": "IfAvailable"}
_SHARED = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_UNATTENDED_SECONDS = 15  # a plugin that waits for a browser does not tell us so


def log_in(connection: Connection, *, is_unattended: bool) -> tuple[str, tuple[bytes, bytes] | None, float]:
    """The token, the certificate with its key, and when they expire. Each is empty if there is none."""
    plugin, cluster = connection.user["exec"], connection.cluster
    what, version = f"the login plugin {plugin.get('command')}", str(plugin.get("apiVersion"))
    what += f" of context {connection.context}" if is_unattended else ""
    if version not in _DEFAULT_MODES:
        raise OlmError(f"{what} has apiVersion {version}", f"use {_GROUP}/v1 or v1beta1 in the kubeconfig")
    mode = plugin.get("interactiveMode") or _DEFAULT_MODES[version]
    spec: Obj = {"interactive": _is_interactive(mode, what)}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": version, "kind": "ExecCredential", "spec": spec}
    output = _run(plugin, request, what, _UNATTENDED_SECONDS if is_unattended else None)
    try:
        reply = json.loads(output)
        expires = seconds_of(dig(reply, "status", "expirationTimestamp"))
    except ValueError as problem:  # not quoted: it may hold the token
        raise OlmError(f"{what} did not print a valid ExecCredential") from problem
    if (dig(reply, "apiVersion"), dig(reply, "kind")) != (version, request["kind"]):
        raise OlmError(f"{what} did not print an ExecCredential of {version}, which the kubeconfig asks for")
    token, certificate, key = (
        str(dig(reply, "status", name) or "") for name in ("token", "clientCertificateData", "clientKeyData")
    )
    if bool(certificate) != bool(key) or not (token or key):
        raise OlmError(f"{what} must return a token, or both a certificate and its key")
    return token, (certificate.encode(), key.encode()) if key else None, expires


def _is_interactive(mode: object, what: str) -> bool:
    if mode not in ("Never", "IfAvailable", "Always"):
        raise OlmError(f"{what} needs interactiveMode Never, IfAvailable or Always in the kubeconfig")
    if mode == "Always" and not os.isatty(0):
        raise OlmError(f"{what} has interactiveMode Always, but standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Obj) -> Obj:
    info = {key: cluster[key] for key in _SHARED if key in cluster}
    if authority := pem(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = (each for each in list_at(cluster, "extensions") if dig(each, "name") == f"{_GROUP}/exec")
    return info | {"config": dig(next(extensions, None), "extension")}


def _run(plugin: Obj, request: Obj, what: str, seconds: float | None) -> bytes:
    """Its stderr is ours, so that a prompt or a device code shows while it waits."""
    variables = {
        str(dig(each, "name")): str(map_at(each).get("value", "")) for each in list_at(plugin, "env")
    }
    try:
        return subprocess.check_output(
            [str(word) for word in (plugin.get("command"), *list_at(plugin, "args"))],
            stdin=None if request["spec"]["interactive"] else subprocess.DEVNULL,
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as problem:
        message = f"{what} gave no answer within {seconds}s; it may wait at a prompt that nobody sees"
        raise OlmError(message, "log in to that context with kubectl, then run this again") from problem
    except subprocess.CalledProcessError as problem:
        raise OlmError(f"{what} failed with exit code {problem.returncode}") from problem
    except FileNotFoundError as problem:
        raise OlmError(f"{what} was not found", one_line(plugin.get("installHint") or "")) from problem
    except (OSError, ValueError) as problem:
        raise OlmError(f"{what} could not be started: {one_line(problem)}") from problem
