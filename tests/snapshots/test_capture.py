import base64

import pytest

from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.recorded import recording
from kubectl_olm.kube.recorded.recorder import Recorder
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read
from kubectl_olm.olm.health.packages_api import certificate_ref
from kubectl_olm.olm.kinds import PACKAGE
from kubectl_olm.sandbox import pki
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from kubectl_olm.snapshots.capture import Scope, capture
from tests.support import judge, operators
from tests.support.access import READ, grant, rule
from tests.support.bundles import bundle, catalog_text, series
from tests.support.cluster import eventually
from tests.support.operators import Operator, make

TEN = (
    "0.15.0",
    "v0.17.0",
    "v0.18.3",
    "v0.20.0",
    "v0.22.0",
    "v0.25.0",
    "v0.28.0",
    "v0.31.0",
    "v0.35.0",
    "v0.46.0",
)
PAY = Operator("pay", "team")


def assert_same(cluster, file, *commands, **variables):
    """The snapshot is read with no kubeconfig."""
    for words in map(str.split, commands):
        live = cluster.report(*words, expect=None, **variables)
        saved = cluster.report(*words, "--snapshot", file, expect=None, KUBECONFIG=None)
        assert (judge.differences(live.json, saved.json), saved.code) == ([], live.code), words


@pytest.mark.shared_material
@pytest.mark.parametrize("tag", TEN)
def test_plans_are_the_same(cluster, tmp_path, tag):
    cluster.install(tag, "apply" if tag in TEN[:4] else "create").olm("snapshot", "--to", tmp_path / "s")
    assert_same(cluster, tmp_path / "s", "plan v0.46.0", "plan v0.31.0")


def with_an_operator(cluster, **subscription):
    (definition,) = bundle("pay").others
    csv = PAY.csv(spec={"customresourcedefinitions": bundle("pay").csv["spec"]["customresourcedefinitions"]})
    cluster.install("v0.28.0").add(operators.namespace("team"), operators.group("team"), definition)
    backdate_crds(cluster.sandbox)
    cluster.add(PAY.resolved(installedCSV=PAY.csv_name, state="AtLatestKnown", **subscription), csv)
    return defined_kind(definition)


def test_every_reading_command_is_the_same_and_nothing_is_written(small, tmp_path):
    kind, file = with_an_operator(small), tmp_path / "s"
    small.add(PAY.install_plan(), PAY.deployment(), make(kind, "mine", "team", spec={"size": "big"}))
    eventually(lambda: small.get(Ref.of(PAY.deployment()))["status"].get("availableReplicas"))
    small.behaviour.packages = [
        operators.package("pay", stable="1.0.0"),  # of a newer head, `doctor` would speak after a while
        operators.package("pay", "other", a="2"),
    ]
    bundles = [
        bundle("pay"),
        *series("pay", "1.0.0", "1.1.0", "1.2.0", fields={"size": {"type": "integer"}})[1:],
    ]
    (tmp_path / "catalog.json").write_text(catalog_text(bundles, inline=True))
    catalog = f"--read-catalog={PAY.catalog}={tmp_path / 'catalog.json'}"
    expired = pki.issue("packageserver", days=-3).certificate_pem
    small.api.patch(certificate_ref("olm"), {"data": {"tls.crt": base64.b64encode(expired).decode()}})
    with small.writing_nothing():
        taken = small.report("snapshot", "--to", file, catalog).json
    assert (taken["objects"]["Pay"], taken["packages"]) == (1, 1)
    assert [each["evidence"] for each in taken["findings"]] == [
        ["catalog olm/other could not be read (it has no ready pod)"]  # which `--catalog other` would need
    ]
    assert file.stat().st_mode & 0o077 == 0
    assert_same(small, file, "status", "doctor", "doctor pay", "packages", "packages -n team", "history")
    assert small.report("doctor", "--snapshot", file, expect=1).codes("error") == ["bad-certificate"]
    plan = small.report("operator", "plan", "pay", catalog, expect=1)
    (tmp_path / "catalog.json").unlink()
    assert "data-loss" in plan.codes("error")
    assert small.report("operator", "plan", "pay", "--snapshot", file, expect=1).json == plan.json
    assert "rehearse v0.31.0" in small.olm("plan", "v0.31.0", "--snapshot", file).out

    taken = small.report("snapshot", "--to", file, "--no-logs", "--no-custom-resources").json
    assert ("Pay" in taken["objects"], taken["logs"]) == (False, 0)


def test_partial_permissions_give_a_snapshot_that_says_so(small, tmp_path):
    with_an_operator(small)
    limited = grant(small, rule(READ, groups=("operators.coreos.com", "apps")), namespace="team")
    taken = small.report("snapshot", "--to", tmp_path / "s", "-n", "team", KUBECONFIG=limited)
    assert "Subscription (forbidden): cluster-wide" in " ".join(taken.finding("cannot-read")["evidence"])
    assert taken.json["objects"]["Subscription"] == 1
    assert_same(small, tmp_path / "s", "status", "operator list -n team", KUBECONFIG=limited)


@pytest.mark.real_releases
@pytest.mark.parametrize("form", ["yaml", "json"])
def test_what_kubectl_prints_is_read(cluster, tmp_path, form):
    cluster.install("v0.28.0").add(
        operators.namespace("team"), operators.group("team"), *PAY.awaiting_approval()
    )
    (tmp_path / "dump").write_text(
        cluster.kubectl("get", "olm,deployments", "-A", "-o", form, f"--cache-dir={tmp_path}/cache")
    )
    told = cluster.report("doctor", "--snapshot", tmp_path / "dump", KUBECONFIG=None)
    assert told.codes("error", "warning") == ["cannot-read", "approval-pending"]
    assert cluster.report("status", "--snapshot", tmp_path / "dump", expect=1).json["version"] == "v0.28.0"


def test_the_lists_of_the_whole_cluster_do_not_grow_with_its_operators(memory, monkeypatch):
    """Each goes through all that is recorded of its kind, so the time would grow with the square."""
    lists, items, counts = [], Recorder.items, []

    def counted(self, kind, namespace="", *more, **settings):
        lists.extend([] if namespace or kind == PACKAGE else [kind.name])  # those come from catalogs
        return items(self, kind, namespace, *more, **settings)

    monkeypatch.setattr(Recorder, "items", counted)
    memory.install("v0.31.0")
    for number in range(3):
        team = f"team-{number}"
        memory.add(operators.namespace(team), operators.group(team), *Operator(team, team).installed())
        lists.clear()
        capture(memory.api, {}, Scope())
        counts.append(sorted(lists))
    assert counts[0] == counts[2] != []


def test_a_list_of_one_name_looks_at_no_other_object(monkeypatch):
    """Each operator asks for its package, so the time would grow with the square."""
    recorded, seen = recording.Recording(address=None, taken=0), []
    recorded.add(PACKAGE.ref(name, "olm").bare_object() for name in ("audit", "pay", "vault"))
    monkeypatch.setattr(recording, "is_selected", lambda obj, *_: seen.append(obj) or True)
    found = recorded.selected(Read(PACKAGE.ref("", "olm"), "", "metadata.name=pay"))
    assert found == seen == [PACKAGE.ref("pay", "olm").bare_object()]
