"""What really runs in place of a copy's pod. No command, argument, variable or path of the copy is in it."""

import copy
from collections.abc import Mapping

from kubectl_olm.kube.objects import Obj, containers, dig, labels_of, list_at, map_at
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.kinds import PACKAGESERVER
from kubectl_olm.olm.versions.release import Release
from kubectl_olm.sandbox.watch_cache import olm_version_of

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_CREDENTIALS = [
    {"serviceAccountToken": {"path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt"}},
    {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
]
_SERVING_FILES = [{"key": "tls.crt", "path": "apiserver.crt"}, {"key": "tls.key", "path": "apiserver.key"}]


def vetted(releases: Mapping[str, Release], pod: Obj) -> Obj:
    """One of OLM's own runs as its release has it. Any other is simulated."""
    release = releases.get(olm_version_of(pod))
    stock = {
        name: spec
        for obj in (release.objects.values() if release else ())
        for name, spec in deployment_specs(obj).items()
    }
    app = str(labels_of(pod).get("app"))
    spec = _as_released(map_at(stock[app], "template", "spec"), app) if app in stock else _simulated(pod)
    lifetime = {"restartPolicy": "Always", "terminationGracePeriodSeconds": 30}
    return pod | {"spec": spec | lifetime | {"serviceAccountName": pod["spec"]["serviceAccountName"]}}


def _as_released(template: Obj, app: str) -> Obj:
    """With what the API server and olm-operator would add."""
    spec = copy.deepcopy(template)
    _mount(spec, "account", _ACCOUNT, projected={"sources": _CREDENTIALS})
    if app == PACKAGESERVER:
        secret = {"secretName": "packageserver-service-cert", "items": _SERVING_FILES}
        _mount(spec, "apiservice-cert", "/apiserver.local.config/certificates", secret=secret)
    for probe in filter(None, (each.get("readinessProbe") for each in containers(spec))):
        probe.setdefault("failureThreshold", 3)
        probe["httpGet"].setdefault("scheme", "HTTP")
    return spec


def _simulated(pod: Obj) -> Obj:
    """It keeps what the stand-in needs to admit all that its webhooks are asked."""
    ports = [port for each in containers(pod["spec"]) for port in list_at(each, "ports")]
    spec: Obj = {"containers": [{"name": "simulated", "image": "simulated", "ports": ports}]}
    for volume in list_at(pod, "spec", "volumes"):
        if volume["name"] == "webhook-cert":
            _mount(spec, "webhook-cert", "/", secret={"secretName": str(dig(volume, "secret", "secretName"))})
    return spec


def _mount(spec: Obj, name: str, path: str, **source: Obj) -> None:
    spec.setdefault("volumes", []).append({"name": name, **source})
    for container in containers(spec):
        container.setdefault("volumeMounts", []).append({"name": name, "mountPath": path})
