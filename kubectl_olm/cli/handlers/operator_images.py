"""`operator check` and `operator images`."""

from kubectl_olm.base.text import count
from kubectl_olm.catalogs.registry.puller import Puller
from kubectl_olm.cli.output.console import out, show_findings
from kubectl_olm.cli.session import Session
from kubectl_olm.kube.finding import errors
from kubectl_olm.workflows.bundle_check import check_bundles

_REVERSIBILITY = {True: "can be undone", False: "ONE-WAY", None: "not known whether it can be undone"}


def check(session: Session, old: str, new: str, allow: tuple[str, ...]) -> int:
    session.keys_on_error = dict.fromkeys(("from", "to", "reversible"))
    checked = check_bundles((old, new), Puller(session.pull_settings()), session.recorded, allow)
    failed = errors(checked.findings)
    if session.is_text:
        hop = f"{checked.package} {checked.old} -> {checked.new}"
        out.line(f"{hop}, {_REVERSIBILITY[checked.is_reversible]}", "Operator: ", "bold")
        origin = "the snapshot" if session.recorded else f"the alm-examples of {checked.old}"
        out.line(f"{count(checked.objects, 'custom resource')}, from {origin}", "Tried:    ", "bold")
        show_findings(out, checked.findings)
        out.line()
        if failed:
            out.line(f"{count(len(failed), 'error')}; an upgrade would be refused.", "Failed:   ", "red")
        else:
            out.line("no error. Only a cluster can show the dry runs and the rollout.", "Passed:   ", "green")
    return session.finish(checked.document(), failed)
