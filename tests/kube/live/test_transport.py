import pytest

from kubectl_olm.base.clock import retry
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.live.credentials import Credentials
from kubectl_olm.kube.live.kubeconfig import Connection, choose
from kubectl_olm.kube.live.transport import proxy_from_environment
from tests.support.memory.clock import SkippingClock


@pytest.mark.parametrize(
    ("host", "exempt", "proxied"),
    [
        ("api.example", "", True),
        ("127.0.0.1", "", False),
        ("api.example", "other, .example", False),
        ("notexample", "example", True),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("api.example", "api.example:80", True),
    ],
)
def test_proxy_variables_follow_gos_rules(monkeypatch, host, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert bool(proxy_from_environment(f"https://{host}:6443")) == proxied


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("just words", "is not a kubeconfig"),
        ("clusters: {a: b}", "must be a list"),
        ("current-context: gone", "context 'gone' does not exist"),
        ("{current-context: a, contexts: [{name: a}]}", "context 'a' names no cluster with a server"),
        ("users: [{name: a, user: {token: [1]}}]", "'token' has the wrong type"),
        ("users: [{name: a}, {name: a}]", "two users named 'a'"),
    ],
)
def test_a_bad_kubeconfig_names_its_fault(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(OlmError, match=cause):
        choose({"kubeconfig": str(tmp_path / "config")})


def authorization(user, server="https://api.example"):
    return Credentials(Connection(None, {"server": server}, user, "default")).current().authorization


def test_the_older_kinds_of_login_are_sent_only_over_tls():
    oidc = {"auth-provider": {"name": "oidc", "config": {"id-token": "id"}}}
    for user, header in ((oidc, "Bearer id"), ({"username": "a", "password": "b"}, "Basic YTpi")):
        assert (authorization(user), authorization(user, "http://api.example")) == (header, None)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"auth-provider": {"name": "oidc"}}, "no OIDC token"),
        ({"token": "one\ntwo"}, "a line break"),
        ({"client-certificate-data": "YQ=="}, "no client key"),
        ({"client-certificate-data": "Y"}, "is not base64"),
    ],
)
def test_a_bad_login_names_its_fault(user, cause):
    with pytest.raises(OlmError, match=cause):
        authorization(user)


def test_retry_waits_as_long_as_it_is_told_but_not_past_its_limit():
    clock, waits = SkippingClock(), iter([7, 99])

    def busy():
        raise ApiError(429, "busy", next(waits))

    with pytest.raises(ApiError):
        retry(busy, lambda problem, failures: True, 60, clock)
    assert clock.monotonic() == 7
