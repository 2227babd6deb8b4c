"""A Subscription's approval mode. While we keep it Manual, an annotation records the user's choice."""

from kubectl_olm.base.codes import Code
from kubectl_olm.kube.finding import Finding, fix_options, kubectl, patch, warning
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, annotations_of, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.ownership import owning_entries

CHOSEN_APPROVAL = "kubectl-olm/chosen-approval"


def is_automatic(subscription: Obj | None) -> bool:
    return subscription is not None and dig(subscription, "spec", "installPlanApproval") != "Manual"


def was_made_manual_by_others(subscription: Obj) -> bool:
    entries = owning_entries(subscription, ("spec", "installPlanApproval"))
    return not is_automatic(subscription) and any(each.get("manager") != FIELD_MANAGER for each in entries)


def is_held_at_manual(subscription: Obj | None) -> bool:
    """We changed it from Automatic to Manual, and nobody has set its approval since."""
    return (
        subscription is not None
        and annotations_of(subscription).get(CHOSEN_APPROVAL) == "Automatic"
        and not (is_automatic(subscription) or was_made_manual_by_others(subscription))
    )


def chose_automatic(subscription: Obj | None) -> bool:
    return is_automatic(subscription) or is_held_at_manual(subscription)


def as_manual(subscription: Obj) -> Obj:
    """A copy to create with Manual approval, so that OLM approves nothing by itself."""
    annotations = {
        key: value for key, value in annotations_of(subscription).items() if key != CHOSEN_APPROVAL
    }
    annotations |= {CHOSEN_APPROVAL: "Automatic"} if chose_automatic(subscription) else {}
    # Its earlier field managers would make the Manual look like their choice.
    metadata = {key: value for key, value in subscription["metadata"].items() if key != "managedFields"}
    return subscription | {
        "metadata": metadata | {"annotations": annotations},
        "spec": subscription["spec"] | {"installPlanApproval": "Manual"},
    }


def with_manual_for_good(subscription: Obj) -> Obj:
    """A copy whose user has chosen Manual."""
    manual = as_manual(subscription)
    manual["metadata"]["annotations"].pop(CHOSEN_APPROVAL, None)
    return manual


def record_of_choice(choice: str | None) -> Obj:
    """The metadata of a merge patch. None removes the record."""
    return {"annotations": {CHOSEN_APPROVAL: choice}}


def left_manual(subscription: Ref, why: str) -> Finding:
    message = f"{subscription} was Automatic, and is left Manual {why}"
    release = patch(subscription, metadata=record_of_choice(None), spec={"installPlanApproval": "Automatic"})
    fix = fix_options(
        f"to let OLM go on: {release}",
        f"to keep it Manual for good: {kubectl('annotate', subscription, f'{CHOSEN_APPROVAL}-')}",
    )
    return warning(Code.LEFT_MANUAL, message, subscription, fix)


def stays_manual(subscription: Ref, version: str | None) -> Finding:
    why = f"so that it stays at {version}" if version else "until its first version is approved"
    return left_manual(subscription, why)
