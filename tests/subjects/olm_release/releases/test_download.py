import pwd
import ssl
import time
from email.utils import formatdate
from hashlib import sha1
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from kubectl_olm.base.clock import Clock
from kubectl_olm.cli.main import run
from kubectl_olm.sandbox.pki import issue
from tests.support.offline import olm
from tests.support.proxy import serving, tunnel

pytestmark = pytest.mark.slow


class _Mirror(SimpleHTTPRequestHandler):
    """The first part of the path says how to misbehave."""

    def do_GET(self):
        _, manner, rest = urlsplit(self.path).path.split("/", 2)
        self.server.asked.append(self.path)
        file = self.server.folder / rest
        if self.server.refusals:
            status, wait = self.server.refusals.pop()
            self.send_response(status)
            self.send_header("Retry-After", wait() if callable(wait) else wait)
            self.end_headers()
        elif manner == "moved":
            self.send_response(302)
            self.send_header("Location", f"/plain/{rest}")
            self.end_headers()
        elif manner == "broken" or not file.is_file():
            self.send_error(500 if manner == "broken" else 404)
        else:
            data = b"<html>Please log in</html>" if manner == "portal" else file.read_bytes()
            cut = manner == "cut" or (manner == "cut-once" and self.server.asked.count(self.path) == 1)
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data[:100] if cut else data)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(samples, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Mirror)
    server.folder, server.asked, server.url = samples, [], f"http://127.0.0.1:{server.server_port}"
    server.refusals = []
    with serving(server):
        yield server


@pytest.fixture
def secure(samples, tmp_path, monkeypatch):
    """A mirror whose authority is in `ca.crt`, and under OpenSSL's name for it in `authorities`."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    authority = issue("ca")
    authority.save(tmp_path, "ca")
    issue("other").save(tmp_path, "other")
    digest = sha1(authority.certificate.subject.public_bytes()[2:]).digest()
    (tmp_path / "authorities").mkdir()
    (tmp_path / f"authorities/{digest[3::-1].hex()}.0").write_bytes(authority.certificate_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Mirror)
    server.folder, server.asked, server.refusals = samples, [], []

    def url(days=1):
        context.load_cert_chain(*issue("mirror", authority, days=days).save(tmp_path, "mirror"))
        return f"https://127.0.0.1:{server.server_port}/plain"

    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server):
        yield url


@pytest.mark.parametrize("manner", ["plain", "moved", "cut-once"])
def test_a_download_is_reported_and_then_cached(mirror, samples, manner):
    first = olm("images", "v0.31.0", "--source", f"{mirror.url}/{manner}")
    assert first.out == olm("images", "v0.31.0", "--source", samples).out
    assert first.err.count("Downloaded v0.31.0/crds.yaml") == 1
    mirror.asked.clear()
    assert olm("images", "v0.31.0", KUBECTL_OLM_SOURCE=f"{mirror.url}/{manner}").out == first.out
    assert mirror.asked == []


@pytest.mark.parametrize(
    ("manner", "tag", "cause"),
    [
        ("plain", "v0.88.0", "was not found"),
        ("cut", "v0.31.0", "connection was cut"),
        ("broken", "v0.31.0", "HTTP 500"),
        ("portal", "v0.31.0", "not a Kubernetes object"),
    ],
)
def test_a_failed_download_names_its_cause_and_caches_nothing(mirror, tmp_path, manner, tag, cause):
    assert cause in olm("images", tag, "--source", f"{mirror.url}/{manner}", expect=1).err
    assert list(tmp_path.rglob("*.yaml")) == []


@pytest.mark.parametrize(
    ("status", "wait", "seconds"),
    [(503, "2", 2), (429, lambda: formatdate(time.time() + 3, usegmt=True), 2), (502, "soon", 1)],
)
def test_a_busy_server_is_asked_again_when_it_says(mirror, monkeypatch, status, wait, seconds):
    pauses = []
    monkeypatch.setattr(Clock, "wait", lambda _, pause: pauses.append(pause))
    mirror.refusals.append((status, wait))
    assert run(["images", "v0.31.0", "--source", f"{mirror.url}/plain"]) == 0
    assert pauses == [pytest.approx(seconds, abs=1 if callable(wait) else 0)]


@pytest.mark.parametrize(
    ("status", "wait", "requests", "said"),
    [(503, "0", 3, "try again later"), (429, "3600", 1, "in 3600 seconds"), (401, "0", 1, "HTTP 401")],
)
def test_asking_again_has_an_end(mirror, status, wait, requests, said):
    mirror.refusals += [(status, wait)] * 9
    assert said in olm("images", "v0.31.0", "--source", f"{mirror.url}/plain", expect=1).err
    assert len(mirror.asked) == requests


@pytest.mark.parametrize(
    "trust",
    [
        {"SSL_CERT_FILE": "ca.crt"},
        {"SSL_CERT_DIR": "absent:authorities", "SSL_CERT_FILE": "other.crt"},
        {"REQUESTS_CA_BUNDLE": "ca.crt"},
    ],
)
def test_an_authority_of_ones_own_is_trusted(secure, trust):
    assert "Downloaded" in olm("images", "v0.31.0", "--source", secure(), **trust).err


def test_it_is_trusted_through_a_proxy_too(secure):
    with tunnel() as proxy:
        address = f"http://127.0.0.1:{proxy.server_port}"
        olm("images", "v0.31.0", "--source", secure(), SSL_CERT_FILE="ca.crt", HTTPS_PROXY=address)
    assert proxy.targets


@pytest.mark.parametrize(
    ("days", "trust", "hint"),
    [
        (1, {}, "set SSL_CERT_FILE"),
        (1, {"SSL_CERT_FILE": "ca.crt", "REQUESTS_CA_BUNDLE": "other.crt"}, "set REQUESTS_CA_BUNDLE"),
        (-1, {"SSL_CERT_FILE": "ca.crt"}, "clock"),
    ],
)
def test_a_refused_certificate_gets_its_own_hint(secure, days, trust, hint):
    said = olm("images", "v0.31.0", "--source", secure(days), expect=1, **trust).err
    assert hint in said
    assert "HTTPS_PROXY" not in said


def test_a_damaged_cache_is_filled_again(mirror, tmp_path):
    good = olm("images", "v0.31.0", "--source", f"{mirror.url}/plain").out
    for cached in (*tmp_path.rglob("olm.yaml"), *tmp_path.rglob("*.json")):
        cached.write_text("{")
    assert olm("images", "v0.31.0", "--source", f"{mirror.url}/plain").out == good


def test_the_proxy_variable_is_used(mirror):
    olm("images", "v0.31.0", "--source", "http://127.0.0.1:1/plain", HTTP_PROXY=mirror.url)
    assert mirror.asked[0] == "http://127.0.0.1:1/plain/v0.31.0/crds.yaml"


def test_a_password_in_the_url_is_not_printed(mirror):
    url = mirror.url.replace("//", "//me:hunter2@")
    assert "hunter2" not in olm("images", "v0.88.0", "--source", f"{url}/plain", "-o", "json", expect=1).text


def test_a_user_without_a_home_goes_without_cache_and_kubeconfig(mirror, monkeypatch, capsys):
    monkeypatch.delenv("HOME")
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    for command in ("images v0.31.0", "releases"):
        assert run([*command.split(), "--source", f"{mirror.url}/plain"]) == 0
    assert run(["status"]) == 1
    assert "no cluster is configured" in capsys.readouterr().err
