"""A Subscription's `spec.config`, which OLM writes into the Deployments of its CSV."""

from collections.abc import Iterator
from typing import Any

from kubectl_olm.kube.objects import Obj, dig, list_at, map_at, name_of
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.merge import changes
from kubectl_olm.manifests.normalize import same_value
from kubectl_olm.olm.addon import OLM, deployment_specs

LISTS = ("env", "envFrom", "volumes", "volumeMounts", "tolerations")
MAPS = ("resources", "nodeSelector", "affinity", "annotations", "selector")
_OF_EACH_CONTAINER = ("env", "envFrom", "volumeMounts", "resources")


def config_of(subscription: Obj | None) -> Obj:
    return map_at(subscription, "spec", "config")


def config_changes(subscription: Obj, config: Obj) -> list[FieldChange]:
    return changes(OLM, subscription, subscription | {"spec": subscription["spec"] | {"config": config}})


def fields_not_applied(deployment: Obj, csv: Obj, config: Obj, former: Obj) -> list[str]:
    """Those in which a Deployment still lacks a setting of `config`, or has one that only `former` had."""
    live = map_at(deployment, "spec", "template")
    shipped = map_at(deployment_specs(csv), name_of(deployment), "template")
    taken = map_at(shipped, "metadata", "annotations").keys()  # OLM leaves these as they are
    missing = [
        field
        for field, setting in _settings(config)
        if not _has(live, field, setting) and not (field == "annotations" and taken & setting.keys())
    ]
    left = [
        field
        for field, setting in _settings(former)
        if _has(live, field, setting)
        and not (_has(shipped, field, setting) or _contains(config.get(field), setting, field))
    ]
    return sorted({*missing, *left})


def _settings(config: Obj) -> Iterator[tuple[str, Any]]:
    """Each as a list of one item, or a map of one key. Of two items with one name, OLM keeps the last."""
    for field in LISTS:
        items = {each.get("name") or index: each for index, each in enumerate(list_at(config, field))}
        # OLM drops a proxy variable that has no value.
        yield from (
            (field, [each]) for each in items.values() if any(each[key] for key in each.keys() - {"name"})
        )
    for field in (each for each in MAPS if each != "selector"):  # which OLM ignores
        yield from ((field, {key: value}) for key, value in map_at(config, field).items() if value)


def _has(template: Obj, field: str, setting: Any) -> bool:
    if field in _OF_EACH_CONTAINER:
        return all(
            _contains(each.get(field), setting, field) for each in list_at(template, "spec", "containers")
        )
    return _contains(dig(template, "metadata" if field == "annotations" else "spec", field), setting, field)


def _contains(live: Any, wanted: Any, field: str) -> bool:
    """The API server adds defaults, drops empty values and respells quantities."""
    if isinstance(wanted, dict):
        return all(_contains(dig(live, key), each, key) for key, each in wanted.items())
    if isinstance(wanted, list):
        return all(any(_contains(item, each, field) for item in live or ()) for each in wanted)
    return not (wanted or live) or same_value(field, str(live), str(wanted))
