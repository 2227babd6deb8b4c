"""What a pod gets at its start: the files of its volumes, and its containers' environment variables."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import Obj, containers, dig, list_at, map_at, name_of, namespace_of, uid_of

_TOKEN_SECONDS = 86400


def fill_volumes(api: Api, pod: Obj, folder: Path) -> None:
    """Makes a folder for each mounted volume. Raises the kubelet's error while a source is missing."""
    mounted = {mount["name"] for each in containers(pod["spec"]) for mount in list_at(each, "volumeMounts")}
    for volume in (each for each in list_at(pod, "spec", "volumes") if each["name"] in mounted):
        (folder / volume["name"]).mkdir(parents=True, exist_ok=True)
        for source in list_at(volume, "projected", "sources") or [volume]:
            for name, data in _files(api, pod, source, volume["name"]):
                path = folder / volume["name"] / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)


def _files(api: Api, pod: Obj, source: Obj, volume: str) -> Iterator[tuple[str, bytes]]:
    for item in list_at(source, "downwardAPI", "items"):
        yield item["path"], _field(pod, item).encode()
    if path := dig(source, "serviceAccountToken", "path"):
        yield path, _token(api, pod).encode()
    for key, kind in (("secret", kinds.SECRET), ("configMap", kinds.CONFIG_MAP)):
        if wanted := source.get(key):
            name = wanted.get("secretName") or wanted["name"]
            holder = api.get(kind.ref(name, namespace_of(pod)))
            if holder is None and not wanted.get("optional"):
                cause = f'{key.lower()} "{name}" not found'
                raise OlmError(f'MountVolume.SetUp failed for volume "{volume}" : {cause}')
            paths = {item["key"]: item["path"] for item in list_at(wanted, "items")}
            encoded = map_at(holder, "data" if kind is kinds.SECRET else "binaryData")
            for entry, value in (map_at(holder, "data") | encoded).items():
                if entry in paths or not paths:
                    data = base64.b64decode(value) if entry in encoded else value.encode()
                    yield paths.get(entry, entry), data


def _token(api: Api, pod: Obj) -> str:
    account = kinds.SERVICE_ACCOUNT.ref(pod["spec"]["serviceAccountName"], namespace_of(pod))
    bound = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid_of(pod)}
    request = {"spec": {"boundObjectRef": bound, "expirationSeconds": _TOKEN_SECONDS}}
    return str(api.request("POST", api.path(account, "token"), body=request)["status"]["token"])


def _field(pod: Obj, source: Obj) -> str:
    path, _, key = str(dig(source, "fieldRef", "fieldPath")).partition("['")
    return str(dig(pod, *path.split("."), *filter(None, [key.removesuffix("']")])) or "")


def env_of(pod: Obj, container: Obj) -> dict[str, str]:
    return {
        each["name"]: each.get("value") or _field(pod, map_at(each, "valueFrom"))
        for each in list_at(container, "env")
    }


def expand_variables(word: str, variables: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), word)
