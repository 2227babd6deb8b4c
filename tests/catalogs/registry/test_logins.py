import json
import os

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.registry.logins import AuthFile, find_login
from kubectl_olm.catalogs.registry.mirrors import ImageName
from tests.support.registries import auth_file


def secret_for(image, file=None):
    login = find_login(ImageName.parse(image), file and AuthFile.at(file))
    return login and login.secret


def test_the_files_are_tried_in_podmans_order(home, monkeypatch):
    for name in (".docker/config.json", ".config/containers/auth.json", "run/containers/auth.json"):
        auth_file(home / name, "a.test", f"{name[1]}.only.test", password=name)
        assert secret_for("a.test/x") == name
    assert secret_for("d.only.test/x") == ".docker/config.json"
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(auth_file(home / "named", "a.test", password="named")))
    assert (secret_for("a.test/x"), secret_for("d.only.test/x")) == ("named", None)
    assert secret_for("a.test/x", auth_file(home / "given", "b.test")) is None


def test_the_nearest_key_wins_and_no_other_is_used(home):
    keys = ("a.test", "a.test/team", "b.test/team", "https://c.test/v1/", "https://index.docker.io/v1/")
    auths = {key: {"username": "ann", "password": key} for key in keys}
    (file := home / "auth.json").write_text(json.dumps({"auths": auths}), "utf-8-sig")
    images = ("a.test/x", "a.test/team/x", "b.test/team/x", "c.test/x", "etcd")
    assert tuple(secret_for(each, file) for each in images) == keys
    assert {secret_for(each, file) for each in ("b.test/teams/x", "a.test:5000/x", "eu.a.test/x")} == {None}


def test_credential_helpers(home, monkeypatch):
    (program := home / "docker-credential-mine").write_text(
        """#!/bin/sh
        case $(cat) in
        a.test) echo '{"Username": "ann", "Secret": "helped"}';;
        broken.test) echo s3cret; exit 1;;
        *) echo credentials not found in native keychain; exit 1;;
        esac"""
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.defpath}")
    config = {"credsStore": "mine", "credHelpers": {"gone.test": "gone"}, "auths": {"a.test": {}}}
    (file := home / "auth.json").write_text(json.dumps(config))
    assert (secret_for("a.test/x", file), secret_for("b.test/x", file)) == ("helped", None)
    with pytest.raises(OlmError, match=r"^docker-credential-mine gave no login for broken\.test$"):
        secret_for("broken.test/x", file)
    with pytest.raises(OlmError, match="cannot run docker-credential-gone"):
        secret_for("gone.test/x", file)


@pytest.mark.parametrize("text", ["s3cret", '["s3cret"]', '{"auths": {"a.test": {"auth": "s3cret"}}}'])
def test_a_bad_file_is_named_and_not_quoted(home, text):
    (file := home / "auth.json").write_text(text)
    with pytest.raises(OlmError, match=r"auth\.json") as caught:
        secret_for("a.test/x", file)
    assert "s3cret" not in str(caught.value)
