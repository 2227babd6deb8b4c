"""An object without what the server and controllers add, so that it compares equal to its file."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import durationpy

from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, checksum, containers, list_at, map_at

_ADDED_BY_CONTROLLERS = re.compile(
    rf"{re.escape(LAST_APPLIED)}|deployment\.kubernetes\.io/revision|kubernetes\.io/metadata\.name"
    r"|(batch\.kubernetes\.io/)?controller-uid"
)
_SERVER_FIELDS = {"Namespace": ("spec",), "ServiceAccount": ("secrets",)}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
# By the name of the field that holds them.
_DEFAULTS: dict[str, Obj] = {
    "spec": {
        "revisionHistoryLimit": 10,
        "progressDeadlineSeconds": 600,
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "preserveUnknownFields": False,
    },
    "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"},
    "ports": {"protocol": "TCP"},
    "httpGet": {"scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "conversion": {"strategy": "None"},
    "subjects": {"apiGroup": "rbac.authorization.k8s.io"},
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    **dict.fromkeys(("secret", "configMap", "projected", "downwardAPI"), {"defaultMode": 420}),  # noqa: RUF024
}
# Empty or not, these mean something.
_MEANINGFUL = ("emptyDir", "podSelector", "namespaceSelector", "labelSelector", "selfSigned", "selector")
_VERBATIM = ("labels", "annotations", "nodeSelector", "matchLabels", "versions")
_QUANTITY_FIELDS = re.compile(r"cpu|memory|(ephemeral-)?storage|hugepages-.*|sizeLimit|divisor")


def without_server_fields(addon: Addon, obj: Obj) -> Obj:
    """What an installer could have sent: no status, no bookkeeping, no controller's labels."""
    dropped = ("status", "metadata", *_SERVER_FIELDS.get(obj["kind"], ()))
    written = {key: value for key, value in obj.items() if key not in dropped}
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace") if obj["metadata"].get(key)}
    if obj["kind"] == "Job":  # its selector names the old Job's UID
        template = obj["spec"]["template"]
        written["spec"] = obj["spec"] | {
            "template": template | {"metadata": _own_labels_and_annotations(addon, template)}
        }
        written["spec"].pop("selector", None)
    return written | {"metadata": metadata | _own_labels_and_annotations(addon, obj)}


def _own_labels_and_annotations(addon: Addon, obj: Obj) -> Obj:
    added = (_ADDED_BY_CONTROLLERS, addon.added_keys)
    marks = {
        field: {
            k: v
            for k, v in map_at(obj, "metadata", field).items()
            if not any(each.fullmatch(k) for each in added)
        }
        for field in ("labels", "annotations")
    }
    return {field: values for field, values in marks.items() if values}


def normalized(addon: Addon, obj: Obj) -> Obj:
    plain: Obj = _without_defaults(addon, without_server_fields(addon, obj), "")
    spec = map_at(plain, "spec")
    for deployment in addon.deployment_specs(plain).values():
        _spell_out(deployment)
    addon.canonicalize(plain)
    if plain["kind"] == "CustomResourceDefinition":
        names = map_at(spec, "names")
        names.setdefault("listKind", f"{names.get('kind')}List")
        names.setdefault("singular", str(names.get("kind")).lower())
        spec["versions"] = [
            {k: v for k, v in each.items() if v not in ({}, [])} for each in list_at(spec, "versions")
        ]
    return plain


def content_hash(addon: Addon, obj: Obj | None) -> str | None:
    return checksum(normalized(addon, obj)) if obj else None


def _spell_out(deployment: Obj) -> None:
    """Defaults that depend on other fields, or that read better in a plan than "(not set)"."""
    deployment.setdefault("replicas", 1)
    deployment.setdefault("strategy", {}).setdefault("type", "RollingUpdate")
    pod = map_at(deployment, "template", "spec")
    if account := pod.pop("serviceAccount", None):
        pod.setdefault("serviceAccountName", account)
    for container in containers(pod):
        floating = Image.parse(str(container.get("image"))).suffix in ("", ":latest")
        container.setdefault("imagePullPolicy", "Always" if floating else "IfNotPresent")


def _without_defaults(addon: Addon, value: Any, field: str) -> Any:
    if field in _VERBATIM and isinstance(value, dict | list):
        return value.copy()
    if isinstance(value, list):
        return [_without_defaults(addon, item, field) for item in value]
    if not isinstance(value, dict):
        return value
    defaults, kept = _DEFAULTS.get(field, {}) | addon.defaults.get(field, {}), {}
    for key, child in value.items():
        child = _without_defaults(addon, child, key)
        if child in (None, "", [], {}) and not (key in _MEANINGFUL and child == {}):
            continue
        if key not in defaults or defaults[key] != child:
            kept[key] = child
    return kept


def same_value(field: str, one: Any, other: Any) -> bool:
    """Equal but for spelling: servers and controllers rewrite 0.5 as 500m, and 60m as 1h0m0s."""
    if one == other:
        return True
    if field == "interval" and isinstance(one, str) and isinstance(other, str):
        with suppress(ValueError):
            return bool(durationpy.from_str(one) == durationpy.from_str(other))
    if _QUANTITY_FIELDS.fullmatch(field):
        with suppress(ValueError, ArithmeticError):
            return _quantity_parser()(str(one)) == _quantity_parser()(str(other))
    return False


@cache
def _quantity_parser() -> Callable[[str], Decimal]:
    """The `kubernetes` package's, from its one file: the whole is slow to import, and too big for krew."""
    package = find_spec("kubernetes")
    assert package and package.submodule_search_locations
    file = Path(next(iter(package.submodule_search_locations)), "utils", "quantity.py")
    SourceFileLoader("quantity", str(file)).exec_module(module := ModuleType("quantity"))
    parse: Callable[[str], Decimal] = module.parse_quantity
    return parse
