"""A unique value in every free-form string of a cluster, and every command in every form of output."""

import base64
import gzip
import json
import logging
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import click
import pytest

from kubectl_olm.cli.main import COMMANDS, root, run
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.live.client import log
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.health.packages_api import certificate_ref
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.support import judge, operators
from tests.support.bundles import bundle, catalog_text, series
from tests.support.cluster import CATALOG_OPERATOR, SERVER_CSV, Result
from tests.support.loss_stories import encoded, resource_kind, two_versions
from tests.support.operators import Operator, make
from tests.support.teams import simulated_teams

PAY = Operator("pay", "team")
ANN = "oidc:ann@example.com"
PIN = 73019284
_FOUND = re.compile(rf"canary[a-z]+|{PIN}|{base64.b64encode(b'canary').decode()}\w*")
_CATALOG = f"--read-catalog={PAY.catalog}=../catalog.json"
_FLEET = "--contexts=*"
# In this order, since the later ones change the cluster.
READING = {
    "status": [""],
    "doctor": ["", "pay", "--fix --dry-run"],
    "packages": [""],
    "readiness": [f"--olm-v1 --kubernetes=1.40 {_CATALOG}"],
    "snapshot": [f"--to=snapshot.gz {_CATALOG}"],
    "plan": ["v0.31.0 --out=plan.yaml", "v0.31.0 --reset --diff"],
    "render": ["v0.31.0 --from-cluster --to=rendered", "v0.31.0 --from-cluster"],
    "install": ["v0.28.0 --reset --diff --dry-run"],
    "uninstall": ["--dry-run"],
    "operator list": [_CATALOG],
    "operator plan": [f"pay --diff --out=operators.yaml {_CATALOG}"],
    "operator images": [f"--all {_CATALOG}"],
    "operator upgrade": [f"pay --to=head --diff --dry-run {_CATALOG}"],
    "operator export": ["", "--to=exported"],
    "operator diff": [f"-f=../pay.json --diff {_CATALOG}"],
    "operator sync": [f"-f=../pay.json --diff --dry-run {_CATALOG}"],
    "operator outdated": [f"-f=../pay.json {_CATALOG}"],
    "operator install": [f"pay -n=team --dry-run {_CATALOG}"],
    "operator pin": ["pay --dry-run"],
    "operator unpin": ["pay --dry-run"],
    "operator rollback": ["pay --dry-run"],
    "operator uninstall": ["pay --dry-run --delete-operands"],
    "upgrade": ["v0.31.0 --reset --diff --dry-run"],
}
AFTER_AN_UPGRADE = {"history": ["", "1"], "resume": ["--dry-run"], "rollback": ["--dry-run"]}
# These start processes.
SLOW = {
    "rehearse": ["v0.31.0 --stand-ins --reset"],
    "fleet status": [_FLEET],
    "fleet doctor": [_FLEET],
    "fleet operators": [f"{_FLEET} {_CATALOG}"],
    "fleet operators diff": [f"{_FLEET} -f=../pay.json {_CATALOG}"],
    "fleet operators sync": [f"{_FLEET} -f=../pay.json {_CATALOG} --dry-run --logs=synced"],
    "fleet readiness": [f"{_FLEET} {_CATALOG}"],
    "fleet plan": [f"v0.31.0 {_FLEET}"],
    "fleet upgrade": [f"v0.31.0 {_FLEET} --yes --logs=fleet"],
}
ONCE = ("rehearse", "fleet upgrade")  # each is a whole upgrade, so only as JSON, which holds the most
READ_NO_CLUSTER = {"releases", "pull", "images", "demo", "operator check"}


def canary(place):
    """No pattern for passwords knows it, and it would pass for a name."""
    return f"canary{place}"


def commands():
    found = [(name, root.get_command(click.Context(root), name)) for name in COMMANDS]
    for name, group in found:  # which grows meanwhile
        found += ((f"{name} {key}", each) for key, each in getattr(group, "commands", {}).items())
    return {name: each for name, each in found if getattr(each, "invoke_without_command", True)}


def forms_of(name):
    options = (each for each in commands()[name].params if "--output" in each.opts)
    return next((each.type.choices for each in options), ["text"])


