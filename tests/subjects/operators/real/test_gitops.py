"""Operators at the versions that files name: by `sync`, and by the Job beside a tool that applies them."""

import json
import threading
from contextlib import contextmanager

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import containers, dig, is_true, name_of
from kubectl_olm.olm.kinds import OPERATOR_GROUP, SUBSCRIPTION
from tests.support.bundles import series
from tests.support.cluster import eventually, finished, spawn, writes
from tests.support.environment import ROOT
from tests.support.operator_commands import assert_runs, with_rbac
from tests.support.operators import make
from tests.support.real_cluster import IMAGE, PATIENCE, offer_plugin_image
from tests.support.shared_namespaces import needing
from tests.support.subscription_files import results, wanted, write_files

VERSIONS = ("1.0.0", "1.1.0", "1.2.0", "1.3.0")
CATALOG = "olm/test"
ACCOUNT = "system:serviceaccount:kubectl-olm:kubectl-olm-sync"


def test_sync_installs_configures_and_upgrades(real, tmp_path):
    app = [needing(each, "db", ">=1.0.0") for each in series("app", *VERSIONS[:2])]
    real.install("v0.31.0").catalog(*app, *series("db", *VERSIONS))
    eventually(lambda: all({"app", "db"} <= real.packages() for _ in range(12)), PATIENCE)
    group = make(OPERATOR_GROUP, "mine", "team", spec={"targetNamespaces": ["team"]})
    files = write_files(tmp_path / "git", group, make(kinds.NAMESPACE, "team", labels={"tier": "gold"}))

    def sync(*subscriptions, expect=0):
        write_files(tmp_path / "git", *subscriptions)
        return real.report("operator", "sync", files, "--yes", "--soak=0s", expect=expect)

    def variables():
        pod = real.get(kinds.DEPLOYMENT.ref("app", "team"))["spec"]["template"]["spec"]
        return {each["name"]: each.get("value") for each in containers(pod)[0]["env"] if each["name"] in "AB"}

    def app_with(**values):
        config = {"env": [{"name": name, "value": value} for name, value in values.items()]}
        return wanted(
            "app", "1.0.0", catalog=CATALOG, config=config | {"resources": {"limits": {"cpu": "0.5"}}}
        )

    done = sync(app_with(A="1"), wanted("db", "1.1.0", catalog=CATALOG))
    assert list(results(done).items()) == [("db", "installed"), ("app", "installed")]
    assert_runs(real, "db", "1.1.0"), assert_runs(real, "app", "1.0.0")
    assert list(map(name_of, real.api.items(OPERATOR_GROUP, "team"))) == ["mine"]
    assert real.get(kinds.NAMESPACE.ref("team"))["metadata"]["labels"]["tier"] == "gold"
    with real.writing_nothing():
        assert set(results(sync()).values()) == {"unchanged"}

    done = sync(app_with(B="2"), wanted("db", "1.2.0", catalog=CATALOG))
    assert (results(done), variables()) == ({"db": "upgraded", "app": "configured"}, {"B": "2"})
    assert_runs(real, "db", "1.2.0"), assert_runs(real, "app", "1.0.0")
    real.olm("operator", "rollback", "app", "--yes")
    assert variables() == {"A": "1"}


def apply_with_kubectl(real, file):
    real.plane.kubectl(
        "apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", file
    )


def apply_with_flux(real, file):
    with file.open() as stdin:
        return finished(spawn([ROOT / ".tools/flux"], real.environment(), stdin=stdin)).out.split()


@contextmanager
def applied_again_and_again(real, apply, file):
    """Yields the objects that Flux found out of sync."""
    stop, drifted = threading.Event(), []

    def loop():
        while not stop.wait(2):
            drifted.extend(apply(real, file) or ())

    apply(real, file)
    (thread := threading.Thread(target=loop)).start()
    try:
        yield drifted
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    "apply", [apply_with_kubectl, pytest.param(apply_with_flux, marks=pytest.mark.thorough)]
)
def test_the_job_follows_the_files_that_a_tool_applies(real, tmp_path, apply):
    if apply is apply_with_flux and not (ROOT / ".tools/flux").exists():
        pytest.skip("make test-gitops builds Flux's library")
    real.install("v0.31.0").catalog(*(each.edited(with_rbac) for each in series("db", *VERSIONS))).team(
        "team"
    )
    offer_plugin_image(real)
    rendered = real.olm("render", "--operators", "--schedule=@hourly", "--soak=0s", "--image", IMAGE).out

    def job_after(version, name):
        (file := tmp_path / "all.yaml").write_text(
            f"{rendered}---\n{json.dumps(wanted('db', version, catalog=CATALOG))}"
        )
        with applied_again_and_again(real, apply, file) as drifted, real.audited() as events:
            real.kubectl("create", "job", name, "--from=cronjob/kubectl-olm-sync", "-n=kubectl-olm")
            job = kinds.JOB.ref(name, "kubectl-olm")
            eventually(
                lambda: any(is_true(real.get(job), end) for end in ("Complete", "Failed")), PATIENCE * 2
            )
        (pod,) = real.api.items(kinds.POD, "kubectl-olm", f"job-name={name}")
        own = [each for each in events if each["user"]["username"] == ACCOUNT]
        assert own and not [each["requestURI"] for each in own if dig(each, "responseStatus", "code") == 403]
        targets = [each["objectRef"] for each in writes(own) if "objectRef" in each]
        assert {each.get("subresource") for each in targets if each["resource"] == SUBSCRIPTION.plural} <= {
            "status"
        }
        message = json.loads(dig(pod["status"]["containerStatuses"][0], "state", "terminated", "message"))
        assert (is_true(real.get(job), "Complete"), drifted) == (not message["findings"], []), message
        return message["state"], message["operators"]

    assert job_after("1.0.0", "first") == ("upgraded", {"team/db": "installed"})
    assert job_after("1.2.0", "second") == ("upgraded", {"team/db": "upgraded"})
    assert real.pending_plan("db", "team")["spec"]["clusterServiceVersionNames"] == ["db.v1.3.0"]
    assert_runs(real, "db", "1.2.0")
    real.behaviour.crashing.add("example/db:1.3.0")
    assert job_after("1.3.0", "third") == ("rolled-back", {"team/db": "rolled-back"})
    assert job_after("1.3.0", "fourth") == ("refused", {"team/db": "refused"})
    assert [run["to"] for run in real.report("history", "--all").json["runs"]].count("1.3.0") == 1
    assert dig(real.subscription("db", "team"), "status", "installedCSV") == "db.v1.2.0"
    assert_runs(real, "db", "1.2.0")
