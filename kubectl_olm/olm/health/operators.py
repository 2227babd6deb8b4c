"""How many of OLM's operators are well. It does not bear on OLM's own health."""

from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import is_leaving, phase_of
from kubectl_olm.olm.health.status import OperatorCount
from kubectl_olm.olm.kinds import CSV, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot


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
        if (ref := Ref.of(csv)) not in subscribed and ref.name != PACKAGESERVER and not is_leaving(csv)
    }
    return OperatorCount(
        len(newest), tuple(ref for ref, csv in newest.items() if phase_of(csv) != "Succeeded")
    )
