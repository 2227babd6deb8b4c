"""Which Subscription may adopt an orphaned CSV, and which CSVs OLM will replace with no further approval."""

import json
from contextlib import suppress

from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.operators import OlmSnapshot, Operator


def adopter_of(snapshot: OlmSnapshot, csv: Obj) -> Operator | None:
    """A Subscription to the CSV's package that has no CSV of its own."""
    operators = snapshot.operators(namespace_of(csv))
    return next((each for each in operators if not each.csvs and _is_of_package(csv, each)), None)


def _is_of_package(csv: Obj, operator: Operator) -> bool:
    package = operator.spec.get("name")
    with suppress(ValueError):
        properties = json.loads(annotations_of(csv).get("operatorframework.io/properties", ""))
        for each in list_at(properties, "properties"):
            if dig(each, "type") == "olm.package":
                return bool(dig(each, "value", "packageName") == package)
    return name_of(csv).startswith(f"{package}.") or bool(
        operator.channel and name_of(csv) in operator.channel.csvs
    )


def replaced_without_approval(operator: Operator, adopted: Obj | None = None) -> list[Ref]:
    """Once nothing holds OLM up, it deletes these. Where the channel is not known, it may."""
    csvs = list(map(Ref.of, [adopted] if adopted else operator.csvs))
    if not csvs:
        return []
    if operator.awaits_csv and not adopted:
        goes_on = dig(operator.install_plan, "spec", "approved")
    else:
        is_head = operator.channel and csvs[0].name in operator.channel.csvs[:1]
        goes_on = not is_head and all(
            each.spec.get("installPlanApproval") != "Manual" for each in operator.neighbours
        )
    return csvs if goes_on else csvs[1:]
