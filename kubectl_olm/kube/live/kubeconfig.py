"""Picks the cluster and the identity by kubectl's rules.

The `kubernetes` package merges files the other way round and drops impersonation, which would
aim a run at the wrong cluster, so it only does the in-cluster login.
"""

import base64
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import load_documents, read_file
from kubectl_olm.kube.objects import Obj, dig

SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SECTIONS = ("cluster", "user", "context")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_STRUCTURED = {
    "exec": dict,
    "auth-provider": dict,
    "as-user-extra": dict,
    "as-groups": list,
    "extensions": list,
}
_SWITCHES = ("insecure-skip-tls-verify", "disable-compression")


@dataclass(frozen=True)
class Connection:
    """The chosen kubeconfig entries, with flags applied and paths made absolute."""

    context: str | None
    cluster: Obj
    user: Obj
    namespace: str

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        if "://" in server:
            return server
        secured = any(
            key.startswith(("certificate", "client-", "insecure")) for key in self.cluster | self.user
        )
        return f"{'https' if secured else 'http'}://{server}"


def pem(settings: Obj, key: str) -> bytes | None:
    """A kubeconfig value that is either inline, as `KEY-data`, or in the file `KEY`."""
    if data := settings.get(f"{key}-data"):
        try:
            return base64.b64decode(data)
        except ValueError as problem:
            raise OlmError(f"the kubeconfig's {key}-data is not base64") from problem
    return read_file(Path(settings[key])) if key in settings else None


def context_names(flags: Mapping[str, Any]) -> list[str]:
    entries, _ = _merge(_files(flags.get("kubeconfig")))
    return sorted(name for section, name in entries if section == "context")


def choose(flags: Mapping[str, Any], *, may_be_in_cluster: bool = True) -> Connection:
    """`flags` holds kubectl's own flags by their names, without the dashes in front."""
    entries, current = _merge(_files(flags.get("kubeconfig")))
    name = flags.get("context") or current
    context = _entry(entries, "context", name, required=True)
    cluster, user = (
        _entry(entries, section, flags.get(section) or context.get(section), required=section in flags)
        for section in ("cluster", "user")
    )
    namespace = context.get("namespace")
    if not cluster.get("server") and not flags.get("server"):
        if may_be_in_cluster and (of_the_pod := _in_cluster()):
            cluster, user, namespace = of_the_pod
        elif name:
            raise OlmError(f"context {name!r} names no cluster with a server", "kubectl config get-clusters")
        else:
            raise OlmError("no cluster is configured: set KUBECONFIG, or pass --kubeconfig or --context")
    _override(cluster, user, flags)
    if cluster.get("insecure-skip-tls-verify") and any(key.startswith("certificate-auth") for key in cluster):
        raise OlmError("a certificate authority and insecure-skip-tls-verify cannot be used together")
    if not user.get("as") and any(user.get(key) for key in ("as-groups", "as-uid", "as-user-extra")):
        raise OlmError("impersonating a group or a UID needs a user as well: add --as")
    return Connection(name, cluster, user, flags.get("namespace") or namespace or "default")


def _files(explicit: str | None) -> list[Path]:
    if explicit:
        return [Path(explicit)]
    named = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    with suppress(RuntimeError):  # a pod's user may have no home
        named = named or [Path.home() / ".kube" / "config"]
    return [path for path in named if path.exists()]


def _merge(paths: list[Path]) -> tuple[dict[tuple[str, str], Obj], str | None]:
    """The first file to name an entry, or a current context, wins."""
    entries: dict[tuple[str, str], Obj] = {}
    current = None
    for path in paths:
        own, chosen = _parsed(read_file(path), path)
        entries, current = own | entries, current or chosen
    return entries, current


