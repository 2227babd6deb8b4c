"""Proposes the doctor's repairs, and looks at whether they took."""

import time
from collections.abc import Callable

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import CLUSTER_IDENTITY
from kubectl_olm.diagnosis.installation import installation_of
from kubectl_olm.execution.journal import read_runs
from kubectl_olm.execution.lock import LOCK
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import RefusedError
from kubectl_olm.model.finding import errors
from kubectl_olm.model.plan import Options, Plan
from kubectl_olm.planning.preflight import openshift_refusal
from kubectl_olm.planning.repair_goal import repair_goal
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.workflow.doctor import Report
from kubectl_olm.workflow.proposals import Proposal, finish

_NEW_CERTIFICATE_SECONDS = 60


def propose_repairs(api: Api, report: Report, options: Options) -> Proposal:
    if refusal := openshift_refusal(report.snapshot.namespace):
        raise RefusedError(refusal)
    reader = Reader(api)
    read_runs(reader)
    reader.get(CLUSTER_IDENTITY, kinds.NAMESPACE.ref(LOCK.namespace))
    snapshot = report.snapshot.joined(reader.snapshot())
    goal = repair_goal(snapshot, installation_of(snapshot, known_facts()).version, report.findings)
    return finish(api, goal, snapshot, options)


def second_look(look: Callable[[], Report], plan: Plan, timeout: float) -> Report:
    """A new certificate takes OLM a while; the other repairs show at once."""
    renews = any(kinds.SECRET.matches(step.ref) for step in plan.steps)
    deadline = time.monotonic() + min(timeout, _NEW_CERTIFICATE_SECONDS)
    while True:
        report = look()
        api_is_down = any(
            each.code == "bad-certificate" or each.code.startswith("package")
            for each in errors(report.findings)
        )
        if not (renews and api_is_down) or time.monotonic() > deadline:
            return report
        time.sleep(1)
