"""What is read from images, and the cache."""

import gzip
import io
import json
import tarfile

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.bundle_files import BundleFiles
from kubectl_olm.catalogs.registry import puller
from kubectl_olm.catalogs.registry.puller import NO_PULL, Puller
from tests.support.bundles import bundle, series
from tests.support.registries import CATALOG_LABELS, LABEL, cached, moved, pull

pytestmark = pytest.mark.slow


def contents(image):
    def text(opened):
        with opened() as file:
            return file.read().decode()

    reader = Puller(NO_PULL)
    return {str(name): text(opened) for name, opened in reader.catalog(image).items()}


def layer(path, **entries):
    """A value is a file's text, or a type and a link's target."""
    with tarfile.open(path, "w") as tar:
        for name, value in entries.items():
            entry, data = tarfile.TarInfo(name), b""
            if isinstance(value, str):
                entry.size = len(data := value.encode())
            else:
                entry.type, entry.linkname = value
            tar.addfile(entry, io.BytesIO(data))
    return path


@pytest.mark.parametrize("flags", [(), ("--format=v2s2",), ("--dest-compress-format=zstd",)])
def test_each_format_gives_what_the_folder_holds(registry, home, flags):
    folder = bundle(f"format{len(str(flags))}").write(home / "bundle")
    image = registry.push_bundle("formats:1", folder, flags=flags)
    accepted = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
    manifest = registry.request(
        "GET", f"/v2/formats/manifests/{image.partition('@')[2]}", None, accepted
    ).body
    assert (b"+zstd" in manifest) == ("zstd" in str(flags))
    assert pull(image) == BundleFiles.at(folder)


def test_an_index_in_an_index_and_an_attestation(registry, etcd):
    def index(tag, *platforms):
        kind = "application/vnd.oci.image.index.v1+json"
        accepted, listed = {"Accept": f"{kind}, application/vnd.oci.image.manifest.v1+json"}, []
        for reference, system in platforms:
            reply = registry.request("GET", f"/v2/bundles/etcd/manifests/{reference}", None, accepted)
            listed.append(
                {"mediaType": reply.headers["Content-Type"], "size": len(reply.body)}
                | {"digest": reply.headers["Docker-Content-Digest"]}
                | ({"platform": {"os": system, "architecture": "arm64"}} if system else {})
            )
        body = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": listed})
        assert (
            registry.request("PUT", f"/v2/bundles/etcd/manifests/{tag}", body, {"Content-Type": kind}).status
            == 201
        )

    registry.push("bundles/etcd:attestation")
    index("inner", ("attestation", "unknown"), ("1.0.0", "linux"))
    index("outer", ("inner", None))
    assert pull(f"{registry.host}/bundles/etcd:outer").bundle.csv == etcd.csv


def test_whiteouts_act_on_lower_layers_only_and_no_name_reaches_the_disk(registry, home):
    names = ("kept", "changed", "gone", "dir/gone", "opaque/gone", "now-a-file/gone")
    lower = layer(home / "1.tar", **{f"configs/{name}": "old" for name in names}, **{"bin/opm": "unwanted"})
    upper = {
        "./configs/changed": "new",
        "configs/opaque/early": "new",
        "configs/opaque/.wh..wh..opq": "",
        "configs/.wh.gone": "",
        "configs/.wh.dir": "",
        "configs/now-a-file": "new",
        "configs/hard": (tarfile.LNKTYPE, "configs/kept"),
        "configs/soft": (tarfile.SYMTYPE, "opaque/../changed"),
        f"configs/../../../..{home}/escaped": "new",
    }
    image = registry.push("layers:1", lower, layer(home / "2.tar", **upper), labels=CATALOG_LABELS)
    assert contents(image) == {
        **{f"/configs/{name}": "old" for name in ("kept", "hard")},
        **{f"/configs/{name}": "new" for name in ("changed", "opaque/early", "now-a-file", "soft")},
    }
    assert not (home / "escaped").exists()
    outward = layer(home / "3.tar", **{"configs/link": (tarfile.SYMTYPE, str(lower))})
    with pytest.raises(OlmError, match="/configs/link is a link to"):
        contents(registry.push("layers:2", outward, labels=CATALOG_LABELS))


@pytest.mark.parametrize(("name", "limit"), [("manifests/big.yaml", "32 MiB"), ("elsewhere", "256 MiB")])
def test_a_layer_past_the_limit_is_refused_by_its_header(registry, home, name, limit):
    entry = tarfile.TarInfo(name)
    entry.size = (int(limit.split()[0]) << 20) + 1
    (file := home / "big.tar").write_bytes(entry.tobuf() + bytes(2**20))
    assert f"larger than the limit of {limit}" in pull(registry.push("big:1", file)).why
    assert cached(home) == []


def test_what_is_of_another_sort_is_named(registry, etcd, home):
    sqlite = registry.push(
        "old:1", labels={f"{LABEL}index.database.v1": "/database/index.db"} | CATALOG_LABELS
    )
    for image, why in (
        (sqlite, "SQLite"),
        (etcd.image, "a bundle, not a catalog"),
        (registry.push("no:1"), "lacks"),
    ):
        with pytest.raises(OlmError, match=why):
            contents(image)
    assert "no bundle" in pull(sqlite).why
    (junk := home / "junk.tar").write_bytes(gzip.compress(b"junk" * 1000))
    assert "no tar archive" in pull(registry.push("junk:1", junk)).why


def test_a_digest_is_pulled_once_and_a_tag_is_asked_for_each_time(registry, home):
    old, new = series("moving", "1.0.0", "1.1.0")
    pinned = registry.push_bundle("moving:latest", old.write(home / "old"))
    with registry.behind() as front:
        assert pull(f"{front.host}/moving").bundle.csv == old.csv
        front.requests.clear()
        assert pull(moved(pinned, front.host)).bundle.csv == old.csv
        assert front.requests == []
        assert pull(f"{front.host}/moving").bundle.csv == old.csv
        assert [path for path, _ in front.requests] == ["/v2/", "/v2/moving/manifests/latest"]
        registry.push_bundle("moving:latest", new.write(home / "new"))
        assert pull(f"{front.host}/moving").bundle.csv == new.csv


def test_a_damaged_or_unwritable_cache_changes_no_answer(etcd, home, monkeypatch):
    expected = pull(etcd.image)
    (entry,) = cached(home)
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-30], whole.replace(b"etcd", b"ETCD")):
        entry.write_bytes(damaged)
        assert pull(etcd.image) == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    assert pull(etcd.image) == expected


def test_the_cache_drops_what_was_used_longest_ago(registry, home, monkeypatch):
    first, second, third = (registry.publish(bundle(name)).image for name in ("one", "two", "six"))
    pull(first)
    monkeypatch.setattr(puller, "MAX_CACHE_BYTES", cached(home)[0].stat().st_size * 2.5)
    for image in (second, first, third):
        pull(image)
    assert {each.stem[-64:] for each in cached(home)} == {first[-64:], third[-64:]}
