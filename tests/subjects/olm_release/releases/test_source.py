import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import load_documents, read_file
from kubectl_olm.olm.versions.tags import as_tag
from kubectl_olm.subjects.olm_release.releases.parse import parse_release
from kubectl_olm.subjects.olm_release.releases.source import FILES, Source
from scripts import release_facts


@pytest.fixture
def files(samples):
    return {name: (samples / "v0.31.0" / name).read_bytes() for name in FILES}


@pytest.mark.shared_material
def test_every_release_loads_and_the_facts_are_current(source):
    releases = Source(str(source))
    assert len(releases.local_tags()) >= 39
    assert release_facts.FACTS.read_text().endswith(release_facts.computed_tables(releases))
    assert release_facts.FIELDS_FILE.read_text() == release_facts.computed_fields(releases)


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        *(("v0.31.0", "v0.31.0"), ("0.31.0", "v0.31.0"), ("V0.31", "v0.31.0"), ("v0.16.1", "0.16.1")),
        *(("master", None), ("0.0.0-dev", None), ("../v0.31.0", None), ("", None)),
    ],
)
def test_spellings_of_a_version(text, tag):
    assert as_tag(text) == tag


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.decode().encode("utf-16"),
        lambda data: (
            b"# ours\n---\n" + data.replace(b"\n---\n", b"\n---\n# nothing\n--- # next\n") + b"---\n"
        ),
    ],
    ids=["CRLF", "BOM", "UTF-16", "comments and empty documents"],
)
def test_files_as_users_save_them_give_the_same_release(files, save):
    saved = {name: save(data) for name, data in files.items()}
    assert parse_release("v0.31.0", saved, "here").objects == parse_release("v0.31.0", files, "here").objects


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("share", [0, 0.1, 0.3, 0.5, 0.7, 0.8])
def test_a_file_cut_short_is_refused(files, name, share):
    with pytest.raises(OlmError, match="here"):
        parse_release("v0.31.0", files | {name: files[name][: int(len(files[name]) * share)]}, "here")


def test_a_release_under_the_wrong_tag_is_refused(files):
    with pytest.raises(OlmError, match=r"says v0\.31\.0"):
        parse_release("v0.30.0", files, "here")


def test_timestamps_and_a_bare_equals_sign_stay_text():
    assert load_documents(b"a: 2020-01-01T00:00:00Z\nb: =", "here") == [
        {"a": "2020-01-01T00:00:00Z", "b": "="}
    ]


@pytest.mark.parametrize("text", ["1:30", "1:" * 200 + "1.5"], ids=["integer", "huge float"])
def test_base_60_numbers_stay_text(text):
    assert load_documents(f"- {text}\n- 1.5\n- 0x10".encode(), "here") == [[text, 1.5, 16]]


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"7",
        lambda own, other: b"[{}]",
        lambda own, other: own.replace(b'"image":"', b'"image":"wrong'),
        lambda own, other: other,
    ],
    ids=["no list", "no objects", "another image", "another file's"],
)
def test_a_damaged_cache_is_parsed_anew(files, tmp_path, monkeypatch, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fresh = parse_release("v0.31.0", files, "here").objects
    entries = {path: path.read_bytes() for path in tmp_path.glob("kubectl-olm/parsed/*")}
    assert len(entries) == len(FILES)
    for path, other in zip(entries, reversed(entries.values()), strict=True):
        path.write_bytes(damage(entries[path], other))
    assert parse_release("v0.31.0", files, "here").objects == fresh
    assert {path: path.read_bytes() for path in entries} == entries


def test_a_path_that_cannot_exist_is_a_clear_error(tmp_path):
    with pytest.raises(OlmError, match="cannot read"):
        read_file(tmp_path / "a\0b")
