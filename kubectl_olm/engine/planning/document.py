"""A plan as a document: what `-o json` prints, `--out` saves and `--plan` reads."""

import json
from collections.abc import Callable
from pathlib import Path

from kubectl_olm.base.disclosure import chosen, hidden
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import load_documents, read_file
from kubectl_olm.engine.plan import API_VERSION, Plan
from kubectl_olm.kube.objects import Obj, checksum, dig
from kubectl_olm.manifests.normalize import normalized
from kubectl_olm.manifests.ownership import peoples_entries

SCHEMA_FILE = Path(__file__).with_name("plan.schema.json")


def _digest(obj: Obj | None) -> str | None:
    """It covers no withheld value, which could be guessed from it. Counters and times tell if one changed."""
    if obj is None:
        return None
    plain = normalized(obj)
    if (safe := chosen(plain, hidden)) == plain:
        return checksum(plain)
    edits = sorted(str(entry.get("time")) for entry in peoples_entries(obj))
    return checksum([safe, obj["metadata"].get("generation"), edits])


def plan_document(plan: Plan, cluster: Obj, digest: Callable[[Obj | None], str | None] = _digest) -> Obj:
    """Objects are bound by their content, since resourceVersions move with every status update."""
    after = plan.written
    objects = [
        {
            "object": ref.document(),
            "before": digest(plan.before.get(ref)),
            "after": digest(after.get(ref)),
        }
        for ref in sorted({*plan.before, *after})
    ]
    return {
        "apiVersion": API_VERSION,
        "kind": "Plan",
        "operation": plan.operation.value,
        "from": plan.from_version,
        "to": plan.to_version,
        "namespace": plan.namespace,
        "reversible": plan.reversible,
        "cluster": cluster,
        "release": dict(plan.checksums),
        "options": plan.options.document(),
        "findings": [finding.document() for finding in plan.findings],
        "steps": [step.document() for step in plan.steps],
        "objects": objects,
    }


def read_plan(path: Path) -> Obj:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    again = "make a new one with: kubectl olm plan VERSION --out FILE"
    documents = load_documents(read_file(path), str(path))
    if len(documents) != 1 or dig(documents[0], "kind") != "Plan":
        raise OlmError(f"{path} is not a saved plan", again)
    document: Obj = documents[0]
    if document.get("apiVersion") != API_VERSION:
        found = one_line(document.get("apiVersion"), 40)
        raise OlmError(
            f"{path} has the format {found}; this version reads {API_VERSION}", "use a newer kubectl-olm"
        )
    if flaw := best_match(Draft202012Validator(json.loads(SCHEMA_FILE.read_bytes())).iter_errors(document)):
        raise OlmError(f"{path} is damaged at {flaw.json_path}: {one_line(flaw.message, 120)}", again)
    return document
