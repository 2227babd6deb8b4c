"""Supports an OLM that Helm manages. Helm creates the CRDs in a chart's `crds/`, and never updates them."""

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import patch
from kubectl_olm.kube.objects import Obj, dig, field_entries
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.merge import pending_changes
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.controllers import Controller, own_controllers
from kubectl_olm.olm.health.installation import Installation
from kubectl_olm.olm.other_owners import other_owner

HELM = "Helm"
_FIELD_MANAGER = "helm"


def only_crds_remain(snapshot: Snapshot, installation: Installation, tag: str, options: Options) -> bool:
    """Whether Helm has upgraded all that it manages to `tag`, and no flag asks to change those objects."""
    return (
        installation.managed_by == HELM
        and installation.versions == {tag}
        and len(own_controllers(snapshot)) == len(Controller)
        and not (Code.MANAGED_ELSEWHERE in options.allow or options.reset or options.image_mirrors)
    )


def without_helm_as_creator(obj: Obj) -> Obj:
    """Drops Helm from a CRD's field managers, since having created a CRD is not managing it.

    A CRD that Helm does manage, from `templates/`, has the Helm release's annotation as well.
    """
    if obj["kind"] != kinds.CRD.name:
        return obj
    entries = [entry for entry in field_entries(obj) if entry.get("manager") != _FIELD_MANAGER]
    return obj | {"metadata": obj["metadata"] | {"managedFields": entries}}


def upgrade_advice(goal: Goal, snapshot: Snapshot) -> str:
    """How to upgrade with Helm. `helm upgrade` alone may fail, or leave the old CRDs."""
    commands = [
        each for ref, obj in goal.contents.items() if (each := recreate_patch(snapshot.get(ref), obj))
    ]
    tasks = ["set the strategy Recreate, which Helm 4 cannot (no pod restarts)"] * bool(commands)
    crds = [(snapshot.get(ref), crd) for ref, crd in goal.contents.items() if kinds.CRD.matches(ref)]
    is_behind = any(live is None or pending_changes(OLM, live, crd, None) for live, crd in crds)
    if is_behind and not other_owner(without_helm_as_creator(live) for live, _ in crds if live):
        tasks.append("upgrade the CRDs, which Helm never does")
        commands.append(f"kubectl olm upgrade {goal.to_version} --crds-only")
    first = f", but first {', and '.join(tasks)}: {' && '.join(commands)}" if commands else ""
    return (
        f"upgrade the Helm release (Helm 4 needs --force-conflicts, since OLM rewrites its CSV){first}\n"
        "take it over from Helm with --allow managed-elsewhere"
    )


def recreate_patch(live: Obj | None, content: Obj) -> str | None:
    """The kubectl command that switches a Deployment to Recreate, if it needs one.

    A server-side apply leaves the defaulted `rollingUpdate`, which makes a Recreate Deployment invalid.
    """
    strategy = dig(content, "spec", "strategy")
    if dig(strategy, "type") == "Recreate" and dig(live, "spec", "strategy", "rollingUpdate"):
        return patch(Ref.of(content), spec={"strategy": strategy | {"rollingUpdate": None}})
    return None
