"""OLM's kinds, and the names and labels that it uses."""

from kubectl_olm.kube.kinds import API_SERVICE, Kind

OLM_GROUP = "operators.coreos.com"
CSV = Kind(f"{OLM_GROUP}/v1alpha1", "ClusterServiceVersion", "clusterserviceversions", short="csv")
CATALOG = Kind(f"{OLM_GROUP}/v1alpha1", "CatalogSource", "catalogsources", short="catsrc")
SUBSCRIPTION = Kind(f"{OLM_GROUP}/v1alpha1", "Subscription", "subscriptions")
INSTALL_PLAN = Kind(f"{OLM_GROUP}/v1alpha1", "InstallPlan", "installplans")
OPERATOR_GROUP = Kind(f"{OLM_GROUP}/v1", "OperatorGroup", "operatorgroups", short="og")
OPERATOR_CONDITION = Kind(f"{OLM_GROUP}/v2", "OperatorCondition", "operatorconditions")
OPERATOR = Kind(f"{OLM_GROUP}/v1", "Operator", "operators", namespaced=False)
OLM_CONFIG = Kind(f"{OLM_GROUP}/v1", "OLMConfig", "olmconfigs", namespaced=False)
PACKAGE = Kind(f"packages.{OLM_GROUP}/v1", "PackageManifest", "packagemanifests")
PACKAGES_API = API_SERVICE.ref(f"v1.packages.{OLM_GROUP}")
PACKAGESERVER = "packageserver"
DEFAULT_CATALOG = "operatorhubio-catalog"
DEFAULT_NAMESPACE = "olm"
OPENSHIFT_NAMESPACE = "openshift-operator-lifecycle-manager"

OLM_KINDS = (CSV, CATALOG, SUBSCRIPTION, INSTALL_PLAN, OPERATOR_GROUP, OLM_CONFIG)


CSV_FINALIZER = "operators.coreos.com/csv-cleanup"
CATALOG_LABEL = "olm.catalogSource"
UPDATE_POD_LABEL = "catalogsource.operators.coreos.com/update"
COPIED_FROM = "olm.copiedFrom"