def loaded(container, place):
    """With a canary wherever a container takes free text."""
    headers = [{"name": "X-Auth", "value": canary(f"{place}header")}]
    words = [
        "--token",
        canary(f"{place}word"),
        f"--db={canary(f'{place}flag')}",
        f"-p{canary(f'{place}dash')}",
    ]
    variables = [
        {"name": "DB", "value": canary(f"{place}env")},
        {"name": "LOG_LEVEL", "value": canary(f"{place}level")},
        {"name": "HTTPS_PROXY", "value": f"http://{canary(f'{place}login')}@proxy:3128"},
    ]
    return container | {
        "command": container.get("command") or [canary(f"{place}program"), canary(f"{place}command")],
        "args": [*container.get("args", ()), *words, canary(f"{place}last")],
        "env": [*container.get("env", ()), *variables],
        "workingDir": f"/{canary(f'{place}folder')}",
        "startupProbe": {
            "httpGet": {"port": 80, "path": f"/{canary(f'{place}path')}", "httpHeaders": headers}
        },
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", canary(f"{place}hook")]}}},
    }


def load_template(spec, place):
    pod = spec["template"]["spec"]
    pod["containers"] = [loaded(each, place) for each in pod["containers"]]
    pod["containers"] += [
        loaded(operators.pod_spec("example/side:1", "side")["containers"][0], f"{place}side")
    ]
    spec["template"]["metadata"].setdefault("annotations", {})["note"] = canary(f"{place}template")
    return spec


def noted(obj, place):
    notes = {"name": canary(f"{place}name"), "example.com/note": canary(f"{place}note")}
    return obj | {"metadata": obj["metadata"] | {"annotations": notes}}


def plant_in_olm(cluster):
    cluster.install("v0.28.0")
    spec = load_template(cluster.get(CATALOG_OPERATOR)["spec"], "olm")
    cluster.api.patch(CATALOG_OPERATOR, noted({"metadata": {}, "spec": spec}, "olm"))
    install = cluster.get(SERVER_CSV)["spec"]["install"]
    install["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "DSN", "value": canary("server")}
    ]
    cluster.api.patch(SERVER_CSV, {"spec": {"install": install}})
    cluster.api.patch(kinds.NAMESPACE.ref("olm"), noted({"metadata": {}}, "namespace"))
    cluster.api.patch(certificate_ref("olm"), {"stringData": {"more": canary("secret")}})
    cluster.behaviour.logs["catalog-operator"] = (
        f'level=error msg="{canary("olmlog")}: connection refused" namespace=team sub=pay'
        f"\n{canary('olmline')}"
    )
    cluster.behaviour.logs["pay"] = f"password = {canary('log')}\ndial {canary('address')}: no such host"
    cluster.settle()


def plant_in_an_operator(cluster, folder):
    old = bundle("pay")
    (definition,), csv = old.others, PAY.csv(spec=old.csv["spec"] | {"description": canary("description")})
    spec = load_template(csv["spec"]["install"]["spec"]["deployments"][0]["spec"], "pay")
    cluster.add(operators.namespace("team"), operators.group("team"), definition)
    backdate_crds(cluster.sandbox)
    config = {"env": [{"name": "A", "value": canary("config")}], "annotations": {"a": canary("confignote")}}
    subscription = PAY.resolved(installedCSV=PAY.csv_name, state="AtLatestKnown", spec={"config": config})
    secret = make(kinds.SECRET, "s", "team", stringData={"a": canary("step")})
    step = {"group": "", "version": "v1", "kind": "Secret", "name": "s", "manifest": json.dumps(secret)}
    plan = PAY.install_plan(plan=[{"resolving": PAY.csv_name, "status": "Created", "resource": step}])
    ended = {"exitCode": 1, "reason": "Error", "message": canary("lastwords")}
    pod = operators.pod("pay-1", "team", {"name": "pay"}, {"reason": "CrashLoopBackOff"}, ended, 5)
    pod["spec"]["containers"] = [loaded(pod["spec"]["containers"][0], "pod")]
    deployment = PAY.deployment() | {"spec": spec | {"replicas": 0}}
    cluster.add(*(noted(each, each["kind"].lower()) for each in (subscription, csv, plan, deployment, pod)))
    cluster.add(
        operators.event(Ref.of(pod), "Unhealthy", f"Readiness probe failed: {canary('probe')}"),
        operators.event(Ref.of(pod), "FailedPostStartHook", canary("event")),
        operators.event(Ref.of(subscription), "Custom", canary("otherevent")),
    )
    content = {"name": canary("field"), "pin": PIN, "users": [{"labels": {"a": canary("nested")}}], "size": 3}
    mine = noted(make(defined_kind(definition), "mine", "team", spec=content), "operand")
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(mine))
    fields = {
        "name": {"type": "string", "pattern": "^canary", "maxLength": 5},
        "pin": {"type": "integer", "minimum": 5000, "maximum": 9999},
    }
    bundles = [bundle("pay"), *series("pay", "1.0.0", "1.1.0", fields=fields)[1:]]
    (folder / "catalog.json").write_text(catalog_text(bundles, inline=True))
    wanted = {"startingCSV": PAY.csv_name, "config": {"env": [{"name": "A", "value": canary("file")}]}}
    (folder / "pay.json").write_text(json.dumps(PAY.subscription(spec=wanted)))
    cluster.behaviour.packages = [operators.package("pay", stable="1.0.0")]


