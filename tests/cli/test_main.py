import inspect
import os
import pty
import subprocess
from importlib import import_module

import click
import pytest

from kubectl_olm import __version__
from kubectl_olm.cli.main import COMMANDS, root, run
from tests.support.environment import SCRIPTS
from tests.support.offline import olm

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_reads_kubectl_olm_and_has_examples(command, capsys):
    assert run([*command.split(), "--help"]) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"Usage: kubectl olm {command}")
    assert f"kubectl olm {command}" in text.partition("Examples:")[2]


def test_version():
    assert olm("--version").out == f"kubectl-olm {__version__}\n"


def test_help_loads_no_heavy_library():
    loaded = olm("--help", PYTHONPROFILEIMPORTTIME=1).err
    assert "click" in loaded
    assert [name for name in ("kubernetes", "networkx", "urllib3", "yaml", "rich") if name in loaded] == []


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("upgarde", "Did you mean 'upgrade'?"),
        ("upgrade --dryrun", "--dry-run"),
        ("plan latest", "not an OLM version"),
        ("plan", "Missing argument"),
        ("upgrade v0.31.0 --timeout soon", "not a duration"),
        ("upgrade v0.31.0 --allow openshift", "'downgrade'"),
        ("images v0.31.0 --image-mirror nothing", "FROM=TO"),
    ],
)
def test_wrong_usage_exits_2_with_a_hint(words, hint, capsys):
    assert run(words.split()) == 2
    assert hint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "candidates"),
    [
        (["up"], ["upgrade"]),
        (["upgrade", "--dr"], ["--dry-run"]),
        (["--context", "x", "status", "--kubec"], ["--kubeconfig"]),
        (["plan", "v0.19"], ["v0.19.1"]),
        (["plan", "v0.31.0", "-o", "m"], ["markdown", "mermaid"]),
    ],
)
def test_completion(words, candidates):
    assert olm(*words, program="kubectl_complete-olm").out.split() == [*candidates, ":4"]


def test_kubectl_finds_the_completer(programs):
    words = [programs / "kubectl", "__complete", "olm", "roll"]
    assert subprocess.check_output(words, env={"PATH": SCRIPTS}, text=True).split() == ["rollback", ":4"]


def test_a_closed_pipe_is_no_error(source):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with os.fdopen(writing_end) as closed:
        assert olm("render", "v0.31.0", "--source", source, settings={"stdout": closed}).err == ""


@pytest.mark.parametrize(("closed", "code"), [(0, 0), (1, 1), (2, 0)])
def test_only_a_closed_stdout_is_an_error(closed, code):
    result = olm("--version", expect=code, settings={"preexec_fn": lambda: os.close(closed)})
    assert ("standard output is closed" if code else __version__) in result.text


def test_a_source_in_the_home_of_nobody_is_a_clear_error():
    assert "neither a folder nor" in olm("images", "v0.31.0", "--source", "~no-such-user", expect=1).err


def on_a_terminal(*words, **variables):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs) as terminal:
        subprocess.run([SCRIPTS / "kubectl-olm", *words], stderr=terminal, env={"TERM": "xterm", **variables})
        return screen.read(4096).decode()


def test_no_color_and_narrow_terminals():
    words = ("status", "--kubeconfig", os.devnull)
    assert "\x1b[" in on_a_terminal(*words)
    plain = on_a_terminal(*words, NO_COLOR="1", COLUMNS="30")
    assert "\x1b[" not in plain
    assert 20 < max(map(len, plain.splitlines())) <= 30


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        ("status", {"installed", "version", "namespace", "healthy"}),
        ("plan v0.31.0", {"apiVersion", "kind", "from", "to", "steps"}),
        ("history", {"runs"}),
        ("doctor", set()),
        ("packages", {"items"}),
    ],
)
def test_json_is_one_document_even_on_failure(words, keys):
    assert olm(*words.split(), "-o", "json", expect=1).json.keys() == {*keys, "findings"}


def test_each_command_has_a_handler_that_takes_its_flags():
    context = click.Context(root)
    commands = [root.get_command(context, name) for name in (*COMMANDS, "job", "member", "rehearsal")]
    for command in (each for top in commands for each in getattr(top, "commands", {"": top}).values()):
        module = inspect.getclosurevars(command.callback).nonlocals["module"]
        handler = getattr(import_module(f"kubectl_olm.cli.handlers.{module}"), command.callback.__name__)
        inspect.signature(handler).bind("session", **{p.name: None for p in command.params if p.expose_value})
