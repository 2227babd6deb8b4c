"""Empties a sandbox in place, which is quicker than starting another."""

import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.live.api import path_of
from kubectl_olm.kube.objects import finalizers_of, name_of
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.node import Behaviour

_BUILT_IN = ("default", "kube-system", "kube-public", "kube-node-lease")
_NOT_BOOTSTRAPPED = "!kubernetes.io/bootstrapping,!kube-aggregator.kubernetes.io/automanaged"
_CLUSTER_WIDE = (
    *(kinds.API_SERVICE, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.VALIDATING_WEBHOOK),
    kinds.MUTATING_WEBHOOK,
    Kind("admissionregistration.k8s.io/v1", "Binding", "validatingadmissionpolicybindings", namespaced=False),
)
_CONTENTS = (
    *(kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.JOB, kinds.POD, kinds.SECRET, kinds.CONFIG_MAP, kinds.EVENT),
    *(
        kinds.SERVICE,
        kinds.SERVICE_ACCOUNT,
        kinds.LEASE,
        kinds.NETWORK_POLICY,
        kinds.ROLE,
        kinds.ROLE_BINDING,
        kinds.RESOURCE_QUOTA,
        kinds.VOLUME_CLAIM,
    ),
)


def _delete_all(api, kind, namespace="", **query):
    with suppress(ApiError):
        api.request("DELETE", path_of(kind, namespace), query, {"gracePeriodSeconds": 0})


def drop_namespace(api, name):
    """The namespace controller would wait five seconds before doing the same."""
    while api.get(ref := kinds.NAMESPACE.ref(name)):
        with suppress(ApiError):
            api.delete(ref)
            for kind in _CONTENTS:
                _delete_all(api, kind, name)
            # Nothing here frees a claim. It would outlive this namespace, and hold the next of its name.
            for claim in api.items(kinds.VOLUME_CLAIM, name):
                api.patch(Ref.of(claim), {"metadata": {"finalizers": None}})
            api.replace({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, "finalize")


def wipe(sandbox, api):
    delete_all = partial(_delete_all, api)

    def drop_crd(crd):
        api.learn(crd)
        for obj in api.items(defined_kind(crd), metadata_only=True):
            api.delete(Ref.of(obj))
            if finalizers_of(obj):
                with suppress(ApiError):
                    api.patch(Ref.of(obj), {"metadata": {"finalizers": None}})
        api.delete(Ref.of(crd))

    with sandbox.pause:
        vars(sandbox.behaviour).update(asdict(Behaviour()))
        for kind in _CLUSTER_WIDE:
            delete_all(kind, labelSelector=_NOT_BOOTSTRAPPED)
        delete_all(kinds.ROLE_BINDING, "kube-system", labelSelector=_NOT_BOOTSTRAPPED)
        delete_all(kinds.NODE, fieldSelector="metadata.name!=sandbox")
        delete_all(kinds.ENDPOINT_SLICE, "default")
        list(workers.map(drop_crd, list(api.items(kinds.CRD))))
        extra = {name_of(each) for each in api.items(kinds.NAMESPACE)} - {*_BUILT_IN}
        list(workers.map(partial(drop_namespace, api), extra))
        while list(api.items(kinds.CRD, metadata_only=True)):
            time.sleep(0.05)
        sandbox.cache.refresh_all()
