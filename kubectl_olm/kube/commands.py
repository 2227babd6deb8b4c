"""Commands to suggest."""

import shlex

from kubectl_olm.kube.ref import Ref


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    """A command on one object that is safe to paste, whatever the object is called."""
    is_built_in = "." not in ref.group or ref.group.endswith(".k8s.io")
    kind = ref.kind if is_built_in else f"{ref.kind}.{ref.group}"
    where = ["-n", ref.namespace] if ref.namespace else []
    return shlex.join(["kubectl", *verb.split(), f"{kind.lower()}/{ref.name}", *where, *more])
