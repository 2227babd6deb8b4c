"""Which of a cluster's values may leave it, in a file or on a screen. What is not listed here is withheld."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from kubectl_olm.base.text import HIDDEN, values_are_shown

# Is given a setting's name and its value, and returns what takes the value's place.
Withhold = Callable[[str, Any], Any]

# Fields of Kubernetes' and OLM's types that hold only names, numbers and words from a fixed set.
_STRUCTURE = re.compile(
    r"labels|matchLabels|\w*[sS]electors?|affinity|tolerations|topologySpreadConstraints|securityContext"
    r"|resources|limits|hard|scopes|overhead|ports|volumeMounts|valueFrom|envFrom|downwardAPI|projected|items"
    r"|emptyDir|rollingUpdate|rules|subjects|\w+Ref|managedFields|finalizers|ingress|egress|addresses|usages"
    r"|versions|names|validation|additionalPrinterColumns|subresources|extractContent|registryPoll|status"
    r"|dnsConfig|hostAliases|conditions|overrides"
    # Admission policies: a rehearsal evaluates them.
    r"|matchConstraints|matchResources|matchConditions|validations|variables|mutations|auditAnnotations"
)
_PLAIN_FIELD = re.compile(
    r"(?i:\w*(name|namespace|kind|version|group|type|policy|mode|image|timestamp|csv|crd|ip)s?)"
    r"|\w+(Time|Strategy|Approval|Component)|serviceAccounts?|address|ipAddresses"
    r"|holderIdentity|configMap|deployments|driver|subdomain"
    r"|uid|port|scheme|scope|strategy|source|channel|approval|replaces|skips|handler|sideEffects|algorithm"
    r"|sessionAffinity|ipFamilies|securityContextConfig|memoryTarget|validationActions|secrets|webhookPath"
    r"|terminationMessagePath|minAvailable|maxUnavailable|reason|component|fieldPath|maturity|publisher"
)
# Whoever writes these chooses their keys, so a key says nothing about its value.
_FREE_MAPS = ("annotations", "data", "binaryData", "stringData", "options", "volumeAttributes", "inline")
_COMMAND_LINES = ("command", "args")
_NAME, _NUMBER = r"[a-z0-9][a-z0-9.-]*", r"[0-9]{1,5}(\.[0-9]+)?([a-zA-Z]{1,3}|%)?"
# Variables, flags and annotations: a value must have the shape that goes with its name.
_SETTINGS = {
    r".*": r"|[Tt]rue|[Ff]alse|[0-9]{1,3}|\$\([A-Z_]+\)",
    r"v|.*(level|verbosity)": r"(?i:trace|debug|info|warn|warning|error|[0-9]{1,2})",
    r"go(memlimit|maxprocs|gc)|.*(\b|_)(port|timeout|interval|period|qps|burst|replicas)": _NUMBER,
    r".*image|related_image_.*": r"[\w.-]+(:[0-9]+)?(/[a-z0-9._-]+)+(:[\w.-]+)?(@sha256:[0-9a-f]+)?",
    r".*namespaces?|operator_(condition_)?name|write\w*StatusName|workload-user-id": rf"({_NAME},?)++",
    r"https?_proxy": r"https?://[\w.-]+(:[0-9]+)?/?",
    r"no_proxy": r"[\w.*/, -]*[.,][\w.*/, -]*+",
    r"tls-(cert|key)|client-ca|path": r"/(healthz|readyz|metrics|[a-z/-]+\.(crt|key))?",
    r"program": r"([a-z/]*/)?(olm|catalog|package-server|opm|cpb?|grpc_health_probe|manager|sh|bash)",
    # What OLM, Kubernetes, this plugin and the tools that deploy OLM note on objects.
    r"olm\.\w+|olm\.generated-by|operatorframework\.io/.*|operators\.operatorframework\.io/.*"
    r"|(deployment\.kubernetes\.io|controller-gen\.kubebuilder\.io|meta\.helm\.sh|kubectl-olm[\w.]*)/.*"
    r"|argocd\.argoproj\.io/(sync-wave|sync-options|tracking-id)|kustomize\.toolkit\.fluxcd\.io/.*"
    r"|kubectl\.kubernetes\.io/(restartedAt|default-container)|kubernetes\.io/service-account\.name"
    r"|[\w.]*(apparmor|seccomp)\.security\.\w+\.kubernetes\.io/.*"
    r"|operatorpolicy\.policy\.open-cluster-management\.io/managed"
    r"|openshift\.io/(required-)?scc|(sidecar\.istio\.io|linkerd\.io)/inject": r".*",
    # The prose of OLM's own releases.
    r"description": r"Represents an Operator package that is available from a given CatalogSource"
    r" which will resolve to a ClusterServiceVersion\.|A PackageManifest is a resource generated from"
    r" existing CatalogSources and their ConfigMaps",
    r"keywords|email|url": r"packagemanifests|olm|packages|openshift-operators@redhat\.com"
    r"|https://github\.com/operator-framework/operator-lifecycle-manager/tree/master/pkg/package-?server",
}
# One dash may be followed by a letter and its value, as in -pPASSWORD.
_FLAG = re.compile(r"--[a-zA-Z][\w.-]*|-[a-zA-Z]|-(namespace|debug|[a-zA-Z-]+[iI]mage|write\w*StatusName)")
_STAND_IN = re.compile(rf"{re.escape(HIDDEN)}[0-9]+( \{{.*)?")


@cache
def _settings() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    return [
        (re.compile(name, re.IGNORECASE), re.compile(value, re.DOTALL)) for name, value in _SETTINGS.items()
    ]


def is_flag(word: str) -> bool:
    return bool(_FLAG.fullmatch(word))


def is_harmless(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return any(names.fullmatch(name) and shape.fullmatch(value) for names, shape in _settings())
    return value is None or abs(value) < 1000  # a longer number may be a PIN


def chosen(value: Any, withhold: Withhold, path: Sequence[str] = ()) -> Any:
    """An object of Kubernetes or OLM, or its part at `path`, with only the values that may leave."""
    field, is_free = "", False
    for key in (each for each in path if not each.startswith("[")):
        if not is_free and _STRUCTURE.fullmatch(key):
            return value
        field, is_free = key, is_free or field in _FREE_MAPS
    return _chosen(value, withhold, field, is_free=is_free)


def _chosen(value: Any, withhold: Withhold, field: str, *, is_free: bool) -> Any:
    if not is_free and _STRUCTURE.fullmatch(field):
        return value
    if isinstance(value, list | tuple):
        if field in _COMMAND_LINES:
            return list(_words(value, withhold, "program" if field == "command" else ""))
        return [_chosen(each, withhold, field, is_free=is_free) for each in value]
    if isinstance(value, dict):
        is_free = is_free or field in _FREE_MAPS
        return {
            key: _setting(str(value["name"]), each, withhold)
            if key == "value" and "name" in value and isinstance(each, str)
            else _chosen(each, withhold, key, is_free=is_free)
            for key, each in value.items()
        }
    if not isinstance(value, str) or (not is_free and _PLAIN_FIELD.fullmatch(field)):
        return value
    return _setting(field, value, withhold)


def _setting(name: str, value: str, withhold: Withhold) -> Any:
    return value if is_harmless(name, value) else withhold(name, value)


def _words(words: Sequence[Any], withhold: Withhold, name: str) -> Iterator[str]:
    """A flag's name stays, and its value is a setting of that name."""
    for word in map(str, words):
        flag, equals, value = word.partition("=")
        if is_flag(flag):
            yield flag + equals + _setting(flag.lstrip("-"), value, withhold)
            name = "" if equals else flag.lstrip("-")
        else:
            dash = "-" * word.startswith("-")  # it decides which words belong together
            yield dash + _setting(dash or name, word.removeprefix(dash), withhold)
            name = ""


def settings_in(manifests: Iterable[Any]) -> set[tuple[str, str]]:
    """Of a release or a bundle. A cluster's setting with the same name and value is public."""
    found: set[tuple[str, str]] = set()

    def note(name: str, value: str) -> str:
        found.add((name, value))
        return value

    chosen(list(manifests), note)
    return found


def hidden(name: str, value: Any) -> str:
    return HIDDEN


def shown(value: Any, path: Sequence[str] = ()) -> Any:
    """For a message. `path` leads to the value from the top of its object."""
    return value if values_are_shown() else chosen(value, hidden, path)


def stand_in(number: int, verdicts: dict[str, list[str]] | None = None) -> str:
    """Takes a value's place in a snapshot. Equal values get equal numbers, which reveal nothing else.

    `verdicts` has, for each rule of a CRD that was tried on the value, how the value breaks it.
    """
    return f"{HIDDEN}{number}" + (f" {json.dumps(verdicts, sort_keys=True)}" if verdicts else "")


def verdicts_in(value: Any) -> dict[str, list[str]] | None:
    """None for a real value."""
    match = _STAND_IN.fullmatch(value) if isinstance(value, str) else None
    return dict(json.loads(match[1] or "{}")) if match else None