@cache
def _parsed(data: bytes, path: Path) -> tuple[dict[tuple[str, str], Obj], str | None]:
    """A fleet asks once for each context."""
    entries: dict[tuple[str, str], Obj] = {}
    config: Any = next(iter(load_documents(data, str(path))), {})
    if not isinstance(config, dict):
        raise OlmError(f"{path} is not a kubeconfig")
    for section in _SECTIONS:
        items = config.get(f"{section}s") or []
        if not isinstance(items, list):
            raise OlmError(f"{path}: '{section}s' must be a list")
        for item in items:
            if (section, name := str(dig(item, "name"))) in entries:
                raise OlmError(f"{path} has two {section}s named {name!r}")
            entries[section, name] = _settings(dig(item, section) or {}, path)
    return entries, str(config["current-context"]) if config.get("current-context") else None


def _settings(entry: Any, path: Path) -> Obj:
    if not isinstance(entry, dict):
        raise OlmError(f"{path} is not a kubeconfig: an entry is not a map")
    settings = {key: value for key, value in entry.items() if value}
    for key, value in settings.items():
        if not isinstance(value, bool if key in _SWITCHES else _STRUCTURED.get(key, str)):
            raise OlmError(f"{path}: '{key}' has the wrong type")
    folder = path.absolute().parent
    settings.update({key: str(folder / settings[key]) for key in _FILE_FIELDS if key in settings})
    if os.sep in str(dig(settings, "exec", "command")):
        settings["exec"]["command"] = str(folder / settings["exec"]["command"])
    return settings


def _entry(entries: dict[tuple[str, str], Obj], section: str, name: str | None, *, required: bool) -> Obj:
    if name and required and (section, name) not in entries:
        message = f"{section} {name!r} does not exist in the kubeconfig"
        raise OlmError(message, f"kubectl config get-{section}s")
    return dict(entries.get((section, name or ""), {}))


def _in_cluster() -> tuple[Obj, Obj, str | None] | None:
    """The cluster, the user and the namespace of the pod that we run in, if we run in one."""
    token, namespace = SERVICE_ACCOUNT_FOLDER / "token", SERVICE_ACCOUNT_FOLDER / "namespace"
    if not (
        all(os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT")) and token.is_file()
    ):
        return None
    from kubernetes.config.config_exception import ConfigException  # slow to import, so only in a pod
    from kubernetes.config.incluster_config import InClusterConfigLoader

    loaded = SimpleNamespace(api_key={})  # takes the place of its client's Configuration
    try:
        InClusterConfigLoader(str(token), str(SERVICE_ACCOUNT_FOLDER / "ca.crt")).load_and_set(loaded)
    except (ConfigException, OSError, UnicodeError) as problem:
        raise OlmError(
            f"cannot log in with the service account in {SERVICE_ACCOUNT_FOLDER}: {problem}"
        ) from problem
    return (
        {"server": loaded.host, "certificate-authority": loaded.ssl_ca_cert},
        {"tokenFile": str(token)},  # read again from time to time, since the kubelet rotates it
        os.environ.get("POD_NAMESPACE") or (namespace.read_text().strip() if namespace.exists() else None),
    )


def _override(cluster: Obj, user: Obj, flags: Mapping[str, Any]) -> None:
    def drop(settings: Obj, *keys: str) -> None:
        for key in keys:
            settings.pop(key, None)

    trust = ("certificate-authority", "insecure-skip-tls-verify")
    if any(flags.get(key) for key in trust):
        drop(cluster, *trust, "certificate-authority-data")
    if flags.get("server"):
        drop(cluster, "tls-server-name")
    if flags.get("token"):
        drop(user, "tokenFile")
    for key in ("client-certificate", "client-key"):
        if flags.get(key):
            drop(user, f"{key}-data")
    cluster.update({key: flags[key] for key in ("server", "tls-server-name", *trust) if flags.get(key)})
    identity = ("token", "as", "as-uid", "client-certificate", "client-key")
    user.update({key: flags[key] for key in identity if flags.get(key)})
    if flags.get("as-group"):
        user["as-groups"] = list(flags["as-group"])
