"""The kinds that OLM is made of. Knowing their URLs saves a round of discovery."""

from dataclasses import dataclass

from kubectl_olm.model.ref import Ref

OLM_GROUP = "operators.coreos.com"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """As RBAC and kubectl spell it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def ref(self, name: str, namespace: str = "") -> Ref:
        return Ref.make(self.api_version, self.name, name, namespace if self.namespaced else "")

    def matches(self, ref: Ref) -> bool:
        return ref.kind == self.name and ref.group == self.group


_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"

NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods")
EVENT = Kind("v1", "Event", "events")
SERVICE = Kind("v1", "Service", "services")
ENDPOINTS = Kind("v1", "Endpoints", "endpoints")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
ROLE = Kind(_RBAC, "Role", "roles")
ROLE_BINDING = Kind(_RBAC, "RoleBinding", "rolebindings")
CLUSTER_ROLE = Kind(_RBAC, "ClusterRole", "clusterroles", False)
CLUSTER_ROLE_BINDING = Kind(_RBAC, "ClusterRoleBinding", "clusterrolebindings", False)
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
VALIDATING_WEBHOOK = Kind(
    _ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)
MUTATING_WEBHOOK = Kind(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False)
CSV = Kind(f"{OLM_GROUP}/v1alpha1", "ClusterServiceVersion", "clusterserviceversions")
CATALOG = Kind(f"{OLM_GROUP}/v1alpha1", "CatalogSource", "catalogsources")
SUBSCRIPTION = Kind(f"{OLM_GROUP}/v1alpha1", "Subscription", "subscriptions")
INSTALL_PLAN = Kind(f"{OLM_GROUP}/v1alpha1", "InstallPlan", "installplans")
OPERATOR_GROUP = Kind(f"{OLM_GROUP}/v1", "OperatorGroup", "operatorgroups")
OLM_CONFIG = Kind(f"{OLM_GROUP}/v1", "OLMConfig", "olmconfigs", False)
PACKAGE = Kind(f"packages.{OLM_GROUP}/v1", "PackageManifest", "packagemanifests")

KNOWN = {(kind.api_version, kind.name): kind for kind in list(globals().values()) if isinstance(kind, Kind)}

PACKAGES_API = API_SERVICE.ref(f"v1.packages.{OLM_GROUP}")
PACKAGESERVER = "packageserver"
DEFAULT_CATALOG = "operatorhubio-catalog"
DEFAULT_NAMESPACE = "olm"
OPENSHIFT_NAMESPACE = "openshift-operator-lifecycle-manager"
CHECKPOINT_NAMESPACE = "kubectl-olm"