@pytest.fixture
def olm(small, tmp_path, monkeypatch):
    """Runs the plugin in this process, which is quicker, on a real API server that is full of canaries."""
    plant_in_olm(small)
    plant_in_an_operator(small, tmp_path)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name, value in small.environment(KUBEBUILDER_ASSETS=small.plane.programs).items():
        monkeypatch.setenv(name, value)

    def call(words):
        with redirect_stdout(out := StringIO()), redirect_stderr(err := StringIO()):
            result = Result(run(words.split()), out.getvalue(), err.getvalue())
        log.handlers.clear()  # what -v turned on must not outlast the command, as in a process of its own
        log.setLevel(logging.NOTSET)
        assert result.code in (0, 1, 3) and "unexpected" not in result.err, (words, result.err)
        return result

    return call


def leaks_in(texts):
    return {(where, each) for where, text in texts.items() for each in _FOUND.findall(text)}


def files_in(*folders):
    paths = [each for folder in folders for each in folder.rglob("*") if each.is_file()]
    unpacked = {each: gzip.decompress(each.read_bytes()) for each in paths if each.suffix == ".gz"}
    return {each: (unpacked.get(each) or each.read_bytes()).decode(errors="replace") for each in paths}


def test_no_command_is_left_out():
    assert commands().keys() == {*READING, *AFTER_AN_UPGRADE, *SLOW, *READ_NO_CLUSTER}


def test_no_canary_leaves_the_cluster(olm, small, tmp_path):
    def outputs(table):
        calls = (
            f"{name} {words} -o {form}"
            for name, variants in table.items()
            for words in variants
            for form in forms_of(name)
            if not ("--diff" in words and form in ("dot", "mermaid"))
        )
        return {words: olm(words).text for words in calls}

    texts = outputs(READING)
    assert [each for each in ("DB", "--token ***", "pay-1") if each not in "".join(texts.values())] == []
    olm(f"snapshot --to=snapshot.gz {_CATALOG}")  # again, since doctor's findings turn on ages
    for words in ("doctor", "doctor pay", "plan v0.31.0 --reset", "operator plan pay --diff"):
        live = olm(f"{words} -o json" + f" {_CATALOG}" * words.startswith("operator"))
        assert judge.differences(live.json, olm(f"{words} -o json --snapshot=snapshot.gz").json) == [], words
    hurt = live.finding("data-loss")["message"]
    assert ("maxLength: 5" in hurt, "maximum: 9999" in hurt, "pattern" in hurt, "minimum" in hurt) == (
        *(True, True),
        *(False, False),
    )

    asked = leaks_in(
        {"": "".join(olm(f"{each} --show-values").text for each in ("plan v0.31.0", "doctor pay"))}
    )
    assert {each for _, each in asked} >= set(map(canary, ("olmenv", "olmword", "olmlogin", "olmlog")))

    olm("plan v0.31.0 --snapshot=snapshot.gz --out=plan.yaml")
    upgraded = olm(f"upgrade --plan=plan.yaml --yes -v --as={ANN} --as-group=system:masters")
    assert upgraded.code == 0, upgraded.text
    assert canary("olmenv") in str(small.get(CATALOG_OPERATOR))
    texts |= outputs(AFTER_AN_UPGRADE) | {"upgrade": upgraded.text}
    assert ANN in olm("history 1").out
    texts["records"] = small.kubectl("get", "configmaps,leases,events", "-n=kubectl-olm", "-o=yaml")
    written = files_in(tmp_path / "work")
    assert leaks_in(texts | written | files_in(small.home)) == set()
    exposed = [each.name for each in written if each.stat().st_mode & 0o077]
    assert exposed == ["kustomization.yaml"]  # the admin's own index, with nothing of the cluster in it


