"""Stands in for catalog-operator: each new pod of it reconnects to every catalog."""

import time

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import Obj, dig, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.sandbox.behaviour import Behaviour
from kubectl_olm.sandbox.watch_cache import WatchCache, version_run_by


def tend_catalog(api: Api, cache: WatchCache, behaviour: Behaviour, catalog: Obj) -> None:
    for pod in cache.running(Controller.CATALOG)[:1]:
        state = "TRANSIENT_FAILURE" if version_run_by(pod) in behaviour.breaks_catalogs else "READY"
        wanted = {"lastObservedState": state, "address": f"{name_of(pod)}.invalid:50051"}
        if any(dig(catalog, "status", "connectionState", key) != value for key, value in wanted.items()):
            status = {"connectionState": wanted | {"lastConnect": timestamp(time.time())}}
            cache.note(api.patch(Ref.of(catalog), {"status": status}, "status"))
