"""A made-up operator for the demo, at the first of its versions. Its images do not exist."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.sandbox.sandbox import Sandbox, internal_api
from kubectl_olm.sandbox.simulated_operators import BundleContents, OperatorControllers

PACKAGE, VERSIONS = "queue", ("1.0.0", "1.1.0", "1.2.0")
_NAMESPACE, _START_SECONDS = "team", 120


def image_of(version: str) -> str:
    return f"example/{PACKAGE}:{version}"


@contextmanager
def running_sample_operator(sandbox: Sandbox, catalog_file: Path) -> Iterator[None]:
    """Writes its catalog, and yields once its second version waits for approval."""
    bundles = list(map(_bundle, VERSIONS, (None, *VERSIONS)))
    catalog_file.write_text("\n".join(map(json.dumps, _catalog(bundles))))
    source = {"name": PACKAGE, "channel": "stable", "source": "main", "sourceNamespace": _NAMESPACE}
    with ExitStack() as cleanup:
        api = internal_api(cleanup, sandbox.control_plane, "demo")
        api.create(kinds.NAMESPACE.ref(_NAMESPACE).bare_object())
        for kind, name, spec in (
            (OPERATOR_GROUP, "group", {"targetNamespaces": [_NAMESPACE]}),
            (CATALOG, "main", {"sourceType": "grpc"}),
            (SUBSCRIPTION, PACKAGE, source | {"installPlanApproval": "Manual"}),
        ):
            api.create(kind.ref(name, _NAMESPACE).bare_object() | {"spec": spec})
        controllers = OperatorControllers(partial(internal_api, cleanup, sandbox.control_plane))
        controllers.bundles[_NAMESPACE] = bundles
        controllers.reconcile()
        api.patch(Ref.of(next(iter(api.items(INSTALL_PLAN, _NAMESPACE)))), {"spec": {"approved": True}})
        cleanup.enter_context(controllers.in_the_background())
        deadline = time.monotonic() + _START_SECONDS
        while dig(api.get(CSV.ref(bundles[0].name, _NAMESPACE)), "status", "phase") != "Succeeded":
            if time.monotonic() > deadline:
                raise OlmError("the demo's operator did not start")
            time.sleep(0.1)
        yield


def _bundle(version: str, replaces: str | None) -> BundleContents:
    labels, pod = {"app": PACKAGE}, {"containers": [{"name": "manager", "image": image_of(version)}]}
    deployment = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    spec = {
        "displayName": PACKAGE,
        "version": version,
        "installModes": [{"type": "OwnNamespace", "supported": True}],
        "install": {
            "strategy": "deployment",
            "spec": {"deployments": [{"name": PACKAGE, "spec": deployment}]},
        },
        **({"replaces": f"{PACKAGE}.v{replaces}"} if replaces else {}),
    }
    csv = CSV.ref(f"{PACKAGE}.v{version}", _NAMESPACE).bare_object() | {"spec": spec}
    return BundleContents(package=PACKAGE, csv=csv)


def _catalog(bundles: list[BundleContents]) -> Iterator[Obj]:
    entries = [{"name": each.name, "replaces": each.csv["spec"].get("replaces", "")} for each in bundles]
    yield {"schema": "olm.package", "name": PACKAGE, "defaultChannel": "stable"}
    yield {"schema": "olm.channel", "package": PACKAGE, "name": "stable", "entries": entries}
    for each in bundles:
        data = base64.b64encode(json.dumps(each.csv).encode()).decode()
        properties = [each.package_property, {"type": "olm.bundle.object", "value": {"data": data}}]
        yield {"schema": "olm.bundle", "package": PACKAGE, "name": each.name, "properties": properties}
