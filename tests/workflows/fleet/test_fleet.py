import json
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.support import judge, operators
from tests.support.bundles import read_bundle
from tests.support.cluster import eventually, finished, running_cluster, writes
from tests.support.environment import ROOT
from tests.support.fleets import dead_entry, entry_of, states, write_fleet
from tests.support.proxy import Faults, proxied

NEW = "v0.31.0"
UPGRADE = ("fleet", "upgrade", NEW, "--contexts=*", "--yes")


@pytest.mark.thorough
def test_five_servers_one_down_and_one_that_fails(small, programs, samples, tmp_path):
    starts = {"a": "v0.25.0", "b": "v0.20.0", "c": "v0.28.0", "d": NEW, "e": "v0.18.3"}
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        more = threads.map(lambda _: stack.enter_context(running_cluster(programs, samples)), "bcde")
        clusters = dict(zip(starts, [small, *more], strict=True))
        list(threads.map(lambda name: clusters[name].install(starts[name]), "abce"))
        clusters["d"].olm("install", NEW, "--yes")
        entries = {name: entry_of(each.plane.kubeconfig) for name, each in clusters.items()}
        config = write_fleet(tmp_path / "config", entries | {"c-again": entries["c"]})
        clusters["e"].plane.processes.stop("kube-apiserver")
        clusters["a"].behaviour.crashing.add(NEW)
        down = {"e": ("unreachable", None)}

        def fleet(*words, expect=1):
            return small.report(*words, expect=expect, KUBECONFIG=config)

        in_one_child = fleet("fleet", "status", "--contexts=*", "--parallel=1")
        assert states(in_one_child) == {n: ("healthy", starts[n]) for n in "abcd"} | down
        table = small.olm("fleet", "plan", NEW, "--contexts=*", expect=1, KUBECONFIG=config).out
        assert re.search(r"^1 +unreachable +- +- +e\n1 +planned +v0.20.0 +\d+ +b$", table, re.M), table
        assert "5 clusters: 1 unreachable, 3 planned, 1 up-to-date" in table

        with ExitStack() as audits:
            logs = [audits.enter_context(clusters[name].audited()) for name in "bcd"]
            first = fleet(*UPGRADE, "--logs", tmp_path / "logs")
        assert states(first) == down | {
            "a": ("rolled-back", "v0.25.0"),
            "b": ("not-started", "v0.20.0"),
            "c": ("not-started", "v0.28.0"),
            "d": ("up-to-date", NEW),
        }
        assert [(bool(events), writes(events)) for events in logs] == [(True, [])] * 3
        assert first.err.index("unreachable") < first.err.index("Upgrading the canaries")
        assert "was rolled back" in (tmp_path / "logs/a.log").read_text()

        clusters["a"].behaviour.crashing.clear()
        second = fleet(*UPGRADE, "--reason=CHG-7")
        assert states(second) == dict.fromkeys("abc", ("upgraded", NEW)) | {"d": ("up-to-date", NEW)} | down
        for name in "abc":
            judge.assert_fresh(clusters[name], NEW, after=starts[name])
        assert [run["reason"] for run in clusters["c"].report("history").json["runs"]] == ["CHG-7"]

        clusters["e"].plane.start_api_server()
        eventually(lambda: fleet("fleet", "status", "--contexts=e", expect=None).code == 0)
        assert {state for state, _ in states(fleet(*UPGRADE, expect=0)).values()} == {
            "up-to-date",
            "upgraded",
        }


