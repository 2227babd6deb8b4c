from dataclasses import replace

import pytest

from tests.subjects.operators.gitops.test_files import PLAIN
from tests.support import offline
from tests.support.bundles import bundle, catalog_text, series


@pytest.fixture
def outdated(memory, tmp_path):
    bundles = [*series("etcd", "1.0.0", "1.0.1", "1.1.0", "2.0.0")[1:], *series("vault", "1.0.0", "1.1.0")]
    bundles.append(replace(bundle("etcd", "3.0.0"), channels=("fast",)))
    (catalog := tmp_path / "catalog.json").write_text(catalog_text(bundles, inline=False))

    def run(data, *words, expect=0):
        file.write_bytes(data)
        return memory.report(*run.words, *words, expect=expect), file.read_bytes()

    file = run.file = tmp_path / "etcd.yaml"
    run.words = ("operator", "outdated", f"-f={file}", f"--read-catalog=main={catalog}")
    return run


def test_it_lists_what_edges_lead_to_and_needs_no_cluster(outdated):
    result, data = outdated(PLAIN.encode())
    item = {"name": "etcd", "namespace": "team", "file": str(outdated.file), "version": "1.0.0"}
    assert result.json["items"] == [item | {"newer": ["1.0.1", "1.1.0", "2.0.0"], "written": None}]
    assert (data, result.codes("info")) == (PLAIN.encode(), ["other-channel"])
    assert offline.olm(*outdated.words, "-o=json").json == result.json


@pytest.mark.parametrize(("to", "version"), [("head", "2.0.0"), ("minor", "1.1.0"), ("patch", "1.0.1")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("value", ["{}", '"{}"', "'{}'   # was etcd.v1.0.0", ">-\r\n    {}"])
def test_write_changes_that_value_alone(outdated, value, encoding, to, version):
    def text(etcd, vault):
        first = PLAIN.replace("\n", "\r\n").replace("etcd.v1.0.0", value.format(f"etcd.v{etcd}"))
        second = PLAIN.replace("etcd.v1.0.0", f"vault.v{vault}").replace("etcd", "vault")
        return f"# Größe 🙂, etcd.v1.0.0\r\n{first}---\n{second.rstrip()}".encode(encoding)

    outdated.file.touch(0o640)
    _, data = outdated(text("1.0.0", "1.0.0"), "--write", f"--to={to}")
    assert data == text(version, "1.0.0" if to == "patch" else "1.1.0")
    assert outdated.file.stat().st_mode & 0o777 == 0o640


def test_a_value_that_another_field_shares_is_not_changed(outdated):
    text = PLAIN.replace("team\n", "team\n  labels: {csv: &csv etcd.v1.0.0}\n").replace(
        "CSV: etcd.v1.0.0", "CSV: *csv"
    )
    result, data = outdated(text.encode(), "--write", expect=1)
    assert (result.codes("error"), data) == (["bad-file"], text.encode())


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("stable", "gone", "wrong-channel"),
        ("v1.0.0", "v0.1.0", "wrong-starting-csv"),
        ("  name: etcd\n  ch", "  name: b\n  ch", "wrong-package"),
    ],
)
def test_what_cannot_be_told_is_not_called_current(outdated, old, new, code):
    assert outdated(PLAIN.replace(old, new).encode(), expect=1)[0].codes("error") == [code]
