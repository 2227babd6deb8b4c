"""Whether an operator is healthy. `status`, `doctor`, `operator list` and the gates all ask here."""

import re
import shlex
from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import pod_specs
from kubectl_olm.olm.csvs import install_again, is_outgoing, phase_of
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")  # no other can be created, and kubectl may take it for a flag


@dataclass(frozen=True)
class OperatorCount:
    total: int
    unwell: tuple[Ref, ...]


def read_operators(reader: Reader) -> None:
    for kind in (CSV, SUBSCRIPTION):
        reader.items(kind, cached=True, record_failure=False)


def count_operators(snapshot: OlmSnapshot) -> OperatorCount | None:
    """One that waits for the approval of an upgrade is well. None if they may not be listed."""
    if not (snapshot.knows(CSV) and snapshot.knows(SUBSCRIPTION)):
        return None
    chains = snapshot.operators()
    subscribed = {Ref.of(csv) for chain in chains for csv in chain.csvs}
    newest = {chain.ref: next(iter(chain.csvs), None) for chain in chains}
    newest |= {
        ref: csv
        for csv in snapshot.all(CSV)
        if (ref := Ref.of(csv)) not in subscribed and ref.name != PACKAGESERVER and not is_outgoing(csv)
    }
    return OperatorCount(
        len(newest), tuple(ref for ref, csv in newest.items() if phase_of(csv) != "Succeeded")
    )


def missing_account(snapshot: Snapshot, csv: Obj) -> Finding | None:
    ref, install = Ref.of(csv), map_at(csv, "spec", "install", "spec")
    users = (*pod_specs(csv), *list_at(install, "permissions"), *list_at(install, "clusterPermissions"))
    named = {str(each.get("serviceAccountName") or "default") for each in users} - {"default"}
    names = sorted(filter(_NAME.fullmatch, named))
    missing = list(filter(snapshot.lacks, (kinds.SERVICE_ACCOUNT.ref(each, ref.namespace) for each in names)))
    if not missing or is_outgoing(csv) or _is_being_installed(snapshot, ref):
        return None
    message = f"{ref} needs {join(missing)}, which does not exist: its pods cannot start or log in"
    create = ["kubectl", "create", "serviceaccount", "-n", ref.namespace]
    commands = [*(shlex.join([*create, each.name]) for each in missing), install_again(ref)]
    fix = f"OLM does not make it. Create it, then restart any pod that still runs: {' && '.join(commands)}"
    return error(Code.ACCOUNT_MISSING, message, missing[0], fix)


def _is_being_installed(snapshot: Snapshot, csv: Ref) -> bool:
    """An InstallPlan makes the CSV first, and its accounts later."""
    phases = {
        phase_of(plan)
        for plan in snapshot.all(INSTALL_PLAN, csv.namespace)
        if dig(plan, "spec", "approved") and csv.name in list_at(plan, "spec", "clusterServiceVersionNames")
    }
    return "Installing" in phases or phases == {"Failed"}
