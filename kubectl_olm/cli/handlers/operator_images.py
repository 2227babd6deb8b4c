"""`operator check` and `operator images`."""

from itertools import groupby
from operator import attrgetter
from typing import Any

import click

from kubectl_olm.base.text import count
from kubectl_olm.catalogs.registry.puller import Puller
from kubectl_olm.cli.handlers.doctor import readiness_request
from kubectl_olm.cli.handlers.operator import upgrade_request
from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.kube.finding import errors
from kubectl_olm.manifests.serialize import document_text
from kubectl_olm.workflows.bundle_check import check_bundles
from kubectl_olm.workflows.operator_images import NeededImage, mirror_configuration, needed_images

_REVERSIBILITY = {True: "can be undone", False: "ONE-WAY", None: "not known whether it can be undone"}
_PRESENCE = {True: ("present  ", "green"), False: ("MISSING  ", "red"), None: ("unknown  ", "yellow")}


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


def images(session: Session, names: tuple[str, ...], *, verify: bool, **given: Any) -> int:
    if verify and session.form == "oc-mirror":
        raise click.UsageError("--verify has no effect on a configuration for oc-mirror")
    if verify and "snapshot" in session.flags and not session.flags.get("pull"):
        raise click.UsageError("--verify would dial the registries that the snapshot names; add --pull")
    is_for_the_cluster = given["kubernetes"] or given["openshift"] or given["next_catalogs"]
    if is_for_the_cluster and (names or any(given[key] for key in ("to", "channel", "catalog"))):
        raise click.UsageError("the schedule of a cluster upgrade chooses the operators and their versions")
    given["of_all"] = given["of_all"] or not names
    request = (
        readiness_request(session, given) if is_for_the_cluster else upgrade_request(session, names, given)
    )
    session.keys_on_error = {"images": []}
    if session.form == "oc-mirror":
        configuration, findings = mirror_configuration(session.readable, session.catalogs(), request)
        show_findings(err, findings)
        if not errors(findings):  # half a configuration would make half a mirror
            out.verbatim(document_text(configuration, "yaml"))
        return exit_code_of(errors(findings))
    needed, findings = needed_images(session.readable, session.catalogs(), request, verify=verify)
    if session.is_text:
        _show_images(needed, verify=verify)
        show_findings(out, findings)
    document = {"images": [each.document() for each in needed]}
    return session.finish(document | {"findings": [each.document() for each in findings]}, errors(findings))


def _show_images(needed: list[NeededImage], *, verify: bool) -> None:
    for (operator, version, is_installed), own in groupby(
        needed, attrgetter("operator", "version", "is_installed")
    ):
        out.line("(installed)" if is_installed else "", f"{operator} {version} ", "bold")
        for each in own:
            word, colour = _PRESENCE[each.is_present] if verify else ("", None)
            out.line(each.image, f"  {word}", colour, wrap=False)
    if not needed:
        out.line("No image is needed.")
