"""What a user has hung on OLM's own objects, under Kubernetes' real garbage collector."""

import re

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, OLM_CONFIG, OPERATOR_GROUP, PACKAGES_API
from tests.engine.running.test_permissions import CHANGE, READ
from tests.support.access import grant
from tests.support.advice import paste
from tests.support.cluster import DEFAULT_CATALOG, OLM_OPERATOR, SERVER, SERVER_CSV, eventually
from tests.support.custom_releases import copy_releases, edited
from tests.support.operators import make, namespace

ROLE = kinds.CLUSTER_ROLE.ref("system:controller:operator-lifecycle-manager")
GROUP = OPERATOR_GROUP.ref("global-operators", "operators")
POLICY = kinds.NETWORK_POLICY.ref("olm-operator", "olm")
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def hang(cluster, name, where, *owners):
    """A Secret and a claim, made as a user would."""
    references = [
        {
            "apiVersion": ref.api_version,
            "kind": ref.kind,
            "name": ref.name,
            "uid": cluster.get(ref)["metadata"]["uid"],
        }
        for ref in owners
    ]
    metadata = {"ownerReferences": references}
    objects = [
        make(kinds.SECRET, name, where, metadata=metadata, stringData={"key": "value"}),
        make(kinds.VOLUME_CLAIM, name, where, metadata=metadata, spec=CLAIM),
    ]
    # No controller here would take the finalizer off an unused claim.
    cluster.api.patch(Ref.of(cluster.add(*objects)), {"metadata": {"finalizers": None}})
    return list(map(Ref.of, objects))


def named(report, code):
    findings = (each for each in report.json["findings"] if each["code"] == code)
    return {Ref.from_document(ref) for each in findings for ref in each.get("affects", ())}


def owners_after_collection(cluster, refs):
    """Once the garbage collector has taken a newer object, it has seen these. A lost one is left out."""
    owner = Ref.of(cluster.add(make(kinds.CONFIG_MAP, "probe", "default")))
    probe, _ = hang(cluster, "probe", "default", owner)
    cluster.api.delete(owner)
    eventually(lambda: cluster.get(probe) is None)
    found = {ref: obj["metadata"] for ref in refs if (obj := cluster.get(ref))}
    return {
        ref: [each["kind"] for each in metadata.get("ownerReferences", ())]
        for ref, metadata in found.items()
        if "deletionTimestamp" not in metadata
    }


def test_an_upgrade_and_its_rollback_spare_what_the_pruned_objects_own(small, tmp_path):
    without_catalog = edited(small.source, "v0.46.0", tmp_path, lambda objects: objects.pop(DEFAULT_CATALOG))
    small.source = copy_releases(without_catalog, small.source, "v0.18.3")
    small.install("v0.18.3").add(namespace("team"))
    of_csv, of_catalog = hang(small, "csv", "olm", SERVER_CSV), hang(small, "catalog", "olm", DEFAULT_CATALOG)
    assert named(small.report("plan", "v0.46.0"), "kept") == set(of_catalog)
    assert named(small.report("upgrade", "v0.46.0", "--yes"), "kept") == set(of_catalog)
    assert small.get(DEFAULT_CATALOG) is None

    later = [
        *hang(small, "policy", "olm", POLICY),
        *hang(small, "config", "team", OLM_CONFIG.ref("cluster")),
        *hang(small, "crd", "team", kinds.CRD.ref(OLM_CONFIG.resource)),
    ]
    assert named(small.report("rollback", "--yes"), "kept") == set(later)
    assert small.get(POLICY) is small.get(kinds.CRD.ref(OLM_CONFIG.resource)) is None
    expected = {ref: [] for ref in (*of_catalog, *later)} | {ref: [CSV.name] for ref in of_csv}
    assert owners_after_collection(small, expected) == expected


def test_a_renders_script_and_an_account_that_may_not_list_secrets_spare_them_too(small):
    small.install("v0.31.0").olm("upgrade", "v0.46.0", "--yes")
    deny_all = kinds.NETWORK_POLICY.ref("default-deny-all-traffic", "olm")
    mine = [*hang(small, "policy", "olm", POLICY), *hang(small, "deny", "olm", deny_all)]
    chores = small.olm("render", "v0.31.0", "--from-cluster", "--allow=downgrade").err
    paste(small, re.search(r"kubectl delete .*default-deny.*", chores)[0])
    limited = grant(small, *READ, *CHANGE)
    small.olm("rollback", "--yes", KUBECONFIG=limited)
    assert small.get(POLICY) is None
    assert owners_after_collection(small, mine) == {ref: [] for ref in mine}


def test_an_uninstall_spares_what_it_can_and_names_the_rest(small):
    small.install("v0.31.0").add(namespace("team"))
    outside = [ROLE, PACKAGES_API, kinds.CRD.ref(CSV.resource), kinds.NAMESPACE.ref("olm")]
    spared = [ref for n, owner in enumerate(outside) for ref in hang(small, f"n{n}", "team", owner)]
    inside = [[SERVER_CSV], [SERVER], [OLM_OPERATOR], [SERVER_CSV, kinds.NAMESPACE.ref("team")]]
    inside.append([kinds.API_SERVICE.ref("v1.apps")])
    doomed = [ref for n, owners in enumerate(inside) for ref in hang(small, f"n{n}", "olm", *owners)]
    with small.writing_nothing():
        refusal = small.report("uninstall", "--yes", expect=1)
    assert set(refusal.codes("error")) == {"namespace-not-empty"}
    assert named(refusal, "namespace-not-empty") == set(doomed)
    assert named(refusal, "kept") == set(spared)

    small.olm("uninstall", "--yes", "--skip=Namespace/olm")
    assert small.get(SERVER_CSV) is small.get(ROLE) is None
    assert owners_after_collection(small, [*spared, *doomed]).keys() == {*spared, *doomed}


def test_the_rollback_of_an_install_spares_what_olm_came_to_own(small):
    small.olm("install", "v0.31.0", "--yes")
    small.add(namespace("team"))
    mine = [*hang(small, "csv", "olm", SERVER_CSV), *hang(small, "role", "team", ROLE)]
    shared = hang(small, "shared", "operators", GROUP, kinds.NAMESPACE.ref("team"))
    small.olm("rollback", "--yes")
    assert small.get(ROLE) is None
    owners = owners_after_collection(small, [*mine, *shared])
    assert [owners[ref] for ref in mine] == [[]] * len(mine)
    # The collector may keep the reference to an owner whose kind is gone too.
    assert all("Namespace" in owners[ref] for ref in shared)
