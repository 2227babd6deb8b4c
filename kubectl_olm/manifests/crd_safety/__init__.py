"""Whether replacing a CRD would hurt the objects that it holds. A change that no rule knows is reported."""

from kubectl_olm.manifests.crd_safety.findings import crd_findings
from kubectl_olm.manifests.crd_safety.versions import narrowings

__all__ = ["crd_findings", "narrowings"]