def test_no_canary_leaves_through_another_process(olm, small, tmp_path):
    calls = [
        f"{name} {words} -o {form}"
        for name, (words,) in SLOW.items()
        for form in (["json"] if name in ONCE else forms_of(name))
    ]
    assets = os.environ["KUBEBUILDER_ASSETS"]
    results = {each: small.olm(*each.split(), expect=None, KUBEBUILDER_ASSETS=assets) for each in calls}
    for words, result in results.items():
        assert result.code in ((0,) if words.startswith(ONCE) else (0, 1, 3)), result.text
        assert result.out and "copy-" not in result.out, result.text
    texts = {words: each.text for words, each in results.items()}
    assert leaks_in(texts | files_in(tmp_path / "work", small.home)) == set()


@pytest.mark.slow
def test_no_canary_leaves_while_an_edited_operator_is_changed(memory, tmp_path, monkeypatch):
    def with_a_setting(csv, others):
        pod = csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]
        pod["containers"][0]["env"] = [{"name": "MODE", "value": "as-shipped"}]

    def edit(version):
        csv = team.api.get(team.csv(version))
        load_template(csv["spec"]["install"]["spec"]["deployments"][0]["spec"], "csv")
        team.api.patch(Ref.of(csv), {"spec": {"install": csv["spec"]["install"]}})
        team.api.patch(team.ref(kinds.CONFIG_MAP, "pay-settings"), {"data": {"mine": canary("setting")}})
        team.api.patch(team.ref(kinds.SECRET, "pay-login"), {"data": {"user": encoded(canary("login"))}})
        team.api.patch(team.ref(kinds.DEPLOYMENT), noted({"metadata": {}}, "deployment"))
        team.own(resource_kind("pay"), f"of-{version}", Ref.of(csv), spec={"size": canary("operand")})

    def run_in_every_form(verb, *words):
        words = ("operator", verb, "pay", "-n=team", *words, *team.flags * (verb in ("plan", "upgrade")))
        for form in forms_of(f"operator {verb}"):
            diff = ["--diff"] * (verb in ("plan", "upgrade") and form not in ("dot", "mermaid"))
            texts[f"{words} {form}"] = memory.olm(*words, *diff, f"-o={form}", expect=None).text

    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    old, new = two_versions("pay")
    texts, accepting = {}, ("--allow=edit-overwritten", "--allow=data-loss")
    with simulated_teams(memory, tmp_path) as teams:
        team = teams("team", old, new.edited(with_a_setting))
        edit("1.0.0")
        run_in_every_form("plan")
        live = team.run("plan", "--diff", expect=1)
        assert ("edit-overwritten" in live.codes("error"), "as-shipped" in "".join(texts.values())) == (
            True,
            True,
        )
        memory.olm("snapshot", "--to=snapshot.gz", *team.flags)
        assert team.run("plan", "--diff", "--snapshot=snapshot.gz", expect=1).json == live.json
        for verb, *words in (("upgrade", "--to=1.1.0"), ("rollback",), ("uninstall", "--delete-operands")):
            run_in_every_form(verb, *words, "--dry-run")
            texts[verb] = team.run(verb, *words, *accepting, "-v").text
            if verb == "upgrade":
                edit("1.1.0")
        assert team.versions() == {}
    texts |= {number: memory.report("history", number).text for number in "12"}
    memory.olm("snapshot", "--to=later.gz")
    texts["records"] = str(list(memory.api.items(kinds.CONFIG_MAP, "kubectl-olm")))
    assert leaks_in(texts | files_in(tmp_path / "work")) == set()
