"""`render --operators`: a hook Job or a CronJob that runs `operator sync --approve-only` in the cluster."""

from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.kinds import OLM_GROUP
from kubectl_olm.subjects.in_cluster import (
    READ,
    WRITE,
    account_objects,
    job_spec,
    own_namespace,
    own_object,
    rules_for,
    with_sync_annotations,
)
from kubectl_olm.subjects.operators.baseline import BUILT_IN_KINDS, OPTIONAL_KINDS

_NAME = "kubectl-olm-sync"
_CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
# Argo CD holds back later waves and PostSync hooks while a Subscription waits for approval.
_HOOK = {"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation"}
_HOOK_SECONDS = 30  # for Argo CD to apply the Subscriptions, which come after a Job of their wave


def sync_job_objects(
    image: str, schedule: str | None, namespace: str | None, soak: float, options: Options
) -> list[Obj]:
    """With no `schedule` it is a hook, in Argo CD's default wave."""
    flags = [f"--soak={soak:g}s", *[f"--namespace={namespace}"] * bool(namespace), *options.words()]
    flags += [] if schedule else [f"--linger={_HOOK_SECONDS}s"]
    spec = job_spec(_NAME, {"name": "sync", "image": image, "args": ["sync-job", *flags]}, {})
    if schedule:
        timing = {"schedule": schedule, "concurrencyPolicy": "Forbid"}
        job = own_object(_CRON_JOB, _NAME, spec=timing | {"jobTemplate": {"spec": spec}})
    else:
        job = own_object(kinds.JOB, _NAME, spec=spec)
        job["metadata"]["annotations"] = _HOOK
    waves = {-2: [own_namespace()], -1: account_objects(_NAME, _cluster_rules()), 0: [job]}
    return [with_sync_annotations(obj, wave) for wave, objects in waves.items() for obj in objects]


def _cluster_rules() -> list[Obj]:
    """These amount to cluster-admin, as does the approval of any InstallPlan.

    Every kind is listed for what a hop would delete, and patched to spare it. A rollback restores a bundle.
    """
    optional = (Kind(api_version, "", "*") for api_version in OPTIONAL_KINDS)
    return [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": [*READ, "patch"]},
        *rules_for([Kind(f"{OLM_GROUP}/v1", "", "*"), kinds.CRD, *BUILT_IN_KINDS, *optional], WRITE),
        *rules_for([kinds.DEPLOYMENT, kinds.VALIDATING_WEBHOOK, kinds.MUTATING_WEBHOOK], WRITE),
        *rules_for([kinds.ROLE, kinds.CLUSTER_ROLE], ["bind", "escalate"]),
        *rules_for([Kind("v1", "", "pods/portforward")], ["create"]),
    ]
