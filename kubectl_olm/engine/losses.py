"""--allow accepts the losses that the admin has been shown, and none that come up later."""

from collections.abc import Collection, Iterable

from kubectl_olm.base.codes import LOSSES
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import checksum


def digests(losses: Iterable[str]) -> set[str]:
    """A run's record is no Secret and has little room, so it does not keep the words."""
    return {checksum(loss)[:16] for loss in losses}


def is_accepted(finding: Finding, accepted: Collection[str]) -> bool:
    return finding.code in LOSSES and digests(finding.losses).issubset(accepted)
