import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.registry.mirrors import ImageName, Mirrors

DIGEST = "@sha256:" + "a" * 64


def places(image, *mirror_sets):
    return list(map(str, Mirrors(mirror_sets).places_of(ImageName.parse(image))))


def mirror_set(kind, field, *rules):
    return {"kind": kind, "metadata": {"name": field}, "spec": {field: list(rules)}}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("etcd", "docker.io/library/etcd:latest"),
        ("team/etcd:1", "docker.io/team/etcd:1"),
        ("index.docker.io/etcd:1", "docker.io/library/etcd:1"),
        ("localhost/etcd", "localhost/etcd:latest"),
        (f"[::1]:5000/a/b:1{DIGEST}", f"[::1]:5000/a/b{DIGEST}"),
    ],
)
def test_a_name_is_completed(text, name):
    assert str(ImageName.parse(text)) == name


@pytest.mark.parametrize(
    "text",
    ["", "a.test/../b", "a.test/b?c", "a.test/B", "ann:pw@a.test/b", "a.test/b@sha256:1", "a.test/b\n"],
)
def test_what_is_no_name_never_becomes_a_url(text):
    with pytest.raises(OlmError, match="not an image's name"):
        ImageName.parse(text)


def test_the_longest_source_wins_and_digest_rules_serve_no_tags():
    digests = mirror_set(
        "ImageDigestMirrorSet",
        "imageDigestMirrors",
        {"source": "a.test", "mirrors": ["m.test/all"]},
        {"source": "a.test/team", "mirrors": ["m.test/team"], "mirrorSourcePolicy": "NeverContactSource"},
        {"source": "*.b.test", "mirrors": ["m.test/b"]},
    )
    older = {"source": "a.test/team", "mirrors": ["n.test/team"]}
    tags = {"source": "a.test", "mirrors": ["t.test"]}
    sets = (
        digests,
        mirror_set("ImageContentSourcePolicy", "repositoryDigestMirrors", older),
        mirror_set("ImageTagMirrorSet", "imageTagMirrors", tags),
    )
    assert places(f"a.test/team/x{DIGEST}", *sets) == [f"m.test/team/x{DIGEST}", f"n.test/team/x{DIGEST}"]
    assert places(f"a.test/teams/x{DIGEST}", *sets) == [
        f"m.test/all/teams/x{DIGEST}",
        f"a.test/teams/x{DIGEST}",
    ]
    assert places("a.test/x:1", *sets) == ["t.test/x:1", "a.test/x:1"]
    assert places("a.test:5000/x:1", *sets) == ["a.test:5000/x:1"]
    assert places(f"eu.b.test/x{DIGEST}", *sets)[0] == f"m.test/b/x{DIGEST}"


def test_registries_conf_and_its_drop_ins(home):
    text = """# as an editor on Windows saves it
        [[registry]]
        prefix = "a.test/team"
        location = "moved.test/crew"
        mirror = [
            {location = "m.test", insecure = true},
            {location = "d.test", pull-from-mirror = "digest-only"},
        ]
        [[registry]]
        location = "b.test"
    """
    (file := home / ".config/containers/registries.conf").write_text(text, "utf-8-sig", newline="\r\n")
    file.with_suffix(".conf.d").mkdir()
    (file.with_suffix(".conf.d") / "1.conf").write_text('[[registry]]\nlocation = "b.test"\nblocked = true')
    found = Mirrors().places_of(ImageName.parse("a.test/team/x:1"))
    assert [(str(each), each.is_insecure) for each in found] == [
        ("m.test/x:1", True),
        ("moved.test/crew/x:1", False),
    ]
    assert places("b.test/x:1") == []


@pytest.mark.parametrize(
    "text", ["[[registry", "registry = 1", "[[registry]]\ninsecure = true", "registry = [1]"]
)
def test_a_bad_registries_conf_is_named(home, text):
    (home / ".config/containers/registries.conf").write_text(text)
    with pytest.raises(OlmError, match=r"registries\.conf"):
        Mirrors()
