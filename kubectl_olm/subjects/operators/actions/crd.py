"""The actions on an operator's CRDs: migrating off an old stored version, and trying a conversion webhook."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube.cluster import ClusterWriter, Permission
from kubectl_olm.kube.crds import defined_kind, served_versions, storage_version
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import RefusedError, error
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref

_GRACE_SECONDS = 30.0  # for the API server to reach the new pods with the new certificate


class Migrate(Action):
    """Stores each custom resource again in the storage version, by an empty patch. OLM never does that."""

    name = "migrate-storage"
    is_restorable = False

    def run(self, step: Step, context: RunContext) -> None:
        self._rewrite(step, context.cluster, dry_run=False)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        self._rewrite(step, cluster, dry_run=True)

    def _rewrite(self, step: Step, cluster: ClusterWriter, *, dry_run: bool) -> None:
        if crd := cluster.get(step.ref):
            cluster.learn(crd)
            # List all first: a continue token would keep expiring during the writes.
            for ref in sorted(set(map(Ref.of, cluster.items(defined_kind(crd), metadata_only=True)))):
                with ignoring(404):
                    cluster.patch(ref, {}, dry_run=dry_run)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        defined = defined_kind(plan.before[step.ref])
        return {Permission(defined.group, defined.plural, verb): () for verb in ("list", "patch")}


class TrimStoredVersions(Action):
    """Leaves only the storage version in status.storedVersions, so that the CRD may drop the others."""

    name = "trim-versions"
    is_restorable = False

    def run(self, step: Step, context: RunContext) -> None:
        def trim(live: Obj | None) -> Obj | None:
            if live is None or storage_version(live) != storage_version(context.plan.before[step.ref]):
                raise OlmError("its storage version has changed since the plan", code=Code.CHANGED_MEANWHILE)
            return self._trim(live, context.cluster, dry_run=False)

        context.update(step.ref, trim)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        if live := cluster.get(step.ref):
            self._trim(live, cluster, dry_run=True)

    def _trim(self, live: Obj, cluster: ClusterWriter, *, dry_run: bool) -> Obj:
        unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
        change = {"metadata": unchanged, "status": {"storedVersions": [storage_version(live)]}}
        return cluster.patch(Ref.of(live), change, "status", dry_run=dry_run)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, replace(kind, plural=f"{kind.plural}/status"), "patch")


class ReadEveryVersion(Action):
    """Lists a CRD's objects in each served version. A CSV succeeds even if its conversion is broken."""

    name = "read-versions"
    is_restorable = False

    def run(self, step: Step, context: RunContext) -> None:
        cluster = context.cluster
        deadline = cluster.clock.monotonic() + _GRACE_SECONDS

        def look() -> str | None:
            crd = cluster.get(step.ref) or {}
            for version in served_versions(crd):
                try:
                    sum(1 for _ in cluster.items(defined_kind(crd, version), metadata_only=True))
                except ApiError as problem:
                    message = f"the objects of {step.ref.name} cannot be read as {version}"
                    if cluster.clock.monotonic() > deadline:
                        finding = error(Code.CONVERSION_BROKEN, message, step.ref, None, [one_line(problem)])
                        raise RefusedError(finding) from problem
                    return message
            return None

        context.waiter.poll(step.ref, look)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        """It sends nothing."""

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return {}


MIGRATE, TRIM_VERSIONS, READ_VERSIONS = Migrate(), TrimStoredVersions(), ReadEveryVersion()
