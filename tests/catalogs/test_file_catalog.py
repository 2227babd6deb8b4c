import json

import pytest
import yaml

from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.file_catalog import FileCatalog
from tests.support.channels import random_package

BLOBS, _ = random_package("pay", 3)
_AS_YAML = yaml.safe_dump_all(BLOBS)
_AS_JSON = "\n".join(json.dumps(each, indent=2) for each in BLOBS)


def graph_in(folder, data, name="catalog.yaml"):
    (folder / name).write_bytes(data)
    return FileCatalog.at(folder).graphs(["pay", "absent"])


@pytest.mark.parametrize(
    "data",
    [
        _AS_YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        f"# mine\n---\n---\n{_AS_YAML}\n---\n# end\n".encode(),
        _AS_YAML.encode("utf-16"),
        _AS_JSON.encode(),
        _AS_JSON.replace("\n", "\r\n").encode("utf-8-sig"),
        _AS_JSON.encode("utf-16"),
    ],
    ids=["CRLF and BOM", "comments", "UTF-16", "JSON stream", "JSON with CRLF and BOM", "UTF-16 JSON"],
)
def test_a_catalog_as_people_save_it(tmp_path, data):
    clean = graph_in(tmp_path, _AS_YAML.encode())
    assert len(clean["pay"].entries) > 4
    assert graph_in(tmp_path, data) == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a file-based catalog"),
        (b"kind: Pod", "not a file-based catalog"),
        (_AS_JSON.encode()[:-20], "not valid JSON"),
        (b'{"a":' + b"[" * 200_000, "nested deeper"),
        (b"a: [", "not valid YAML"),
        (yaml.safe_dump_all(BLOBS[:-1]).encode(), "has no olm.bundle"),
        (json.dumps(BLOBS).encode(), "holds a list"),
        (b"schema: olm.package", "an olm.package has no name"),
        (b"{schema: olm.channel, package: pay, name: 4.20}", "the name of an olm.channel is not text"),
        (b"{schema: olm.package, name: pay, defaultChannel: 4.20}", "the defaultChannel .* is not text"),
    ],
    ids=range(10),
)
def test_a_bad_catalog_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(OlmError, match=cause):
        graph_in(tmp_path, data)


@pytest.mark.parametrize("schema", ["olm.package", "olm.channel", "olm.bundle"])
@pytest.mark.parametrize("name", ["more.yaml", "more"])
def test_what_is_defined_twice_is_refused_with_both_files(tmp_path, schema, name):
    (tmp_path / name).write_text(json.dumps(next(each for each in BLOBS if each["schema"] == schema)))
    with pytest.raises(
        OlmError, match=rf"{schema} pay.* is defined twice, in .*catalog.yaml and in .*{name}"
    ):
        graph_in(tmp_path, _AS_YAML.encode())


def test_what_opm_would_not_read_is_no_part_of_a_catalog(tmp_path):
    clean = graph_in(tmp_path, _AS_YAML.encode())
    for name in ("old/catalog.yaml", "a/copy.yaml", "..data/catalog.yaml"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(_AS_YAML)
    (tmp_path / ".indexignore").write_text("old/\r\n")
    (tmp_path / "a/.indexignore").write_text("*.yaml")
    (tmp_path / "README.md").write_text("Mind: this: is no YAML")
    (tmp_path / "template.yaml").write_text("schema: olm.semver")
    assert graph_in(tmp_path, _AS_YAML.encode()) == clean


@pytest.mark.parametrize(
    "documents",
    [
        [{"schema": "olm.template.basic", "entries": BLOBS}],
        [{"Schema": "olm.semver", "Stable": {"Bundles": [{"Image": "example/pay:1"}]}}],
        [BLOBS[0], {"schema": "olm.bundle", "image": "example/pay:1"}],
    ],
)
def test_a_template_is_named_as_one(tmp_path, documents):
    with pytest.raises(OlmError, match=r"catalog\.yaml: this is a template"):
        graph_in(tmp_path, yaml.safe_dump_all(documents).encode())


def test_an_unquoted_number_in_a_json_property_keeps_its_zero(tmp_path):
    limit = '"properties": [{"type": "olm.maxOpenShiftVersion", "value": 4.20},'
    entries = graph_in(tmp_path, _AS_JSON.replace('"properties": [', limit).encode())["pay"].entries
    assert {each.properties.max_openshift for each in entries} == {"4.20"}
