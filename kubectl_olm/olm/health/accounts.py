"""An operator whose ServiceAccount is gone. OLM takes minutes to notice, and never makes it again."""

import re
import shlex

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import pod_specs
from kubectl_olm.olm.csvs import install_again, is_leaving, phase_of
from kubectl_olm.olm.kinds import INSTALL_PLAN

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")  # no other can be created, and kubectl may take it for a flag


def missing_account(snapshot: Snapshot, csv: Obj) -> Finding | None:
    ref, install = Ref.of(csv), map_at(csv, "spec", "install", "spec")
    users = (*pod_specs(csv), *list_at(install, "permissions"), *list_at(install, "clusterPermissions"))
    named = {str(each.get("serviceAccountName") or "default") for each in users} - {"default"}
    names = sorted(filter(_NAME.fullmatch, named))
    missing = list(filter(snapshot.lacks, (kinds.SERVICE_ACCOUNT.ref(each, ref.namespace) for each in names)))
    if not missing or is_leaving(csv) or _is_being_installed(snapshot, ref):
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
