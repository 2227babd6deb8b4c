"""The command that would run a plan, on the same cluster and with the same choices."""

import shlex
from pathlib import Path

from kubectl_olm.cli.session import Session
from kubectl_olm.engine.model import Plan

# All but --token, which is never printed.
_CARRIED = (
    *("kubeconfig", "context", "cluster", "user", "server", "as", "as-uid", "certificate-authority"),
    *("client-certificate", "client-key", "tls-server-name", "insecure-skip-tls-verify"),
    *("namespace", "source", "snapshot"),
)


def on_this_cluster(session: Session, words: list[str], **overrides: str) -> str:
    given = session.flags | overrides
    if words[0] == "operator" and "source" in given:  # it would be refused
        del given["source"]
    flags = [(name, given[name]) for name in _CARRIED if name in given]
    flags += [(name, each) for name in ("as-group", "read-catalog") for each in given.get(name, ())]
    return shlex.join(["kubectl", "olm", *words, *(f"--{name}={value}" for name, value in flags)])


def next_command(session: Session, plan: Plan, file: Path | None) -> str:
    if file and not session.recorded:
        return on_this_cluster(session, ["upgrade", f"--plan={file}"])
    verb = "rehearse" if session.recorded else plan.operation.value
    return on_this_cluster(session, [verb, plan.to_version or "", *plan.options.words()])
