"""Subscriptions as users keep them in Git."""

from kubectl_olm.manifests.serialize import manifests_text
from kubectl_olm.olm.kinds import SUBSCRIPTION
from tests.support.operators import make


def wanted(package, version, namespace="team", catalog=None, **more):
    """Its catalog is by default that of its namespace's name, in that namespace."""
    place, _, name = (catalog or f"{namespace}/{namespace}").partition("/")
    spec = {"name": package, "channel": "stable", "source": name, "sourceNamespace": place}
    spec |= {"installPlanApproval": "Manual"} | ({"startingCSV": f"{package}.v{version}"} if version else {})
    return make(SUBSCRIPTION, package, namespace, spec=spec | more)


def write_files(folder, *objects):
    """One for each. Returns the flag that names them."""
    folder.mkdir(exist_ok=True)
    for obj in objects:
        (folder / f"{obj['metadata']['name']}.yaml").write_text(manifests_text([obj]))
    return f"--filename={folder}"


def results(result):
    return {each["name"]: each["result"] for each in result.json["items"]}
