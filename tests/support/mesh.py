"""A fake service mesh injection webhook, which honours Istio's annotation to opt out."""

import base64
import json
from contextlib import contextmanager

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of
from kubectl_olm.sandbox.node_server import serving
from tests.support.cluster import eventually
from tests.support.operators import make, pod_spec


def add_proxy(position):
    proxy = pod_spec("example/proxy:1", "istio-proxy")["containers"][0]
    return {"op": "add", "path": f"/spec/containers/{position}", "value": proxy}


@contextmanager
def injecting(cluster, namespace, changes_to):
    """`changes_to` gives the JSON Patch for a new pod of that namespace."""
    seen = []

    def review(target, body):
        request = json.loads(body)["request"]
        seen.append(pod := request["object"])
        is_wanted = annotations_of(pod).get("sidecar.istio.io/inject") != "false"
        changes = base64.b64encode(json.dumps(changes_to(pod) * is_wanted).encode()).decode()
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": changes}
        return 200, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    with serving(("127.0.0.1", 0), cluster.plane.serving_files, review) as port:
        authority = base64.b64encode(cluster.plane.authority.certificate_pem).decode()
        hook = {
            "name": "mesh.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": authority},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
        }
        configuration = cluster.add(make(kinds.MUTATING_WEBHOOK, namespace, webhooks=[hook]))
        probe = make(kinds.POD, "probe", namespace, spec=pod_spec("example/probe:1"))
        eventually(lambda: cluster.api.get(kinds.SERVICE_ACCOUNT.ref("default", namespace)))
        eventually(lambda: cluster.api.create(probe, dry_run=True) and seen)
        yield
        cluster.remove(configuration)
