"""Sends each object of a bundle to the API server as a dry run, as OLM will write it."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import Finding, caution, error, kubectl, warning
from kubectl_olm.kube.objects import Obj, dig, map_at
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref


def dry_run_findings(
    cluster: ClusterWriter, incoming: Mapping[Ref, Obj], live: Mapping[Ref, Obj]
) -> Iterator[Finding]:
    """An object that is not among `live` is tried as a create."""
    create, update = cluster.create, cluster.replace

    def attempt(ref: Ref) -> tuple[ApiError | None, bool]:
        """The refusal, if any, and whether an immutable field caused it: a create would then pass."""
        problem = _refusal(
            update if ref in live else create, json.dumps(_as_update(incoming[ref], live.get(ref)))
        )
        is_invalid_update = problem and ref in live and problem.status == 422 and not problem.is_admission
        return problem, bool(is_invalid_update) and not _refusal(create, json.dumps(incoming[ref]))

    unchecked: dict[Ref, ApiError] = {}
    for ref, (problem, is_immutable) in zip(incoming, workers.map(attempt, incoming), strict=True):
        if problem is None:
            continue
        if is_immutable:
            yield _immutable(ref, problem)
        elif problem.is_unauthorized or "does not support dry run" in problem.message:
            unchecked[ref] = problem
        elif problem.is_admission and kinds.DEPLOYMENT.matches(ref):
            message = f"a policy may refuse {ref}, unless the Subscription's spec.config satisfies it"
            yield warning(Code.DRY_RUN_REFUSED, message, ref, None, [one_line(problem)])
        else:
            message = f"the API server refuses {ref}, so OLM would get stuck halfway"
            fix = f"remove that cause; if it does not apply to OLM's account, --allow {Code.DRY_RUN_REFUSED}"
            yield error(Code.DRY_RUN_REFUSED, message, ref, fix, [one_line(problem)])
    if unchecked:
        message = f"the API server has not checked {count(len(unchecked), 'object')} of the bundle"
        fix = "a dry run needs the RBAC permission to create or update each"
        evidence = (f"{ref}: {one_line(problem.reason)}" for ref, problem in unchecked.items())
        yield warning(Code.PERMISSION_DENIED, message, None, fix, evidence)


def _immutable(ref: Ref, problem: ApiError) -> Finding:
    message = f"changes a field of {ref} that Kubernetes does not let change, so OLM would get stuck"
    if kinds.CRD.matches(ref):
        fix = "choose another version"
    else:
        consequence = "leaves the operator without it until the upgrade makes it again"
        fix = caution(consequence, kubectl("delete", ref, "--cascade=orphan"))
    return error(Code.IMMUTABLE_FIELD, message, ref, fix, [one_line(problem)])


def _as_update(obj: Obj, live: Obj | None) -> Obj:
    if live is None or kinds.DEPLOYMENT.matches(Ref.of(obj)):  # whose resourceVersion moves with its pods
        return obj
    metadata = obj["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
    if kinds.SERVICE.matches(Ref.of(obj)) and not dig(obj, "spec", "clusterIP"):  # OLM keeps the address
        address = {
            key: live["spec"][key] for key in map_at(live, "spec").keys() & {"clusterIP", "clusterIPs"}
        }
        obj = obj | {"spec": map_at(obj, "spec") | address}
    return obj | {"metadata": metadata}


@lru_cache(maxsize=512)
def _refusal(write: Callable[..., Obj], text: str) -> ApiError | None:
    """Cached, since a hop is planned three times before it runs, and a large CRD takes a second."""
    try:
        # 404: the same InstallPlan makes the role that it binds. 409: it exists, or has just been written.
        with ignoring(404, 409):
            write(json.loads(text), dry_run=True)
    except ApiError as problem:
        return problem
    return None
