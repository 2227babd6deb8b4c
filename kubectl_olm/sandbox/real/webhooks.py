"""Answers an operator's webhooks in place of its pod, with the certificate that OLM gave that pod."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.retry import retry
from kubectl_olm.kube import kinds
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import Obj, dig, list_at, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.workloads import containers
from kubectl_olm.sandbox.tls_server import Answer, serving

_VOLUME = "webhook-cert"
_SERVICE_SECONDS = 30


@contextmanager
def answering_webhooks(api: Api, pod: Obj, address: str, volumes: Path) -> Iterator[None]:
    secrets = {each["name"]: dig(each, "secret", "secretName") for each in list_at(pod, "spec", "volumes")}
    with ExitStack() as servers:
        if secret := secrets.get(_VOLUME):
            ref = kinds.SERVICE.ref(secret.removesuffix("-cert"), namespace_of(pod))
            service = retry(partial(_service, api, ref), lambda *_: True, _SERVICE_SECONDS, api.clock)
            files = volumes / _VOLUME / "tls.crt", volumes / _VOLUME / "tls.key"
            declared = (port for each in containers(pod["spec"]) for port in list_at(each, "ports"))
            numbers = {port.get("name"): port["containerPort"] for port in declared}
            for port in {each["targetPort"] for each in list_at(service, "spec", "ports")}:
                servers.enter_context(serving((address, numbers.get(port, port)), files, _review))
        yield


def _service(api: Api, ref: Ref) -> Obj:
    """OLM deletes it and makes it again whenever it installs the CSV."""
    if service := api.get(ref):
        return service
    raise OlmError(f"{ref} is missing")


def _review(target: str, body: bytes) -> Answer:
    """Admits everything, and converts an object by changing nothing but its version."""
    review = json.loads(body)
    request = review.pop("request")
    response: Obj = {"allowed": True}
    if version := request.get("desiredAPIVersion"):
        converted = [each | {"apiVersion": version} for each in request["objects"]]
        response = {"result": {"status": "Success"}, "convertedObjects": converted}
    return 200, review | {"response": response | {"uid": request["uid"]}}
