"""What a run, or a sequence of runs, prints for `-o json`."""

from kubectl_olm.base.codes import Code
from kubectl_olm.cli.output.history import run_document
from kubectl_olm.engine.model import API_VERSION
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj
from kubectl_olm.workflows.run import RunResult


def empty_plan(target: str | None = None) -> Obj:
    """The keys that a program can count on even where nothing was planned."""
    return {
        "apiVersion": API_VERSION,
        "kind": "Plan",
        "from": None,
        "to": target,
        "steps": [],
        "findings": [],
    }


def result_document(result: RunResult) -> Obj:
    """Its plan, with the checks of a dry run or the record of the run."""
    document = result.proposal.document() if result.proposal else {}
    if result.checks is not None:
        document["checks"] = [each.document() for each in result.checks]
    if result.run:
        document["run"] = run_document(result.run)
    return document | {"findings": [each.document() for each in result.findings]}


def sequence_document(plan: Obj, findings: tuple[Finding, ...], results: list[RunResult]) -> Obj:
    """`steps`, `checks` and `run` are the last ones; `runs` has every run."""
    documents = list(map(result_document, results))
    last = {key: each[key] for each in documents for key in ("steps", "checks", "run") if key in each}
    runs = {each["run"]["id"]: each["run"] for each in documents if "run" in each}
    newest: dict[object, Obj] = {}
    for each in (*(finding for result in reversed(results) for finding in result.findings), *findings):
        # Of all that was said of why a Subscription is left Manual, only the last word holds.
        key = (each.code, each.ref) if each.code is Code.LEFT_MANUAL and each.fix else repr(each.document())
        newest.setdefault(key, each.document())
    return plan | {"steps": []} | last | {"runs": list(runs.values()), "findings": list(newest.values())}
