"""Commands to suggest.

Each line of a fix is one way out. If it has a command, that is the rest of the line, so it can be pasted.
"""

import json
import shlex

from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref

CAUTION = "CAUTION, this "


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    """A command on one object that is safe to paste, whatever the object is called."""
    kind = ref.kind if ref.is_built_in else f"{ref.kind}.{ref.group}"
    where = ["-n", ref.namespace] if ref.namespace else []
    return shlex.join(["kubectl", *verb.split(), f"{kind.lower()}/{ref.name}", *where, *more])


def patch(ref: Ref, **body: Obj) -> str:
    part = ["--subresource=status"] if "status" in body else []
    return kubectl("patch", ref, *part, "--type=merge", "-p", json.dumps(body, separators=(",", ":")))


def describe(ref: Ref) -> str:
    return f"see: {kubectl('describe', ref)}"


def caution(consequence: str, *commands: str) -> str:
    """For a way out that stops something that runs, or deletes data."""
    return f"{CAUTION}{consequence}: {' && '.join(commands)}"


def ways_out(*lines: str | None) -> str:
    return "\n".join(sorted(filter(None, lines), key=lambda line: line.startswith(CAUTION)))
