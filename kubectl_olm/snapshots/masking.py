"""Replaces each value that may not leave the cluster with a placeholder."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from kubectl_olm.base.disclosure import chosen, is_harmless, settings_in, stand_in, verdicts_in
from kubectl_olm.base.text import HIDDEN, redact_value
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import schemas
from kubectl_olm.kube.health.evidence import quotable_event, quotable_output
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at, name_of
from kubectl_olm.kube.recorded.recording import Recording
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.crd_safety.harms import verdicts_on
from kubectl_olm.manifests.schema import OPEN, child_schema
from kubectl_olm.olm.kinds import OLM_GROUP, OPERATOR_CONDITION, SUBSCRIPTION
from kubectl_olm.olm.v1 import CLUSTER_EXTENSION
from kubectl_olm.olm.versions.release import known_facts

_ENVELOPE = ("apiVersion", "kind", "metadata")
_MIN_ENV_VALUE_LENGTH = 8
# Other groups under k8s.io, such as the Gateway API's, come from CRDs.
_KUBERNETES_GROUP = re.compile(
    r"[a-z]*|(admissionregistration|apiextensions|apiregistration|authentication|(rbac\.)?authorization"
    r"|certificates|coordination|discovery|events|networking|node|resource|scheduling|storage)\.k8s\.io"
)


def is_operand(kind: Kind | Ref) -> bool:
    """Whether this is a custom resource of an operator: neither Kubernetes' own kind, nor OLM's."""
    is_olms = kind.group.endswith(OLM_GROUP) or kind.group == CLUSTER_EXTENSION.group
    return not (is_olms or _KUBERNETES_GROUP.fullmatch(kind.group))


def without_secret_data(manifest: Obj) -> Obj:
    return _without_data(manifest) if manifest.get("kind") == kinds.SECRET.name else manifest


def _without_data(secret: Obj) -> Obj:
    return {key: value for key, value in secret.items() if key not in ("data", "stringData")}


def _policy_parameters(recording: Recording) -> set[tuple[str, str]]:
    """The kind and name of each admission policy parameter. They are kept for a rehearsal to evaluate."""
    policies = recording.held(kinds.ADMISSION_POLICY.ref(""))
    kind_of = {name_of(each): dig(each, "spec", "paramKind", "kind") for each in policies}
    specs = (map_at(each, "spec") for each in recording.held(kinds.POLICY_BINDING.ref("")))
    return {(str(kind_of.get(each.get("policyName", ""))), dig(each, "paramRef", "name")) for each in specs}


class Masker:
    def __init__(self, recording: Recording, published: list[Obj]) -> None:
        """`published` are the manifests of releases and bundles. A value that they have too is public."""
        crds, subscriptions = (recording.held(kind.ref("")) for kind in (kinds.CRD, SUBSCRIPTION))
        self._olm_objects = {(ref.kind, ref.name) for ref in known_facts().inventory}
        self._parameters = _policy_parameters(recording)
        self._numbers: dict[str, int] = {}
        self._public = settings_in(map(without_secret_data, published))
        self._schemas: dict[tuple[str, str], list[Obj]] = defaultdict(list)
        for crd in (*crds, *(each for each in published if each.get("kind") == kinds.CRD.name)):
            known = self._schemas[dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")]
            known += [each for each in schemas(crd).values() if each and each not in known]
            known += [{OPEN: True}] if dig(crd, "spec", "preserveUnknownFields") else []
        variables = (each for obj in subscriptions for each in list_at(obj, "spec", "config", "env"))
        values = {
            str(each.get("value")) for each in variables if each != chosen(each, lambda *_: None, ["env"])
        }
        # Messages may repeat these. A plain word is left alone: it may also be a namespace or a name.
        long = (each for each in values if len(each) >= _MIN_ENV_VALUE_LENGTH)
        patterns = (re.escape(each) for each in long if not re.fullmatch("[a-z-]+", each))
        self._env_values = re.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)")

    def masked(self, obj: Obj) -> Obj:
        ref = Ref.of(obj)
        content = {key: value for key, value in obj.items() if key not in _ENVELOPE}
        if (ref.kind, ref.name) in self._parameters:
            return dict(chosen(obj, self._placeholder) | redact_value(content))
        if is_operand(ref) and (ref.kind, ref.name) not in self._olm_objects:
            envelope = chosen({key: obj[key] for key in _ENVELOPE}, self._placeholder)
            # managedFields spell out the items of a set, and the keys of a list's items.
            envelope["metadata"].pop("managedFields", None)
            return dict(envelope | self._masked_operand(content, "", self._schemas[ref.group, ref.kind]))
        kept = {key: self._masked_status(obj[key]) for key in obj.keys() & {"status"}}
        if kinds.EVENT.matches(ref):
            kept |= self._masked_status({"message": quotable_event(obj).get("message", "")})
        if kinds.CONFIG_MAP.matches(ref) and ref.namespace == HISTORY_NAMESPACE:
            with suppress(KeyError, ValueError):
                # An overwritten value could be guessed from its digest among the accepted losses.
                run: Obj = map_at(json.loads(obj["data"]["run.json"])) | {"acceptedLosses": []}
                kept["data"] = {"run.json": json.dumps(redact_value(run))}
        if OPERATOR_CONDITION.matches(ref):
            kept["spec"] = self._masked_status(map_at(obj, "spec"))
        return dict(chosen(obj, self._placeholder) | kept)

    def _placeholder(self, name: str, value: Any, verdicts: dict[str, list[str]] | None = None) -> Any:
        if (name, value) in self._public or verdicts_in(value) is not None:
            return value
        return stand_in(self._numbers.setdefault(repr(value), len(self._numbers)), verdicts)

    def _masked_operand(self, value: Any, field: str, nodes: list[Obj]) -> Any:
        """Masks a custom resource, whose field names say nothing about what is safe.

        `nodes` are this value's schemas, one from each version of the CRD.
        """
        if isinstance(value, dict):
            masked = {}
            for key, each in value.items():
                inner = (child_schema(of, key) for of in nodes)
                masked[key] = self._masked_operand(each, key, list(filter(None, inner)))
            return masked
        if isinstance(value, list):
            items = [map_at(of, "items") or {OPEN: True} for of in nodes]
            return [self._masked_operand(each, field, items) for each in value]
        if is_harmless("", value) or any(value in (of.get("default"), *list_at(of, "enum")) for of in nodes):
            return value
        return self._placeholder(field, value, verdicts_on(value, nodes))

    def _masked_status(self, status: Any) -> Any:
        """Keeps what controllers report, except termination messages and the Secrets in an InstallPlan."""
        if isinstance(status, list):
            return list(map(self._masked_status, status))
        if not isinstance(status, dict):
            return status
        masked = {key: self._masked_status(each) for key, each in status.items()}
        if isinstance(message := masked.get("message"), str):
            message = quotable_output(message) if "exitCode" in masked else message
            masked["message"] = redact_value(self._env_values.sub(HIDDEN, message))
        if (manifest := masked.get("manifest")) and str(masked.get("kind")).endswith(kinds.SECRET.name):
            masked["manifest"] = HIDDEN
            with suppress(ValueError):
                masked["manifest"] = json.dumps(_without_data(map_at(json.loads(manifest))))
        return masked
