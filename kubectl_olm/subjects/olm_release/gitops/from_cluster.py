"""`render --from-cluster`: the manifests that an upgrade would write, and the steps that a sync cannot do."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.disclosure import chosen, settings_in
from kubectl_olm.base.text import HIDDEN, count, values_are_shown, without_credentials
from kubectl_olm.engine.actions.apply import STRIP_ANNOTATION
from kubectl_olm.engine.model import Plan
from kubectl_olm.engine.planning.dependents import can_orphan_dependents
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, error, errors, kubectl, warning
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.json_patch import json_patch
from kubectl_olm.manifests.merge import changes
from kubectl_olm.manifests.ownership import claiming_for
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.changes.actions import REMOVE_FINALIZER
from kubectl_olm.olm.other_owners import other_owner
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.gitops.render import render_release
from kubectl_olm.subjects.olm_release.releases.relocate import relocated
from kubectl_olm.subjects.olm_release.target.helm import recreate_patch
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release

_MANAGERS = {"Flux": "kustomize-controller", "Argo CD": "argocd-controller"}
_GITOPS_PREFIXES = ("argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/")  # the tools set these themselves
# Makes kustomize fail, so that no sync writes *** in place of a withheld value.
_FAILING_TEST = {
    "op": "test",
    "path": "/fill-in-the-withheld-values-below-then-remove-this-test",
    "value": True,
}


@dataclass(frozen=True)
class ManualStep:
    """Commands for the admin to run before or after the sync."""

    why: str
    commands: list[str]


@dataclass(frozen=True, kw_only=True)
class Rendering:
    stock: list[Obj]  # the release as published
    changed: list[Obj]  # the same, with the local changes
    patches: dict[Ref, list[Obj]] = field(default_factory=dict)
    before: list[ManualStep]
    after: list[ManualStep]
    cluster: Obj
    findings: tuple[Finding, ...]


def render_from_cluster(cluster: ClusterReader, request: ReleaseRequest, manager: str | None) -> Rendering:
    """Plans an upgrade and renders it. `manager` is the field manager of the GitOps tool."""
    options = replace(request.options, allow=(*request.options.allow, Code.MANAGED_ELSEWHERE))
    proposal = propose_release(cluster, replace(request, options=options))
    plan, facts = proposal.plan, known_facts()
    release = relocated(request.source.load(request.tag), plan.namespace, plan.contents)
    wanted = {ref: release.objects[ref] for ref in plan.contents}
    stock = list(
        render_release(replace(release, objects=wanted), facts, Options(image_mirrors=options.image_mirrors))
    )
    own = {ref: _without_gitops_metadata(obj) for ref, obj in plan.contents.items()}
    changed = {Ref.of(obj): obj for obj in render_release(replace(release, objects=own), facts, Options())}
    withheld: list[Finding] = []
    patches: dict[Ref, list[Obj]] = {}
    public = settings_in(stock)
    for obj in stock:
        ref = Ref.of(obj)
        changed[ref], findings = _safe_for_git(obj, changed[ref], public)
        withheld += findings
        if operations := list(json_patch(obj, changed[ref])):
            patches[ref] = [_FAILING_TEST] * bool(errors(findings)) + operations
    owner = other_owner(plan.before.values())
    manager = manager or _MANAGERS.get(owner[0] if owner else "", _MANAGERS["Argo CD"])
    return Rendering(
        stock=stock,
        changed=list(changed.values()),
        patches=patches,
        before=[each for each in _before_the_sync(plan, manager) if each.commands],
        after=[each for each in _after_the_sync(plan) if each.commands],
        cluster=proposal.cluster,
        findings=(*withheld, *(each for each in plan.findings if each.code is not Code.MANAGED_ELSEWHERE)),
    )


def _safe_for_git(stock: Obj, own: Obj, public: set[tuple[str, str]]) -> tuple[Obj, list[Finding]]:
    """Withholds the local values that may be credentials. `public` are the release's own settings."""
    ref = Ref.of(own)
    if values_are_shown():
        texts = (json.dumps(each.new) for each in changes(OLM, stock, own))
        if all(without_credentials(each) == each for each in texts):
            return own, []
        message = f"a local change of {ref} seems to hold a credential, and is written as it is"
        fix = "move it to a Secret before you commit"
        return own, [warning(Code.CREDENTIAL_IN_CHANGE, message, ref, fix)]
    safe = chosen(own, lambda name, value: value if (name, value) in public else HIDDEN)
    if safe == own:
        return own, []
    message = f"{ref} has values of yours that may be credentials, so they are held back"
    fix = (
        "if they may go into Git, render again with --show-values\n"
        "move each credential to a Secret, and refer to that with valueFrom\n"
        f"with --to, put each in the place of its {HIDDEN} in local-changes/, which does not build until then"
    )
    places = dict.fromkeys(each.where for each in changes(OLM, own, safe) if each.old is not None)
    return safe, [error(Code.VALUE_WITHHELD, message, ref, fix, places)]


def _without_gitops_metadata(obj: Obj) -> Obj:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in ("labels", "annotations")}
    for place in ("labels", "annotations"):
        entries = map_at(obj, "metadata", place).items()
        if kept := {key: value for key, value in entries if not key.startswith(_GITOPS_PREFIXES)}:
            metadata[place] = kept
    return obj | {"metadata": metadata}


def _before_the_sync(plan: Plan, manager: str) -> Iterator[ManualStep]:
    stripped = [step.ref for step in plan.steps if step.action is STRIP_ANNOTATION]
    yield ManualStep(
        f"remove the last-applied annotation from {count(len(stripped), 'object')}",
        [kubectl("annotate", ref, f"{LAST_APPLIED}-") for ref in stripped],
    )
    claims, recreated = [], []
    for ref, content in plan.written.items():
        if (live := plan.before.get(ref)) is None:
            continue
        if command := recreate_patch(live, content):
            recreated.append(command)
            live = live | {"spec": live["spec"] | {"strategy": content["spec"]["strategy"]}}
        if entries := claiming_for(OLM, manager, live, content):
            change = [{"op": "add", "path": "/metadata/managedFields", "value": entries}]
            claims.append(
                kubectl("patch", ref, "--type=json", "-p", json.dumps(change, separators=(",", ":")))
            )
    why = f"hand {manager} the fields that the release drops from {count(len(claims), 'object')}"
    yield ManualStep(f"{why}, since an apply removes only its own", claims)
    why = f"set the strategy of {count(len(recreated), 'Deployment')} to Recreate"
    yield ManualStep(f"{why}, which an apply cannot; no pod restarts", recreated)


def _after_the_sync(plan: Plan) -> Iterator[ManualStep]:
    orphaning = {step.ref for step in plan.steps if can_orphan_dependents(step, plan)}
    yield ManualStep(
        f"delete the {count(len(plan.deleted), 'object')} that the release no longer has",
        [
            kubectl("delete", ref, "--ignore-not-found", *["--cascade=orphan"] * (ref in orphaning))
            for ref in sorted(plan.deleted)
        ],
    )
    if any(step.action is REMOVE_FINALIZER for step in plan.steps):
        why = "remove the finalizer that this older release never clears from each CSV"
        yield ManualStep(why, [f"kubectl olm upgrade {plan.to_version} --allow managed-elsewhere"])
