"""`status --for` and `--wait`: the check after somebody else has changed OLM."""

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import UnreachableError
from kubectl_olm.kube.finding import Finding, error, errors
from kubectl_olm.olm.health.report import read_status
from kubectl_olm.olm.health.status import Status

_POLL_SECONDS = 1.0


def expect_status(
    cluster: ClusterReader, hint: str | None, tag: str | None, seconds: float, events: Events
) -> tuple[Status, Run | None, list[Finding]]:
    """Like `read_status`, once OLM is healthy and at `tag`, or the time is up. An outage is waited out."""
    deadline = cluster.clock.monotonic() + seconds
    while True:
        is_last = cluster.clock.monotonic() >= deadline
        try:
            status, run, findings = read_status(cluster, hint)
        except UnreachableError as problem:
            if is_last:
                raise
            events.waiting("OLM", problem.message)
        else:
            findings += _other_version(status, tag)
            if status.healthy and not errors(findings):
                return status, run, findings
            if is_last:
                timed_out = error(Code.TIMED_OUT, f"timed out after {seconds:g}s", None, "kubectl olm doctor")
                return status, run, findings + [timed_out] * bool(seconds)
            causes = [each.message for each in errors([*findings, *status.findings])]
            events.waiting("OLM", next(iter(causes), "it is not healthy"))
        cluster.clock.wait(_POLL_SECONDS)


def _other_version(status: Status, tag: str | None) -> list[Finding]:
    """A sync that has changed the Deployments but not the CRDs has not arrived."""
    if tag is None:
        return []
    if (version := status.installation.version) != tag:
        return [error(Code.WRONG_VERSION, f"OLM is at {version or 'no known version'}, not at {tag}")]
    is_mixed = any(each.code is Code.MIXED_VERSIONS for each in status.findings)
    return [error(Code.WRONG_VERSION, f"not all of OLM is at {tag}")] * is_mixed
