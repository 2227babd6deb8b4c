"""The command that would run a plan, on the same cluster and with the same choices."""

import shlex
from pathlib import Path

from kubectl_olm.cli.session import Session
from kubectl_olm.engine.plan import Plan

# All but --token, which is never printed.
_CARRIED = (
    *("kubeconfig", "context", "cluster", "user", "server", "as", "as-uid", "certificate-authority"),
    *("client-certificate", "client-key", "tls-server-name", "insecure-skip-tls-verify"),
    *("namespace", "source"),
)


def on_this_cluster(session: Session, words: list[str], **overrides: str) -> str:
    given = session.flags | overrides
    flags = [(name, given[name]) for name in _CARRIED if name in given]
    flags += [(name, each) for name in ("as-group", "read-catalog") for each in given.get(name, ())]
    return shlex.join(["kubectl", "olm", *words, *(f"--{name}={value}" for name, value in flags)])


def next_command(session: Session, plan: Plan, file: Path | None) -> str:
    if file:
        return on_this_cluster(session, ["upgrade", f"--plan={file}"])
    options = plan.options
    words = [plan.operation.value, plan.to_version or "", *(["--reset"] if options.reset else [])]
    flags = [*(("allow", code) for code in options.allow), *(("skip", name) for name in options.skip)]
    flags += [("image-mirror", "=".join(pair)) for pair in options.image_mirrors]
    flags += [("on-conflict", options.on_conflict)] if options.on_conflict else []
    return " ".join(
        [on_this_cluster(session, words), *(shlex.quote(f"--{name}={value}") for name, value in flags)]
    )
