"""The operator commands, as tests on the real controllers use them."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.objects import containers, dig, name_of
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.kinds import CSV
from tests.support.cluster import eventually
from tests.support.operators import make
from tests.support.real_cluster import PATIENCE


def operator(cluster, *words, expect=0):
    """Runs an `operator` command with --yes, and with no soak unless one is given."""
    if words[0] == "install":
        eventually(lambda: all(words[1] in cluster.packages() for _ in range(12)), PATIENCE)  # two servers
    asks = words[0] not in ("list", "plan") and "--dry-run" not in words
    soaks = words[0] in ("install", "upgrade") and not any(word.startswith("--soak") for word in words)
    return cluster.report("operator", *words, *["--yes"] * asks, *["--soak=0s"] * soaks, expect=expect)


def assert_runs(cluster, package, version, namespace="team"):
    """Looks once: exactly that version is there, healthy, on its own image, and known to its Subscription."""
    name = f"{package}.v{version}"
    csvs = {name_of(csv): csv for csv in cluster.api.items(CSV, namespace, "!olm.copiedFrom")}
    own = {key: dig(csv, "status", "phase") for key, csv in csvs.items() if key.startswith(f"{package}.v")}
    assert own == {name: "Succeeded"}
    for deployment, spec in deployment_specs(csvs[name]).items():
        live = cluster.get(kinds.DEPLOYMENT.ref(deployment, namespace))
        images = [
            [each["image"] for each in containers(side["template"]["spec"])] for side in (spec, live["spec"])
        ]
        assert images[0] == images[1]
        assert live["status"]["readyReplicas"] == live["status"]["replicas"]
    status = cluster.subscription(package, namespace)["status"]
    assert name in (status.get("installedCSV"), status.get("currentCSV"))


def add_resource(cluster, crd, namespace="team", **spec):
    kind = defined_kind(cluster.get(kinds.CRD.ref(crd)))
    return cluster.add(make(kind, "mine", namespace, spec=spec))


def hops_of(result):
    return [(hop["to"], hop["reversible"]) for hop in result.json["hops"]]


def with_rbac(csv, others):
    """An edit that gives a bundle a ServiceAccount, RBAC permissions and a few other objects."""
    install, package = csv["spec"]["install"]["spec"], name_of(csv).partition(".")[0]
    grant = {
        "serviceAccountName": package,
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
    }
    install |= {"permissions": [grant], "clusterPermissions": [grant]}
    install["deployments"][0]["spec"]["template"]["spec"]["serviceAccountName"] = package
    reader = make(
        kinds.CLUSTER_ROLE,
        f"{package}-reader",
        labels={"version": csv["spec"]["version"]},
        rules=grant["rules"],
    )
    others += [
        make(kinds.CONFIG_MAP, f"{package}-settings", data={"version": csv["spec"]["version"]}),
        make(
            kinds.SERVICE,
            f"{package}-metrics",
            spec={"ports": [{"port": 8443}], "selector": {"name": package}},
        ),
        reader | {"apiVersion": "rbac.authorization.k8s.io/v1beta1"},  # OLM writes it as v1
    ]
