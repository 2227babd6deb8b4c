"""Permissions for the sandbox's `limited` user, and admission rules for everybody."""

from kubectl_olm.kube import kinds
from tests.support.cluster import eventually
from tests.support.operators import make

READ = ("get", "list", "watch")
_ADMISSION = "admissionregistration.k8s.io/v1"


def rule(verbs, resources=("*",), groups=("*",)):
    return {"apiGroups": list(groups), "resources": list(resources), "verbs": list(verbs)}


def grant(cluster, *rules, namespace=""):
    """Grants the rules to the `limited` user, and returns that user's kubeconfig."""
    role, binding = (
        (kinds.ROLE, kinds.ROLE_BINDING) if namespace else (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING)
    )
    bound = {
        "roleRef": {"apiGroup": role.group, "kind": role.name, "name": "limited"},
        "subjects": [{"kind": "User", "name": "limited"}],
    }
    cluster.add(
        make(role, "limited", namespace, rules=list(rules)), make(binding, "limited", namespace, **bound)
    )
    return cluster.plane.write_kubeconfig("limited")


def forbid(cluster, resource, expression, probe):
    """Has admission deny writes for which `expression` holds, and waits until it denies `probe`."""
    rules = [
        {
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": [resource],
            "operations": ["CREATE", "UPDATE"],
        }
    ]
    validations = [{"expression": f"!({expression})", "message": "against the house rules"}]
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": rules},
            "validations": validations,
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "house", "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        cluster.add({"apiVersion": _ADMISSION, "kind": kind, "metadata": {"name": "house"}, "spec": spec})
    eventually(lambda: "house rules" in cluster.plane.kubectl(*probe, "--dry-run=server").stderr)


def stop_forbidding(cluster, probe):
    cluster.kubectl("delete", "validatingadmissionpolicybinding", "house")
    eventually(lambda: "house rules" not in cluster.plane.kubectl(*probe, "--dry-run=server").stderr)
