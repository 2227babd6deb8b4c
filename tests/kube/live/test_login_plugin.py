"""The server is a closed loopback port, so a login that works ends in "cannot reach"."""

import fcntl
import json
import os
import pty
import sys
import termios
from functools import partial

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.live import credentials, login_plugin
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.sandbox.processes import free_ports
from tests.support.offline import olm

V1 = "client.authentication.k8s.io/v1"
REPLY = {"apiVersion": V1, "kind": "ExecCredential", "status": {"token": "hunter2"}}
pytestmark = pytest.mark.slow

_SCRIPT = """
import json, os, sys
call = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"] | {"terminal": os.isatty(0)}
print(json.dumps(call), file=open(os.environ["CALLS"], "a"))
print("open the browser", file=sys.stderr)
print(sys.argv[1])
sys.exit(int(sys.argv[2]))
"""


def kubeconfig(folder, reply=REPLY, code=0, **settings):
    plugin = {
        "apiVersion": V1,
        "interactiveMode": "IfAvailable",
        "command": sys.executable,
        "args": ["-c", _SCRIPT, reply if isinstance(reply, str) else json.dumps(reply), str(code)],
        "env": [{"name": "CALLS", "value": str(folder / "calls")}],
    }
    cluster = {
        "server": f"https://127.0.0.1:{free_ports(1)[0]}",
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}],
    }
    entries = {
        "cluster": cluster,
        "user": {"exec": plugin | settings},
        "context": {"cluster": "c", "user": "c"},
    }
    config = {f"{key}s": [{"name": "c", key: entry}] for key, entry in entries.items()}
    (folder / "config").write_text(json.dumps(config | {"current-context": "c"}))
    (folder / "calls").touch()
    return folder / "config"


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def credentials_of(file):
    return credentials.Credentials(choose({"kubeconfig": file}))


@pytest.mark.parametrize(("code", "end"), [(0, "cannot reach"), (7, "failed with exit code 7")])
def test_it_runs_once_and_its_stderr_is_ours(tmp_path, code, end):
    prompt, error = olm("status", expect=1, KUBECONFIG=kubeconfig(tmp_path, code=code)).err.splitlines()
    assert (prompt, end in error) == ("open the browser", True)
    assert calls(tmp_path) == [{"interactive": False, "terminal": False}]


@pytest.mark.parametrize(("mode", "interactive"), [("Never", False), ("IfAvailable", True), ("Always", True)])
def test_at_a_terminal_the_mode_says_whether_it_gets_stdin(tmp_path, mode, interactive):
    ours, theirs = pty.openpty()
    with os.fdopen(ours), os.fdopen(theirs) as terminal:
        file = kubeconfig(tmp_path, interactiveMode=mode)
        olm("status", expect=1, settings={"stdin": terminal}, KUBECONFIG=file)
    assert calls(tmp_path) == [{"interactive": interactive, "terminal": interactive}]


def test_one_that_must_ask_is_not_run_without_a_terminal(tmp_path):
    file = kubeconfig(tmp_path, interactiveMode="Always")
    assert "not a terminal" in olm("status", expect=1, KUBECONFIG=file).err
    assert calls(tmp_path) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fleets_child_is_a_new_program_that_cannot_prompt_at_the_terminal(tmp_path):
    """The token has expired by the time that the child needs it."""
    expired = json.dumps(REPLY | {"status": {"token": "a", "expirationTimestamp": "2020-01-01T00:00:00Z"}})
    script = f"""
        if [ ! -e {tmp_path}/logged-in ]; then : > {tmp_path}/logged-in; echo '{expired}'; exit; fi
        /bin/cat /proc/$PPID/cmdline > {tmp_path}/parent
        read password < /dev/tty || exit 9
    """
    file = kubeconfig(tmp_path, command="/bin/sh", args=["-c", script])
    ours, theirs = pty.openpty()
    with os.fdopen(ours), os.fdopen(theirs) as terminal:
        own_it = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
        settings = {"stdin": terminal, "start_new_session": True, "preexec_fn": own_it}
        words = ("fleet", "status", "--contexts=c", "--timeout=30s")
        result = olm(*words, expect=1, settings=settings, KUBECONFIG=file)
    assert "the login plugin /bin/sh of context c failed with exit code 9" in result.out
    assert (tmp_path / "parent").read_text().endswith("member\0")


def test_one_that_waits_where_nobody_sees_it_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials.LOGINS, "are_unattended", True)
    monkeypatch.setattr(login_plugin, "_UNATTENDED_SECONDS", 0.1)
    with pytest.raises(OlmError, match=r"of context c gave no answer .* a prompt that nobody sees"):
        credentials_of(kubeconfig(tmp_path, command="/bin/sleep", args=["60"])).current()


def test_it_is_told_the_cluster_if_it_asks(tmp_path):
    file = kubeconfig(tmp_path, provideClusterInfo=True)
    assert credentials_of(file).current().authorization == "Bearer hunter2"
    server = choose({"kubeconfig": file}).server
    assert calls(tmp_path)[0]["cluster"] == {"server": server, "config": {"audience": "a"}}


def test_a_failure_is_forgotten_in_time(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_REMEMBER_FAILURE", 0)
    login = credentials_of(kubeconfig(tmp_path, code=1))
    for _ in range(2):
        with pytest.raises(OlmError, match="exit code 1"):
            login.current()
    assert len(calls(tmp_path)) == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reply": "hunter2"}, "valid ExecCredential"),
        ({"reply": [REPLY]}, "did not print an ExecCredential"),
        ({"reply": REPLY | {"apiVersion": f"{V1}beta1"}}, "which the kubeconfig asks for"),
        ({"reply": REPLY | {"status": {"token": "hunter2", "clientKeyData": "k"}}}, "both a certificate"),
        ({"reply": REPLY | {"status": None}}, "must return a token"),
        ({"apiVersion": f"{V1}alpha1"}, "has apiVersion"),
        ({"interactiveMode": None}, "needs interactiveMode"),
        ({"command": "./absent"}, "was not found"),
        ({"command": "./calls"}, "could not be started"),
    ],
)
def test_a_bad_plugin_names_its_fault_and_not_its_output(tmp_path, settings, cause):
    with pytest.raises(OlmError, match=cause) as caught:
        credentials_of(kubeconfig(tmp_path, **settings)).current()
    assert "hunter2" not in caught.value.message
