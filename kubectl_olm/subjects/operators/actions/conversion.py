"""The action that sees whether a CRD's conversion webhook works."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import defined_kind, served_versions
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import RefusedError, error
from kubectl_olm.kube.kinds import Kind

_GRACE_SECONDS = 30.0  # for the API server to reach the new pods with the new certificate


class ReadEveryVersion(Action):
    """OLM calls a CSV a success although nobody can read its custom resources."""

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


READ_VERSIONS = ReadEveryVersion()
