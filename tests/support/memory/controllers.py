"""Just enough of Kubernetes' and OLM's controllers for a run's gates. They act at once."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import checksum, dig, is_owned_by, labels_of, name_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, PACKAGES_API, PACKAGESERVER
from kubectl_olm.sandbox import simulated_olm
from tests.support.cluster import SERVER, SERVER_CSV
from tests.support.operators import make


def reconcile(store, crashing):
    def set_status(obj, **status):
        if obj.get("status") != status:
            store.save(obj | {"status": status})

    def crashes(spec):
        return any(word in spec["containers"][0]["image"] for word in crashing)

    def runs(name):
        return dig(store.objects.get(kinds.DEPLOYMENT.ref(name, "olm")), "status", "availableReplicas")

    def roll(deployment):
        template, ref, wanted = (
            deployment["spec"]["template"],
            Ref.of(deployment),
            deployment["spec"].get("replicas", 1),
        )
        pods = [
            kinds.POD.ref(f"{ref.name}-{checksum(template)[:5]}-{each}", ref.namespace)
            for each in range(wanted)
        ]
        for other in store.all(kinds.POD):
            if is_owned_by(other, ref.kind, ref.name) and Ref.of(other) not in pods:
                store.delete(Ref.of(other))
        for pod in (each for each in pods if each not in store.objects):
            metadata = {"ownerReferences": [ref.document() | {"uid": uid_of(deployment)}]}
            made = make(
                kinds.POD, pod.name, pod.namespace, labels_of(template), metadata, spec=template["spec"]
            )
            store.save(store.update(made, "kube-controller-manager"))
        ready = 0 if crashes(template["spec"]) else wanted
        set_status(deployment, replicas=wanted, updatedReplicas=wanted, availableReplicas=ready)

    def install(csv):
        wanted = simulated_olm.packageserver_deployment(csv)
        service = make(
            kinds.API_SERVICE,
            PACKAGES_API.name,
            labels=labels_of(wanted),
            spec={"service": {"namespace": "olm"}},
        )
        if labels_of(store.objects.get(SERVER)) != labels_of(wanted):
            store.save(store.update(wanted, "olm"))
        if PACKAGES_API not in store.objects:
            store.save(store.update(service, "olm"))
        roll(store.objects[SERVER])
        set_status(csv, phase="Succeeded" if runs(PACKAGESERVER) else "Installing")

    for crd in store.all(kinds.CRD):
        set_status(crd, conditions=[{"type": "Established", "status": "True"}])
    for deployment in store.all(kinds.DEPLOYMENT):
        roll(deployment)
    if runs("olm-operator") and SERVER_CSV in store.objects:
        install(store.objects[SERVER_CSV])
    for service in store.all(kinds.API_SERVICE):
        set_status(
            service,
            conditions=[
                {
                    "type": "Available",
                    "status": str(name_of(service) == PACKAGES_API.name and bool(runs(PACKAGESERVER))),
                }
            ],
        )
    for catalog in store.all(CATALOG) if runs("catalog-operator") else ():
        set_status(catalog, connectionState={"lastObservedState": "READY"})
    for pod in store.all(kinds.POD):
        is_up = not crashes(pod["spec"])
        state = {"name": pod["spec"]["containers"][0]["name"], "ready": is_up, "imageID": "pulled"}
        state |= {} if is_up else {"restartCount": 3, "lastState": {"terminated": {"exitCode": 2}}}
        set_status(pod, conditions=[{"type": "Ready", "status": str(is_up)}], containerStatuses=[state])
