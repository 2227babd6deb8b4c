"""What --skip names."""

from collections.abc import Iterable

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref


def skipped_refs(patterns: Iterable[str], refs: Iterable[Ref]) -> set[Ref]:
    """A pattern is KIND/NAME or KIND/NAMESPACE/NAME, with the kind spelled as kubectl allows."""
    refs, skipped = list(refs), set()
    for pattern in patterns:
        kind, _, name = pattern.partition("/")
        found = {
            ref
            for ref in refs
            if name in (ref.name, ref.path) and _is_called(ref, kind.lower().partition(".")[0])
        }
        if not found:
            raise OlmError(
                f"--skip {pattern} names no object of this plan",
                "write it as KIND/NAME, as the plan lists it",
            )
        skipped |= found
    return skipped


def _is_called(ref: Ref, word: str) -> bool:
    known = kinds.KNOWN.get((ref.api_version, ref.kind))
    return word == ref.kind.lower() or (
        known is not None and word in filter(None, (known.plural, known.short))
    )
