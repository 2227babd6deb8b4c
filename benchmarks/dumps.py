"""Memory while a dump of 100 MB is read, nearly all of it copied CSVs. It needs no cluster."""

import json
import os
import textwrap

from benchmarks.measuring import Row, Side
from kubectl_olm.olm.kinds import COPIED_FROM
from tests.support.dumps import as_yaml
from tests.support.operators import Operator, group

_BYTES, _LIMIT = 100 * 10**6, 400
_PLACE = "copied-to-here"


def _csv(name):
    """About 65 kB in small values, as a published one has."""
    fields = [
        {
            "path": f"settings.part{number}.field",
            "displayName": f"Field {number}",
            "description": f"Says how part {number} of {name} behaves once it runs.",
            "x-descriptors": ["urn:alm:descriptor:com.tectonic.ui:advanced"],
        }
        for number in range(300)
    ]
    owned = [{"name": "things.example.com", "kind": "Thing", "version": "v1", "specDescriptors": fields}]
    spec = {"customresourcedefinitions": {"owned": owned}}
    return Operator(name, _PLACE).csv(spec=spec, labels={COPIED_FROM: "operators"})


def _items(written):
    names = ("pay", "ship", "tax")
    own = [group("operators"), *(obj for name in names for obj in Operator(name, "operators").installed())]
    yield from map(written, own)
    copies = [written(_csv(name)) for name in names]
    for number in range(_BYTES // sum(map(len, copies)) + 1):
        yield from (text.replace(_PLACE, f"team-{number:09}") for text in copies)


def _as_yaml(file):
    file.write("apiVersion: v1\nitems:\n")
    file.writelines(_items(lambda obj: as_yaml([obj])))
    file.write("kind: List\n")


def _as_json(file):
    items = _items(lambda obj: textwrap.indent(json.dumps(obj, indent=4), " " * 8))
    file.write('{"apiVersion": "v1", "items": [\n' + next(items))
    file.writelines(f",\n{text}" for text in items)
    file.write('], "kind": "List"}\n')


def dumps(builds, scratch):
    for form, write in (("YAML", _as_yaml), ("JSON", _as_json)):
        with (path := scratch / "dump").open("w") as file:
            write(file)
        for build, folder in builds.items():
            sample = Side([[folder / "kubectl-olm", "doctor", f"--snapshot={path}"]], dict(os.environ)).run()
            measure = f"`doctor` on {path.stat().st_size / 1e6:.0f} MB of {form}, {sample.seconds:.0f} s"
            yield Row.against_a_limit(measure, build, [sample], _LIMIT, "megabytes")
