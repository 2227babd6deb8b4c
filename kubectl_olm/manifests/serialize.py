"""Documents and manifests as JSON or YAML text."""

import json
from collections.abc import Iterable

from kubectl_olm.base.text import redact_value
from kubectl_olm.kube.objects import Obj


def document_text(document: Obj, form: str) -> str:
    safe = redact_value(document)
    return manifests_text([safe]) if form == "yaml" else json.dumps(safe, indent=2) + "\n"


def manifests_text(objects: Iterable[Obj | list[Obj]]) -> str:
    import yaml  # slow to load

    class Dumper(yaml.CSafeDumper):
        """Also quotes what Go's YAML, unlike Python's, would read as a number or a boolean."""

    def text(dumper: yaml.CSafeDumper, value: str) -> yaml.ScalarNode:
        ambiguous = value.lower() in ("y", "n") or value.lstrip("+-.")[:1].isdigit()
        style = '"' if ambiguous else "|" if value.startswith("- op: ") else None  # a readable patch
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return yaml.dump_all(json.loads(json.dumps(list(objects))), Dumper=Dumper, sort_keys=False, width=120)
