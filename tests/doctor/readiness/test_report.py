import json

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import OPENSHIFT_NAMESPACE, OPERATOR_CONDITION
from kubectl_olm.olm.v1 import CLUSTER_EXTENSION
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.support import operators
from tests.support.bundles import catalog_text, series
from tests.support.custom_releases import edited, in_namespace
from tests.support.operators import Operator, make

OLD_BUDGET = {"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "a"}}


def install(cluster, name, *manifests, targets=None, csv=None, marks=None, **subscription):
    operator = Operator(name, name)
    resources = (
        {"kind": each.kind, "name": each.name, "group": each.group, "version": each.version}
        for each in map(Ref.of, [operator.csv(), *manifests])
    )
    steps = [
        {
            "resolving": operator.csv_name,
            "status": "Created",
            "resource": each | {"sourceName": "a", "sourceNamespace": "b"},
        }
        for each in resources
    ]
    made = operator.csv(spec=csv)
    made["metadata"]["annotations"] = marks or {}
    cluster.add(operators.namespace(name), operators.group(name, targets=targets), made)
    cluster.add(
        operator.resolved(installedCSV=operator.csv_name, **subscription), operator.install_plan(plan=steps)
    )
    return operator


def verdicts(result):
    return {
        each["name"]: (each["ready"], [found["code"] for found in each["findings"]])
        for each in result.json["operators"]
    }


def test_a_newer_kubernetes(small, tmp_path):
    small.install("v0.31.0")
    rules = [{"apiGroups": ["policy"], "resources": ["podsecuritypolicies"], "verbs": ["use"]}]
    rights = {
        "strategy": "deployment",
        "spec": {"clusterPermissions": [{"serviceAccountName": "a", "rules": rules}]},
    }
    later = make(kinds.Kind("networking.k8s.io/v1beta1", "ServiceCIDR", ""), "a")
    install(small, "fine", make(kinds.ROLE, "a") | {"apiVersion": "rbac.authorization.k8s.io/v1beta1"})
    install(small, "old", OLD_BUDGET)
    install(small, "later", later)
    install(small, "rights", csv={"install": rights})
    install(small, "young", csv={"minKubeVersion": "1.36.0"})
    small.remove(install(small, "unseen").install_plan())
    bundles = series("old", "1.0.0", "1.1.0", "1.2.0", "1.3.0")
    bundles[1] = bundles[1].edited(lambda csv, others: others.append(OLD_BUDGET))
    (tmp_path / "catalog.json").write_text(catalog_text(bundles, inline=True))
    catalog = f"--read-catalog=operatorhubio-catalog={tmp_path}"
    with small.writing_nothing():
        result = small.report("readiness", "--kubernetes", "1.35", catalog, expect=1)
    assert verdicts(result) == {
        "fine": (True, []),
        "later": (True, []),
        "old": (
            False,
            ["api-removed", "api-removed", "fit-version"],
        ),  # 1.1.0 is on the way, and does not suit
        "rights": (True, ["api-removed"]),
        "unseen": (True, []),
        "young": (False, ["kubernetes-unsupported", "kubernetes-unsupported", "fit-version"]),
    }
    assert [each["name"] for each in result.json["operators"] if each["scheduled"] is False] == [
        "old",
        "young",
    ]
    assert ([each["firstFit"] for each in result.json["operators"]][2], result.json["olm"]["ready"]) == (
        "1.2.0",
        True,
    )
    assert small.report("readiness", catalog, expect=1).json == result.json
    further = verdicts(small.report("readiness", "--kubernetes=1.37", expect=1))
    assert [further[name][0] for name in ("later", "unseen", "young")] == [False, None, True]
    small.olm("snapshot", "--to", tmp_path / "s.gz", catalog)
    assert small.report("readiness", "--snapshot", tmp_path / "s.gz", expect=1).json == result.json
    assert (
        "1.2.0 is the first version on its path that is fit" in small.olm("readiness", catalog, expect=1).out
    )


def test_max_openshift_version_counts_only_on_openshift(small, tmp_path):
    noted = {"properties": [{"type": "olm.maxOpenShiftVersion", "value": "4.21"}]}
    marks = {"operatorframework.io/properties": json.dumps(noted)}
    install(small.install("v0.31.0"), "pay", marks=marks)
    assert verdicts(small.report("readiness", "--kubernetes=1.35")) == {"pay": (True, [])}
    edited(small.source, "v0.31.0", tmp_path, lambda objects: in_namespace(objects, OPENSHIFT_NAMESPACE))
    install(small.wipe().install("v0.31.0", source=tmp_path), "pay", marks=marks)
    assert verdicts(small.report("readiness", "--kubernetes=1.34"))["pay"][0] is True
    assert "blocks OpenShift 4.22" in small.olm("readiness", "--kubernetes=1.35", expect=1).out


def test_olm_v1(small):
    small.install("v0.31.0").add(operators.catalog("by-address") | {"spec": {"sourceType": "configmap"}})
    needs = {
        "properties": [{"type": "olm.package.required", "value": {"packageName": "db", "versionRange": ">1"}}]
    }
    install(small, "fine")
    install(
        small,
        "narrow",
        csv={"installModes": [{"type": "OwnNamespace", "supported": True}]},
        targets=["narrow"],
    )
    install(small, "needy", marks={"operatorframework.io/properties": json.dumps(needs)})
    install(small, "server", csv={"apiservicedefinitions": {"owned": [{"name": "a"}]}})
    install(small, "remote", spec={"source": "by-address"})
    changed = install(
        small, "changed", csv={"webhookdefinitions": [{}]}, targets=["changed"], spec={"config": {"env": []}}
    )
    small.add(
        make(OPERATOR_CONDITION, changed.csv_name, "changed", spec={"conditions": [{"type": "Upgradeable"}]})
    )
    result = small.report("readiness", "--olm-v1", expect=1)
    said = {
        each["name"]: " ".join(found["message"] for found in each["findings"])
        for each in result.json["operators"]
    }
    assert [name for name, (ready, _) in verdicts(result).items() if ready] == ["changed", "fine"]
    wanted = {
        "narrow": "AllNamespaces",
        "needy": "package db >1",
        "server": "APIService",
        "remote": "no image",
    }
    assert [name for name, words in wanted.items() if words not in said[name]] == []
    assert [
        each
        for each in ("cert-manager", "all namespaces", "spec.config (env)", "OperatorCondition")
        if each not in said["changed"]
    ] == []
    assert (said["fine"], "library-olm" in result.finding("olm-v1")["fix"]) == ("", True)


@pytest.mark.thorough
def test_commands_beside_olm_v1_and_with_it_alone(small):
    definition = operators.crd(CLUSTER_EXTENSION.name, CLUSTER_EXTENSION.group)
    small.add(definition | {"spec": definition["spec"] | {"scope": "Cluster"}})
    backdate_crds(small.sandbox)
    small.api.learn(small.get(Ref.of(definition)))
    extension = small.add(
        make(CLUSTER_EXTENSION, "pay", spec={"source": {"catalog": {"packageName": "pay"}}})
    )
    for command in ("status", "doctor"):
        assert "OLM v1 is" in small.report(command, expect=1).finding("not-installed")["message"]
    for words in (("operator", "list"), ("readiness",)):
        assert "OLM v1 runs pay" in small.report(*words).finding("olm-v1")["message"]
    assert small.report("upgrade", "v0.31.0", "--yes", expect=1).codes("error") == ["not-installed"]
    small.olm("uninstall", "--yes")

    small.olm("install", "v0.28.0", "--yes")
    small.behaviour.packages = [operators.package("pay", stable="1.0.0")]
    refused = small.report("operator", "install", "pay", "-n", "team", "--yes", expect=1)
    assert refused.codes("error") == ["managed-elsewhere"]
    for words in (("upgrade", "v0.31.0", "--yes"), ("doctor",), ("uninstall", "--yes")):
        small.olm(*words)
    assert small.get(Ref.of(extension)) == extension


def test_a_version_that_the_cluster_has_passed_is_refused_with_what_to_do(memory):
    refusal = memory.install("v0.31.0").report("readiness", "--openshift=4.20", expect=1).finding("failed")
    assert refusal["message"] == "this cluster is already at Kubernetes 1.34, that of OpenShift 4.21"
    assert "name a later version" in refusal["fix"]
