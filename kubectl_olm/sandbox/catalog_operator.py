"""Stands in for catalog-operator: each new pod of it reconnects to every catalog."""

import time

from kubectl_olm.cluster.api import Api
from kubectl_olm.model.objects import Obj, dig, name_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import timestamp
from kubectl_olm.model.workloads import Controller
from kubectl_olm.sandbox.behaviour import Behaviour
from kubectl_olm.sandbox.mirror import Mirror, version_run_by


def tend_catalog(api: Api, mirror: Mirror, behaviour: Behaviour, catalog: Obj) -> None:
    for pod in mirror.running(Controller.CATALOG)[:1]:
        state = "TRANSIENT_FAILURE" if version_run_by(pod) in behaviour.breaks_catalogs else "READY"
        wanted = {"lastObservedState": state, "address": f"{name_of(pod)}.invalid:50051"}
        if any(dig(catalog, "status", "connectionState", key) != value for key, value in wanted.items()):
            status = {"connectionState": wanted | {"lastConnect": timestamp(time.time())}}
            mirror.note(api.patch(Ref.of(catalog), {"status": status}, "status"))
