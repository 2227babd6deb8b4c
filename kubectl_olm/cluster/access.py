"""Asks the API server who we are and what we may do. Reviews store nothing."""

from collections.abc import Iterable
from contextlib import suppress

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.reader import workers
from kubectl_olm.model.objects import Obj, dig
from kubectl_olm.model.permission import Permission


def _review(api: Api, group: str, kind: str, spec: Obj) -> Obj:
    body = {"apiVersion": f"{group}/v1", "kind": kind, **spec}
    return dict(api.client.request("POST", f"/apis/{group}/v1/{kind.lower()}s", {"dryRun": "All"}, body))


def is_allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
        "name": permission.name,
    }
    spec = {"spec": {"resourceAttributes": attributes}}
    return bool(
        dig(_review(api, "authorization.k8s.io", "SelfSubjectAccessReview", spec), "status", "allowed")
    )


def denied(api: Api, permissions: Iterable[Permission]) -> set[Permission]:
    asked = list(set(permissions))
    answers = workers.map(lambda permission: is_allowed(api, permission), asked)
    return {permission for permission, allowed in zip(asked, answers, strict=True) if not allowed}


def user_name(api: Api) -> str | None:
    """None before Kubernetes 1.28, which cannot say."""
    with suppress(ApiError):
        review = _review(api, "authentication.k8s.io", "SelfSubjectReview", {})
        return str(dig(review, "status", "userInfo", "username"))
    return None
