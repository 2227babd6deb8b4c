import pwd
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from kubectl_olm.cli.main import run
from tests.support.offline import olm
from tests.support.proxy import serving


class _Mirror(SimpleHTTPRequestHandler):
    """The first part of the path says how to misbehave."""

    def do_GET(self):
        _, manner, rest = urlsplit(self.path).path.split("/", 2)
        self.server.asked.append(self.path)
        file = self.server.folder / rest
        if manner == "moved":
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
    with serving(server):
        yield server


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