class Pausing(Faults):
    """Tells when the run has come to the controllers."""

    def __init__(self):
        self.reached = threading.Event()

    def after(self, request):
        if (
            request.is_write
            and request.path.endswith("deployments/olm-operator")
            and NEW.encode() in request.body
        ):
            self.reached.set()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_fleet_leaves_no_child_and_goes_on_when_run_again(small, tmp_path, number):
    small.install("v0.28.0").behaviour.slow[f"olm-operator {NEW}"] = 4
    with proxied(small, faults := Pausing()) as kubeconfig:
        config = write_fleet(tmp_path / "config", {"a": entry_of(kubeconfig)})
        process = small.start(*UPGRADE, "--no-image-check", KUBECONFIG=config)
        assert faults.reached.wait(120)
        (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(number)
        assert finished(process, None).code in (1, -number)
        stat = Path(f"/proc/{child}/stat")
        eventually(lambda: not stat.exists() or " Z " in stat.read_text())
        assert small.states() == ["interrupted"]
        again = small.report(*UPGRADE, KUBECONFIG=config)
    assert (states(again), small.states()) == ({"a": ("upgraded", NEW)}, ["succeeded"])
    assert "will be resumed" in again.err


@pytest.mark.thorough
def test_one_uid_at_two_addresses_may_be_a_clone_so_both_are_visited_in_turn(small, tmp_path):
    with proxied(small.install("v0.28.0"), Faults()) as kubeconfig:
        entries = {"a": entry_of(small.plane.kubeconfig), "b": entry_of(kubeconfig)}
        result = small.report(*UPGRADE, "--canary=0", KUBECONFIG=write_fleet(tmp_path / "config", entries))
    assert states(result) == {"a": ("upgraded", NEW), "b": ("up-to-date", NEW)}
    assert small.states() == ["succeeded"]


def test_a_canary_that_goes_bad_in_the_soak_is_rolled_back(small, tmp_path):
    config = write_fleet(tmp_path / "config", {"a": entry_of(small.install("v0.28.0").plane.kubeconfig)})
    process = small.start(*UPGRADE, "--soak=3s", "-o=json", KUBECONFIG=config)
    assert any("Soaking" in line for line in process.stderr)
    small.behaviour.crashing.add(f"catalog-operator {NEW}")
    result = finished(process, 1)
    assert states(result) == {"a": ("rolled-back", "v0.28.0")}
    assert result.json["clusters"][0]["findings"][0]["code"] == "soak-failed"


def test_nothing_is_written_unasked_and_no_olm_is_installed(small, tmp_path):
    config = write_fleet(tmp_path / "config", {"a": entry_of(small.plane.kubeconfig)})
    with small.writing_nothing():
        assert states(small.report(*UPGRADE, expect=1, KUBECONFIG=config)) == {"a": ("refused", None)}
    small.install("v0.28.0")
    with small.writing_nothing():
        assert small.report(*UPGRADE[:-1], expect=1, KUBECONFIG=config).codes("error") == ["not-confirmed"]
        assert states(small.report(*UPGRADE[:-1], "--dry-run", KUBECONFIG=config)) == {
            "a": ("planned", "v0.28.0")
        }
        page = small.olm(
            "fleet", "plan", NEW, "--contexts=a", "-o=markdown", "--exit-code", expect=3, KUBECONFIG=config
        )
    assert "| 1 | planned | v0.28.0 |" in page.out


def test_doctor_and_operators(small, tmp_path):
    small.install(NEW).add(
        *operators.Operator("pay").installed(), *operators.Operator("ship").awaiting_approval()
    )
    eventually(lambda: len(small.report("status").json["operators"]["unhealthy"]) == 1)  # pay's pod runs
    config = write_fleet(tmp_path / "config", {"a": entry_of(small.plane.kubeconfig), "b": dead_entry()})
    told = small.report("fleet", "doctor", "--contexts=a", KUBECONFIG=config).json["clusters"]
    assert [(each["version"], each["findings"]) for each in told] == [
        (NEW, small.report("doctor").json["findings"])
    ]
    table = small.olm("fleet", "operators", "--contexts=a,b", expect=1, KUBECONFIG=config).out
    assert re.search(r"^pay +stable +1.0.0 +\? +yes +1 +a$", table, re.M), table
    assert "kubectl olm doctor --context=b" in table
    misspelt = small.report(
        "fleet", "operators", "--contexts=a", "--read-catalog=x=y", expect=1, KUBECONFIG=config
    )
    assert misspelt.codes("error") == ["wrong-catalog"]
    assert [each["name"] for each in misspelt.json["clusters"][0]["operators"]] == ["pay", "ship"]


def test_logins_come_first_and_one_at_a_time_and_a_silent_cluster_holds_up_no_other(reading, tmp_path):
    version, log = "client.authentication.k8s.io/v1beta1", tmp_path / "logins"
    entry = entry_of(reading.plane.kubeconfig)
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": entry["user"]})

    def logging_in(name):
        script = f"echo in {name} >> {log}; sleep 0.2; echo out {name} >> {log}; echo '{answer}'"
        return entry | {
            "user": {"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script]}}
        }

    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        mute = {"cluster": {"server": f"https://127.0.0.1:{silent.getsockname()[1]}"}, "user": {}}
        entries = {"a-silent": mute, "b": logging_in("x"), "c": logging_in("y"), "d": logging_in("x")}
        config = write_fleet(tmp_path / "config", entries | {"e-empty": {"cluster": {}, "user": {}}})
        words = ("fleet", "status", "--contexts=*", "--parallel=2", "--timeout=8s")
        result = reading.report(*words, expect=1, KUBECONFIG=config)
    assert log.read_text().splitlines() == ["in x", "out x", "in y", "out y"]
    assert states(result) == {
        "a-silent": ("unreachable", None),
        "b": ("healthy", "v0.25.0"),
        "e-empty": ("unreachable", None),
    }
    said = [each["findings"][0]["message"] for each in result.json["clusters"]]
    assert [
        words in text
        for words, text in zip(("within 8s", "c, d is this same", "names no cluster"), said, strict=True)
    ] == [True] * 3


@pytest.mark.shared_material
def test_the_manuals_example_is_a_valid_applicationset(cluster):
    bundle = read_bundle(cluster.source.parent / "operators/bundles/argocd-operator/0.8.0")
    (definition,) = (
        each for each in bundle.others if each["metadata"]["name"] == "applicationsets.argoproj.io"
    )
    cluster.add(operators.namespace("argocd"))
    cluster.api.create(definition)
    backdate_crds(cluster.sandbox)
    (example,) = re.findall("```yaml\n(.*?)```", (ROOT / "docs/fleets.md").read_text(), re.S)
    create = ("create", "--validate=strict", "--dry-run=server", "-f", "-")
    eventually(lambda: cluster.plane.kubectl(*create, stdin=example).returncode == 0, 20)
    assert "unknown field" in cluster.plane.kubectl(*create, stdin=example.replace("prune", "prun")).stderr
