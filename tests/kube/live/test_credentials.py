"""Each case runs the real kubectl and the plugin alike, and compares who the API server saw."""

import base64
import json
import sys

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.live import kubeconfig
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.live.client import Client
from kubectl_olm.olm.addon import OLM
from kubectl_olm.sandbox import pki
from kubectl_olm.sandbox.processes import free_ports
from tests.support.cluster import finished, spawn
from tests.support.proxy import tunnel


class Setting:
    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.plane = cluster, folder, cluster.plane
        self.server = f"https://127.0.0.1:{self.plane.port}"
        self.admin, self.limited = ({"token": self.plane.tokens[name]} for name in ("admin", "limited"))

    def config(self, user, cluster=None, name="one"):
        trusted = {"server": self.server, "certificate-authority": str(self.plane.authority_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": trusted | (cluster or {})}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        (self.folder / name).write_text(json.dumps(config))
        return self.folder / name

    def login_plugin(self, *statuses):
        """Answers with each status in turn, and with the last from then on."""
        script = self.folder / "login"
        script.write_text(
            f"#!{sys.executable}\nimport json, pathlib\n"
            "calls = pathlib.Path(__file__).with_name('calls')\ncalls.open('a').write('.')\n"
            f"status = {statuses!r}[: len(calls.read_text())][-1]\n"
            "version = 'client.authentication.k8s.io/v1'\n"
            "print(json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status}))\n"
        )
        script.chmod(0o755)
        version = "client.authentication.k8s.io/v1"
        return {"exec": {"apiVersion": version, "command": "./login", "interactiveMode": "Never"}}

    def seen(self, *words, **variables):
        with self.cluster.audited() as events:
            environment = self.cluster.environment(**variables)
            finished(spawn([self.plane.programs / "kubectl", *words], environment), None)
        people = (each.get("impersonatedUser") or each["user"] for each in events if each["verb"] != "watch")
        return {(each["username"], *sorted(each["groups"])) for each in people if "username" in each}

    def assert_same(self, expected, *flags, **variables):
        by_kubectl = self.seen("get", "--raw=/api", *flags, **variables)
        assert [name for name, *_ in by_kubectl] == [expected]
        assert self.seen("olm", "history", *flags, **variables) == by_kubectl
        if flags:
            assert self.seen("olm", *flags, "history", **variables) == by_kubectl

    def failure(self, *words, **variables):
        lines = self.cluster.olm("status", *words, expect=1, **variables).err.splitlines()
        assert len(lines) == 1
        return lines[0]


@pytest.fixture
def setting(reading, tmp_path):
    return Setting(reading, tmp_path)


def test_of_merged_files_the_first_wins_and_flags_choose_among_them(setting):
    files = (
        setting.config(setting.limited),
        setting.folder / "absent",
        setting.config(setting.admin, name="two"),
    )
    merged = {"KUBECONFIG": ":".join(map(str, files))}
    setting.assert_same("limited", **merged)
    setting.assert_same("admin", "--context", "two", **merged)
    setting.assert_same("admin", "--user=two", "--request-timeout=20s", "-n", "olm", **merged)
    setting.assert_same("admin", "--kubeconfig", files[2], **merged)


def test_cluster_and_server_replace_the_contexts(setting):
    dead = setting.config(setting.admin, {"server": f"https://127.0.0.1:{free_ports(1)[0]}"})
    merged = {"KUBECONFIG": f"{dead}:{setting.config(setting.limited, name='two')}"}
    setting.assert_same("admin", "--cluster", "two", **merged)
    setting.assert_same("admin", "--server", setting.server, **merged)
    assert "cannot reach https://127.0.0.1" in setting.failure(**merged)


def test_flags_alone_are_enough(setting):
    flags = ("--server", setting.server, "--token", setting.limited["token"])
    setting.assert_same(
        "limited", *flags, f"--certificate-authority={setting.plane.authority_file}", KUBECONFIG=None
    )
    setting.assert_same("limited", *flags, "--insecure-skip-tls-verify", KUBECONFIG=None)
    assert "is not trusted" in setting.failure(*flags, KUBECONFIG=None)
    assert "no cluster is configured" in setting.failure(KUBECONFIG=None)


def test_impersonation_from_flags_and_from_the_file(setting):
    setting.assert_same("auditor", "--as", "auditor", "--as-group", "one", "--as-group=two")
    file = setting.config(setting.admin | {"as": "auditor", "as-groups": ["one"]})
    setting.assert_same("auditor", KUBECONFIG=file)
    setting.assert_same("other", "--as=other", KUBECONFIG=file)


def test_a_server_name_and_extra_impersonated_fields(setting):
    user = setting.admin | {"as": "auditor", "as-user-extra": {"example.com/ticket": ["a", "b"]}}
    with setting.cluster.audited() as events:
        setting.assert_same("auditor", KUBECONFIG=setting.config(user, {"tls-server-name": "localhost"}))
    assert {str(each["impersonatedUser"]["extra"]) for each in events} == {str(user["as-user-extra"])}
    elsewhere = setting.config(setting.admin, {"tls-server-name": "other.example"})
    assert "is not trusted" in setting.failure(KUBECONFIG=elsewhere)


def test_client_certificates_inline_and_by_relative_path(setting):
    pair = pki.issue("certified", setting.plane.authority, "readers")
    pair.save(setting.folder, "me")
    by_path = {"client-certificate": "me.crt", "client-key": "me.key"}
    inline = {
        f"{key}-data": base64.b64encode((setting.folder / name).read_bytes()).decode()
        for key, name in by_path.items()
    }
    for user in (by_path, inline):
        setting.assert_same("certified", KUBECONFIG=setting.config(user))


def test_login_plugins_with_a_token_or_a_certificate(setting):
    setting.assert_same("limited", KUBECONFIG=setting.config(setting.login_plugin(setting.limited)))
    pair = pki.issue("certified", setting.plane.authority)
    status = {"clientCertificateData": pair.certificate_pem.decode(), "clientKeyData": pair.key_pem.decode()}
    setting.assert_same("certified", KUBECONFIG=setting.config(setting.login_plugin(status)))


@pytest.mark.parametrize("first", ["refused", "expired"])
def test_a_login_plugin_is_asked_again(setting, first):
    expired = setting.limited | {"expirationTimestamp": "2000-01-01T00:00:00Z"}
    user = setting.login_plugin({"token": "revoked"} if first == "refused" else expired, setting.admin)
    assert "admin" in {name for name, *_ in setting.seen("olm", "status", KUBECONFIG=setting.config(user))}


def test_a_failing_login_plugin_sends_no_anonymous_request(setting):
    file = setting.config(setting.login_plugin())
    (setting.folder / "login").write_text("#!/bin/sh\necho 'your session has expired' >&2; exit 1\n")
    assert setting.seen("olm", "status", KUBECONFIG=file) == set()
    theirs, ours = setting.cluster.olm("status", expect=1, KUBECONFIG=file).err.splitlines()
    assert (theirs, "failed with exit code 1" in ours) == ("your session has expired", True)


def test_an_expired_login_is_one_line_without_the_token(setting):
    line = setting.failure("--token", "expired-token-value")
    assert "log in again" in line
    assert "expired-token-value" not in line


def test_proxy_url_beats_no_proxy(setting):
    with tunnel() as proxy:
        file = setting.config(setting.admin, {"proxy-url": f"http://127.0.0.1:{proxy.server_port}"})
        setting.assert_same("admin", KUBECONFIG=file, NO_PROXY="*")
        proxy.targets.clear()
        setting.cluster.olm("history", KUBECONFIG=file, NO_PROXY="*")
        assert set(proxy.targets) == {f"127.0.0.1:{setting.plane.port}"}


def test_a_pods_service_account(setting, monkeypatch):
    """kubectl reads a fixed path that a test may not write to, so this runs in our own process."""
    (setting.folder / "token").write_text(setting.cluster.kubectl("create", "token", "default", "-n=olm"))
    (setting.folder / "ca.crt").write_bytes(setting.plane.authority_file.read_bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT_FOLDER", setting.folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(setting.plane.port))
    client = Client(kubeconfig.choose({}))
    assert Api(client, OLM).identity() == "system:serviceaccount:olm:default"
    client.close()


def test_verbose_logs_requests_without_secrets(setting):
    log = setting.cluster.olm("status", "-v").err
    assert "GET /apis/apps/v1/" in log
    assert setting.admin["token"] not in log


def test_a_pod_whose_service_account_has_no_authority(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("token")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT_FOLDER", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    with pytest.raises(OlmError, match="cannot log in with the service account"):
        kubeconfig.choose({})
    (tmp_path / "ca.crt").write_text("authority")
    assert kubeconfig.choose({}).server == "https://[::1]:6443"
