"""What a rehearsal has proved, and what it could not."""

from collections.abc import Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, some
from kubectl_olm.engine.model import Plan
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.objects import dig, name_of
from kubectl_olm.kube.recorded.recording import Recording
from kubectl_olm.kube.snapshot import Read
from kubectl_olm.snapshots.masking import is_operand
from kubectl_olm.workflows.rehearsal.order import Order, Result

_GUARDS = {
    kinds.RESOURCE_QUOTA: "quotas",
    kinds.LIMIT_RANGE: "limit ranges",
    kinds.ADMISSION_POLICY: "admission policies",
    kinds.VALIDATING_WEBHOOK: "webhooks",
}


def proof(plan: Plan, order: Order, result: Result, recording: Recording) -> Iterator[Finding]:
    if result.upgraded:
        server = "Kubernetes {}.{}".format(*recording.kubernetes) if recording.kubernetes else "Kubernetes"
        lines = [f"{server} took all {len(plan.steps)} steps, on a copy of {count(result.copied, 'object')}"]
        lines += [f"OLM's real controllers of {plan.to_version} came up healthy"] * bool(order.controllers)
        lines += [
            "the rollback restored OLM's objects, and no custom resource lost a field"
        ] * result.rolled_back
        yield Finding(Code.REHEARSED, Severity.INFO, "this is proved:", evidence=tuple(lines))
    yield Finding(
        Code.NOT_REHEARSED, Severity.INFO, "this is not:", evidence=tuple(_limits(order, recording))
    )


def _limits(order: Order, recording: Recording) -> Iterator[str]:
    if order.controllers:
        yield "OLM with your own flags and variables: its programs ran with the release's"
        yield "operators' and catalogs' own programs: their pods were played"
    else:
        yield "that OLM's own programs work: its controllers and all pods were stand-ins"
    yield "image pulls, scheduling, the network, and your own permissions: it ran as an admin"
    hooks = [
        *recording.held(kinds.VALIDATING_WEBHOOK.ref("")),
        *recording.held(kinds.MUTATING_WEBHOOK.ref("")),
        *recording.held(kinds.MUTATING_POLICY.ref("")),
        *(each for each in recording.held(kinds.CRD.ref("")) if dig(each, "spec", "conversion", "webhook")),
    ]
    if hooks:
        names = some(list(map(name_of, hooks)), 6)
        yield f"these webhooks, conversions and mutating policies, which were left out: {names}"
    served = {kind for each in (recording.apis or {}).values() if isinstance(each, list) for kind in each}
    operands = filter(is_operand, map(defined_kind, recording.held(kinds.CRD.ref(""))))
    unread = {
        name: None
        for kind, name in (*_GUARDS.items(), *((kind, "custom resources") for kind in operands))
        if (recording.apis is None or kind in served)
        and not recording.covers(Read(kind.ref("", order.namespace)))
    }
    if unread:
        yield f"the cluster's {some(list(unread), 6)}, which could not be read"
    if not recording.kubernetes:
        yield "the cluster's version of Kubernetes, which a dump does not tell"
