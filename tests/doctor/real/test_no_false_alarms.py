"""`doctor` in a loop, while everything goes well."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from kubectl_olm.base.clock import timestamp
from kubectl_olm.doctor.report import diagnose_cluster
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.objects import labels_of
from kubectl_olm.olm.health.packages_api import certificate_ref
from kubectl_olm.olm.kinds import OPERATOR_GROUP
from tests.support.advice import follow
from tests.support.bundles import bundle
from tests.support.cluster import CATALOG_OPERATOR, OLM_OPERATOR, SERVER_CSV, eventually
from tests.support.mesh import add_proxy, injecting
from tests.support.operators import make
from tests.support.real_cluster import PATIENCE


@contextmanager
def never_an_error(cluster):
    done = threading.Event()

    def watch():
        reports = []
        while not done.wait(0.3):
            reports.append(diagnose_cluster(cluster.api, None, None).findings)
        return reports

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield
        finally:
            done.set()
    seen = {
        finding
        for findings in watching.result()
        for finding in findings
        if finding.ref not in cluster.orphaned
    }
    assert seen, "it never saw anything under way"
    assert not errors(seen), "\n".join(each.message for each in errors(seen))


def is_quiet(cluster):
    return eventually(lambda: cluster.report("doctor", expect=None).json == {"findings": []}, PATIENCE)


@pytest.mark.thorough
def test_an_install_several_hops_and_an_upgrade_of_olm(real):
    hops = [bundle("etcd", f"1.{n}.0", replaces=n and f"1.{n - 1}.0", webhook=True) for n in range(4)]
    real.install("v0.25.0")
    with never_an_error(real):
        real.catalog(*hops, bundle("vault"), inline=False).subscribe("vault").running("vault")
        real.olm("upgrade", "v0.31.0", "--yes")
        real.subscribe("etcd", starting="1.0.0").running("etcd", "1.3.0")
        real.olm("rollback", "--yes")
        real.olm("upgrade", "v0.46.0", "--yes")
    assert is_quiet(real)  # nor of flapping


def test_an_upgrade_of_olm_by_hand(real):
    real.install("v0.31.0").catalog(bundle("etcd", webhook=True)).subscribe("etcd").running("etcd")
    with never_an_error(real):
        for name in ("crds.yaml", "olm.yaml"):
            real.kubectl("apply", "--server-side", "--force-conflicts", "-f", real.source / "v0.46.0" / name)
        eventually(lambda: real.report("status", expect=None).json["healthy"], PATIENCE)
        assert is_quiet(real)


def take_packageservers_port(pod):
    """As a proxy does, which also answers the probes."""
    if labels_of(pod).get("app") != "packageserver":
        return []
    server = {key: value for key, value in pod["spec"]["containers"][0].items() if not key.endswith("Probe")}
    server["command"] = [word.replace("5443", "5444") for word in server["command"]]
    return [{"op": "replace", "path": "/spec/containers/0", "value": server}, add_proxy("-")]


@pytest.mark.thorough
def test_advice_about_olm_itself(real):
    def only(code):
        def findings():
            found = real.report("doctor", expect=None).json["findings"]
            return [(each["code"], each["severity"]) for each in found] == [(code, "error")] and found

        return eventually(findings, PATIENCE)[0]

    real.install("v0.31.0").add(make(OPERATOR_GROUP, "another", "olm"))
    follow(real, only("too-many-operator-groups"))
    assert real.get(OPERATOR_GROUP.ref("olm-operators", "olm"))
    assert is_quiet(real)

    real.api.patch(CATALOG_OPERATOR, {"spec": {"replicas": 0}})
    follow(real, only("not-rolled-out"))
    assert is_quiet(real)

    with injecting(real, "olm", take_packageservers_port):
        real.kubectl("delete", "pods", "-n", "olm", "-l", "app=packageserver")
        finding = only("packages-api-unreachable")
        assert "the sidecar istio-proxy" in finding["message"]
        follow(real, finding)
        assert is_quiet(real)

    # packageserver dies of this certificate, so its CSV waits in Installing, and does not look at the Secret.
    certificate = certificate_ref("olm")
    real.api.patch(OLM_OPERATOR, {"spec": {"replicas": 0}})
    eventually(lambda: not list(real.api.items(kinds.POD, "olm", "app=olm-operator")))
    real.api.patch(certificate, {"data": {"tls.crt": base64.b64encode(b"damaged").decode()}})
    real.kubectl("delete", "pods", "-n", "olm", "-l", "app=packageserver")
    real.api.patch(
        SERVER_CSV,
        {"status": {"phase": "Installing", "lastTransitionTime": timestamp(real.api.now())}},
        "status",
    )
    real.api.patch(OLM_OPERATOR, {"spec": {"replicas": 1}})
    follow(real, only("bad-certificate"))
    assert real.report("status").json["healthy"]
