"""What Kubernetes has stopped serving, by the lifecycle marks of k8s.io/api and the deprecation guide."""

KNOWN_UNTIL = (1, 36)  # later removals are those announced by then

_K8S = ".k8s.io/v1beta1"
_FLOW = "FlowSchema PriorityLevelConfiguration"
_DEVICES = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"
_BY_MINOR = {
    16: {
        "apps/v1beta1": "ControllerRevision Deployment StatefulSet",
        "apps/v1beta2": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "extensions/v1beta1": "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet",
    },
    22: {
        f"admissionregistration{_K8S}": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
        f"apiextensions{_K8S}": "CustomResourceDefinition",
        f"apiregistration{_K8S}": "APIService",
        f"authentication{_K8S}": "TokenReview",
        f"authorization{_K8S}": "LocalSubjectAccessReview SelfSubjectAccessReview SubjectAccessReview",
        f"certificates{_K8S}": "CertificateSigningRequest",
        f"coordination{_K8S}": "Lease",
        "extensions/v1beta1": "Ingress",
        f"networking{_K8S}": "Ingress IngressClass",
        f"rbac.authorization{_K8S}": "ClusterRole ClusterRoleBinding Role RoleBinding",
        f"scheduling{_K8S}": "PriorityClass",
        f"storage{_K8S}": "CSIDriver CSINode StorageClass VolumeAttachment",
    },
    25: {
        "autoscaling/v2beta1": "HorizontalPodAutoscaler",
        "batch/v1beta1": "CronJob",
        f"discovery{_K8S}": "EndpointSlice",
        f"events{_K8S}": "Event",
        f"node{_K8S}": "RuntimeClass",
        "policy/v1beta1": "Eviction PodDisruptionBudget PodSecurityPolicy",
    },
    26: {"autoscaling/v2beta2": "HorizontalPodAutoscaler", f"flowcontrol.apiserver{_K8S}": _FLOW},
    27: {f"storage{_K8S}": "CSIStorageCapacity"},
    29: {"flowcontrol.apiserver.k8s.io/v1beta2": _FLOW},
    32: {"flowcontrol.apiserver.k8s.io/v1beta3": _FLOW},
    33: {f"authentication{_K8S}": "SelfSubjectReview"},
    34: {f"admissionregistration{_K8S}": "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"},
    37: {f"networking{_K8S}": "IPAddress ServiceCIDR", f"storage{_K8S}": "VolumeAttributesClass"},
    38: {f"resource{_K8S}": _DEVICES},
    39: {f"coordination{_K8S}": "LeaseCandidate", "resource.k8s.io/v1beta2": _DEVICES},
}

# The first release without it, by apiVersion and kind.
REMOVED_KINDS = {
    (api_version, kind): (1, minor)
    for minor, apis in _BY_MINOR.items()
    for api_version, names in apis.items()
    for kind in names.split()
}

# A permission names no version, so only these are lost to it. With the group that has taken each over.
REMOVED_RESOURCES = {
    **{("extensions", name): ((1, 16), "apps") for name in ("daemonsets", "deployments", "replicasets")},
    ("extensions", "networkpolicies"): ((1, 16), "networking.k8s.io"),
    ("extensions", "podsecuritypolicies"): ((1, 16), None),
    ("extensions", "ingresses"): ((1, 22), "networking.k8s.io"),
    ("policy", "podsecuritypolicies"): ((1, 25), None),
}
