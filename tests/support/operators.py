"""The objects of an operator, with the status that OLM would have given them."""

from dataclasses import dataclass

from kubectl_olm.kube import kinds
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, PACKAGE, SUBSCRIPTION
from kubectl_olm.sandbox.watch_cache import FROZEN

SECURE = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
LONG_AGO = "2020-01-01T00:00:00Z"


def make(kind, name, namespace="", labels=None, metadata=None, **fields):
    marks = {"name": name, "namespace": namespace, "labels": labels, **(metadata or {})}
    present = {key: value for key, value in marks.items() if value}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": present, **fields}


def frozen(kind, name, namespace="", labels=None, **fields):
    """An object that the simulated controllers leave as the test arranges it."""
    return make(kind, name, namespace, {FROZEN: "true", **(labels or {})}, **fields)


def namespace(name, labels=None):
    return make(kinds.NAMESPACE, name, labels=labels)


def group(namespace, name="group", targets=None):
    return frozen(OPERATOR_GROUP, name, namespace, spec={"targetNamespaces": targets} if targets else {})


def crd(kind, api_group, properties=None):
    fields = {"properties": properties} if properties else {"x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": {"type": "object", **fields}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": api_group, "scope": "Namespaced", "names": names, "versions": [version]}
    return make(kinds.CRD, f"{names['plural']}.{api_group}", spec=spec)


def cert_manager_crds():
    """Enough for v0.36.0 and v0.37.0 to be installed."""
    return [crd(kind, "cert-manager.io") for kind in ("Issuer", "Certificate")]


def pod_spec(image, name="main", **more):
    return {"containers": [{"name": name, "image": image, "securityContext": SECURE}], **more}


def pod(name, namespace, labels, waiting=None, ended=None, restarts=0):
    state = {"name": "main", "image": "example/image:1", "imageID": "", "restartCount": restarts}
    state |= {"ready": waiting is None, "state": {"waiting": waiting} if waiting else {"running": {}}}
    state |= {"lastState": {"terminated": ended}} if ended else {}
    ready = {"type": "Ready", "status": str(waiting is None)}
    status = {"phase": "Running", "conditions": [ready], "containerStatuses": [state]}
    spec = pod_spec("example/image:1", nodeName="sandbox")
    return frozen(kinds.POD, name, namespace, labels, spec=spec, status=status)


def event(ref, reason, message):
    details = {"involvedObject": ref.document(), "type": "Warning", "reason": reason, "message": message}
    return make(kinds.EVENT, f"{ref.name}.{reason.lower()}", ref.namespace, **details)


def catalog(name, namespace="olm", state="READY", priority=0, **status):
    spec = {"sourceType": "grpc", "image": f"example/{name}:1", "priority": priority}
    status |= {"connectionState": {"lastObservedState": state}} if state else {}
    return frozen(CATALOG, name, namespace, spec=spec, status=status)


def package(name, catalog="operatorhubio-catalog", **channels):
    """The first channel is the default."""
    heads = [
        {"name": channel, "currentCSV": f"{name}.v{version}", "currentCSVDesc": {"version": version}}
        for channel, version in channels.items()
    ]
    status = {"catalogSource": catalog, "catalogSourceNamespace": "olm", "defaultChannel": heads[0]["name"]}
    return make(PACKAGE, name, "olm", status=status | {"packageName": name, "channels": heads})


def rolled_out(deployment):
    return deployment | {"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}}


def true_condition(kind, reason, message):
    return {"type": kind, "status": "True", "reason": reason, "message": message}


@dataclass(frozen=True)
class Operator:
    name: str
    namespace: str = "operators"
    version: str = "1.0.0"
    catalog: str = "operatorhubio-catalog"

    @property
    def csv_name(self):
        return f"{self.name}.v{self.version}"

    @property
    def plan_name(self):
        return f"install-{self.name}"

    def subscription(self, *conditions, spec=None, metadata=None, **status):
        wanted = {"name": self.name, "channel": "stable", "source": self.catalog, "sourceNamespace": "olm"}
        status |= {"lastUpdated": LONG_AGO, "conditions": list(conditions)}
        fields = {"spec": wanted | (spec or {}), "status": status}
        return make(SUBSCRIPTION, self.name, self.namespace, metadata=metadata, **fields)

    def resolved(self, *conditions, **more):
        plan = {"name": self.plan_name, "namespace": self.namespace}
        return self.subscription(*conditions, currentCSV=self.csv_name, installPlanRef=plan, **more)

    def install_plan(self, phase="Complete", approved=True, **status):
        spec = {"approval": "Manual", "approved": approved, "clusterServiceVersionNames": [self.csv_name]}
        status |= {"phase": phase, "catalogSources": [self.catalog]}
        return make(INSTALL_PLAN, self.plan_name, self.namespace, spec=spec, status=status)

    def deployment_spec(self):
        labels = {"name": self.name}
        template = {"metadata": {"labels": labels}, "spec": pod_spec(f"example/{self.name}:{self.version}")}
        return {"selector": {"matchLabels": labels}, "template": template}

    def csv(self, phase="Succeeded", spec=None, labels=None, **status):
        deployments = [{"name": self.name, "spec": self.deployment_spec()}]
        own = {
            "displayName": self.name,
            "version": self.version,
            "installModes": [{"type": "AllNamespaces", "supported": True}],
            "install": {"strategy": "deployment", "spec": {"deployments": deployments}},
        }
        fields = {"spec": own | (spec or {}), "status": {"phase": phase, **status}}
        return make(CSV, self.csv_name, self.namespace, labels, **fields)

    def copied_csv(self):
        return self.csv(labels={"olm.copiedFrom": "operators"}, reason="Copied")

    def made_by_olm(self, kind, name, namespace="", **fields):
        owner = {"olm.owner": self.csv_name, "olm.owner.kind": CSV.name}
        return make(kind, name, namespace, owner | {"olm.owner.namespace": self.namespace}, **fields)

    def deployment(self):
        return self.made_by_olm(kinds.DEPLOYMENT, self.name, self.namespace, spec=self.deployment_spec())

    def installed(self, *conditions):
        subscription = self.resolved(*conditions, installedCSV=self.csv_name, state="AtLatestKnown")
        return [subscription, self.install_plan(), self.csv(), self.deployment()]

    def awaiting_approval(self):
        return [self.resolved(state="UpgradePending"), self.install_plan("RequiresApproval", approved=False)]
