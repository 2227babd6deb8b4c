"""Logins, TLS and failures, on a real registry."""

import json
import shutil
import socket
import time
from dataclasses import replace

import pytest

from kubectl_olm.catalogs.registry import client
from kubectl_olm.catalogs.registry.puller import NO_PULL, Puller
from kubectl_olm.sandbox.processes import free_ports
from tests.support.proxy import tunnel
from tests.support.registries import IDENTITY_TOKEN, PASSWORD, Reply, auth_file, cached, moved, pull

pytestmark = pytest.mark.slow


def test_tls_needs_its_authority_and_a_password_must_be_right(registry, etcd, home):
    image = moved(etcd.image, host := registry.serve_with_password())
    assert "the authority that signed" in pull(image).fix
    (folder := home / ".config/containers/certs.d" / host).mkdir(parents=True)
    shutil.copy(registry.authority_file, folder / "ca.crt")
    assert pull(image).why == f"{host} wants a login, and none was found (HTTP 401)"
    wrong = auth_file(home / "wrong.json", host, password="s3cret-but-wrong")
    assert pull(image, wrong).why == f"{host} refuses the login from {wrong} (HTTP 401)"
    assert cached(home) == []
    assert pull(image, auth_file(home / "right.json", host)).bundle.csv == etcd.csv
    assert b"s3cret" not in cached(home)[0].read_bytes()


def test_tokens_for_anyone_for_a_password_and_for_an_identity_token(registry, etcd, home):
    public = registry.push_bundle("public/etcd:1", etcd.write(home / "etcd"))
    with registry.serving_with_tokens() as (host, service):
        (identity := home / "id.json").write_text(
            json.dumps({"auths": {host: {"identitytoken": IDENTITY_TOKEN}}})
        )
        assert "wants a login" in pull(moved(etcd.image, host)).why
        assert (
            "refuses the login"
            in pull(moved(etcd.image, host), auth_file(home / "a", host, password="x")).why
        )
        service.requests.clear()
        for image, login in (
            (public, None),
            (etcd.image, auth_file(home / "a", host)),
            (etcd.image, identity),
        ):
            shutil.rmtree(home / ".cache", ignore_errors=True)
            assert pull(moved(image, host), login).bundle.csv == etcd.csv
        assert service.requests == ["", f"ann:{PASSWORD}", IDENTITY_TOKEN]


def test_a_login_crosses_no_redirect(registry, etcd, home):
    def guarded(request, reply):
        if not request.headers.get("Authorization"):
            return Reply(401, {"WWW-Authenticate": 'Basic realm="test"'})
        elsewhere = {"Location": f"http://{storage.host}{request.path}"}
        return Reply(307, elsewhere) if "/blobs/" in request.path else reply

    (home / ".netrc").write_text("default login ann password s3cret-netrc")
    with registry.behind() as storage, registry.behind(guarded) as front:
        login = auth_file(home / "auth.json", front.host, storage.host)
        assert pull(moved(etcd.image, front.host), login).bundle.csv == etcd.csv
        shutil.rmtree(home / ".cache")
        challenge = {"WWW-Authenticate": f'Bearer realm="http://{storage.host}/token"'}
        storage.change = lambda request, reply: Reply(401, challenge)
        assert "HTTP 401" in pull(moved(etcd.image, front.host), login).why
    assert [(path.split("/")[-2], login) for path, login in storage.requests] == [("blobs", None)] * 3


def test_a_proxy_is_used_and_plain_http_only_where_registries_conf_allows(registry, etcd, home, monkeypatch):
    """The proxy dials loopback, whatever name it is asked for."""
    secure, plain = (
        f"registry.test:{each.partition(':')[2]}" for each in (registry.serve(tls=True), registry.host)
    )
    with tunnel() as proxy:
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
        assert "cannot be reached" in pull(moved(etcd.image, secure)).why
        assert "WRONG_VERSION_NUMBER" in pull(moved(etcd.image, plain)).why
        rule = f'[[registry]]\nlocation = "{secure}"\ninsecure = true'
        (home / ".config/containers/registries.conf").write_text(rule)
        assert pull(moved(etcd.image, secure)).bundle.csv == etcd.csv
        shutil.rmtree(home / ".cache")
        assert pull(etcd.image).bundle.csv == etcd.csv
    assert set(proxy.targets) == {secure, plain}


def _flipped(reply):
    return replace(reply, body=reply.body[:50] + bytes([reply.body[50] ^ 1]) + reply.body[51:])


@pytest.mark.parametrize(
    ("part", "change", "why", "tries"),
    [
        ("/blobs/", _flipped, "sent a blob that does not match its digest", 1),
        ("/manifests/", _flipped, "sent a manifest that does not match its digest", 1),
        ("/blobs/", lambda reply: replace(reply, body=reply.body[:40]), "was cut", 3),
        ("/blobs/", lambda reply: Reply(200, {}, reply.body * 2), "sends more than", 1),
        ("/manifests/", lambda reply: Reply(429, {"Retry-After": "3600"}), "limits the rate", 1),
        ("/manifests/", lambda reply: Reply(503, {}), "fails (HTTP 503)", 3),
        ("/manifests/", lambda reply: Reply(404, {}), "does not have it", 1),
        ("/blobs/", lambda reply: Reply(302, {"Location": "file:nowhere"}), "without TLS", 1),
        ("/blobs/", lambda reply: Reply(302, {"Location": "http://[s3cret"}), "what is no URL", 1),
        ("/blobs/", lambda reply: Reply(302, {"Location": "?again"}), "redirects more than", 5),
    ],
)
def test_a_failure_is_explained_and_leaves_nothing_in_the_cache(
    registry, etcd, home, part, change, why, tries
):
    with registry.behind(lambda request, reply: change(reply) if part in request.path else reply) as front:
        assert why in pull(moved(etcd.image, front.host)).why
    assert len([path for path, _ in front.requests if part in path]) == tries
    assert cached(home) == []


def test_retry_after_is_honoured(registry, etcd):
    times = []

    def limited(request, reply):
        if "/manifests/" in request.path:
            times.append(time.monotonic())
        return Reply(429, {"Retry-After": "1"}) if len(times) == 1 else reply

    with registry.behind(limited) as front:
        assert pull(moved(etcd.image, front.host)).bundle.csv == etcd.csv
    assert times[1] - times[0] >= 1


def test_a_silent_registry_is_waited_for_once(monkeypatch):
    monkeypatch.setattr(client, "_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0), backlog=50) as silent:
        puller, host = Puller(NO_PULL), f"127.0.0.1:{silent.getsockname()[1]}"
        answers = [
            each for _ in range(2) for each in puller.bundles(f"{host}/x:{_}{n}" for n in range(15)).values()
        ]
        assert {each.why for each in answers} == {f"{host} is too slow, or does not answer"}
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_mirror_that_is_down_or_lacks_the_image_gives_way_to_the_next(registry, etcd, home):
    mirrors = (f"127.0.0.1:{free_ports(1)[0]}", f"{registry.host}/other", f"{registry.host}/bundles")
    listed = ", ".join(f'{{location = "{each}"}}' for each in mirrors)
    rule = f'[[registry]]\nlocation = "source.test/team"\nblocked = true\nmirror = [{listed}]'
    (home / ".config/containers/registries.conf").write_text(rule)
    assert pull("source.test/team/etcd:1.0.0").bundle.csv == etcd.csv
    assert pull("source.test/team/etcd:2.0.0").why == (
        f"{mirrors[0]} cannot be reached: Connection refused; {registry.host} does not have it"
    )
