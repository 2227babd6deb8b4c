"""What an operator's upgrade, rollback and removal must not lose. A story prepares up to its `yield`."""

import base64
import copy
import random

from kubectl_olm.base.codes import LOSSES
from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import annotations_of, dig, labels_of, owners_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV
from tests.support.bundles import series
from tests.support.operator_commands import with_rbac
from tests.support.operators import crd, make

TEXT = {"type": "string"}
LIMIT = "spec.install.spec.deployments[{}].spec.template.spec.containers[main].resources.limits.memory"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def shipping(*objects):
    return lambda csv, others: others.extend(objects)


def two_versions(name, old=(), new=(), **settings):
    """Each has an account, roles, a ConfigMap, a Secret and a Service, and these further objects."""
    bundles = []
    for each, more in zip(series(name, "1.0.0", "1.1.0", **settings), (old, new), strict=True):
        secret = make(kinds.SECRET, f"{name}-login", data={"user": encoded("shipped")})
        bundles.append(each.edited(with_rbac).edited(shipping(secret, *more)))
    return bundles


def resource_kind(name):
    return Kind("example.com/v1", name.title(), f"{name}s")


def named(result, code):
    findings = (each for each in result.json["findings"] if each["code"] == code)
    return {Ref.from_document(ref) for each in findings for ref in each.get("affects", ())}


def edits_named(result):
    findings = (each for each in result.json["findings"] if each["code"] == "edit-overwritten")
    return {Ref.from_document(each["object"]): each["evidence"] for each in findings}


def raise_limit(team, ref):
    """As `kubectl edit` does."""

    def edited():
        live = team.api.get(ref)
        spec = live["spec"]["install"]["spec"]["deployments"][0]["spec"] if CSV.matches(ref) else live["spec"]
        spec["template"]["spec"]["containers"][0]["resources"] = {"limits": {"memory": "2Gi"}}
        if CSV.matches(ref):
            return team.api.patch(ref, {"spec": {"install": live["spec"]["install"]}})
        return team.api.patch(ref, {"spec": {"template": live["spec"]["template"]}})

    edited()
    deployment = team.ref(kinds.DEPLOYMENT)

    def is_settled():
        live = team.api.get(deployment)
        counts = {dig(live, "status", key) for key in ("replicas", "updatedReplicas", "availableReplicas")}
        is_seen = dig(live, "status", "observedGeneration") == live["metadata"].get("generation")
        return (
            "2Gi" in str(live["spec"])
            and is_seen
            and counts == {1}
            and {*team.versions().values()} == {"Succeeded"}
        )

    team.eventually(is_settled)


def owned(teams):
    """Data that the CSV owns outlives an upgrade, a rollback and a removal, however deep it sits."""
    team = teams("owned", *two_versions("owned", old=[make(kinds.CONFIG_MAP, "dropped", data={"a": "b"})]))
    yield
    old, dropped = team.csv("1.0.0"), team.ref(kinds.CONFIG_MAP, "dropped")
    # A busy OLM carries out an InstallPlan twice, and then gives the bundle's own role an owner's name too.
    (role,) = team.api.items(kinds.CLUSTER_ROLE, labels=f"olm.owner={old.name},olm.owner.namespace=owned")
    (pod,) = team.api.items(kinds.POD, team.name, "name=owned")
    data = [
        team.own(resource_kind("owned"), "mine", old, spec={"size": "big"}),
        team.own(kinds.SECRET, "password", old),
        team.own(kinds.VOLUME_CLAIM, "disk", old),
        team.own(kinds.SECRET, "deep", dropped),
        team.own(kinds.SECRET, "of-a-role", Ref.of(role)),
        team.own(kinds.SECRET, "of-a-pod", Ref.of(pod)),
    ]
    stays = team.own(kinds.VOLUME_CLAIM, "cache", team.ref(kinds.DEPLOYMENT))
    lock = team.own(kinds.CONFIG_MAP, "leader", Ref.of(pod))

    done = team.run("upgrade", "--to=1.1.0")
    assert team.versions() == {"1.1.0": "Succeeded"}
    assert named(done, "kept") == set(map(Ref.of, data))
    assert named(done, "goes-with-pods") == {Ref.of(lock)}
    team.eventually(lambda: not (team.api.get(dropped) or team.api.get(Ref.of(lock))))
    assert team.survivors(*data, stays) == [*data, stays]
    for obj in (team.api.get(Ref.of(each)) for each in data):
        assert (owners_of(obj), annotations_of(obj)) == ([], {})
    assert owners_of(team.api.get(Ref.of(stays))) == owners_of(stays)

    later = team.own(kinds.VOLUME_CLAIM, "later", team.csv("1.1.0"))
    assert named(team.run("rollback"), "kept") == {Ref.of(later)}
    assert team.versions() == {"1.0.0": "Succeeded"}
    assert team.api.get(dropped)["data"] == {"a": "b"}

    assert Ref.of(stays) in named(team.run("uninstall"), "kept")
    team.eventually(lambda: not team.api.get(team.ref(kinds.DEPLOYMENT)))
    assert team.survivors(*data, stays, later) == [*data, stays, later]


def edited(teams):
    """An edit stops the hop until it is accepted, and comes back with a rollback."""
    team = teams("edited", *two_versions("edited", new=[make(kinds.CONFIG_MAP, "added", data={"a": "b"})]))
    yield
    settings, login = team.ref(kinds.CONFIG_MAP, "edited-settings"), team.ref(kinds.SECRET, "edited-login")
    account, old = team.ref(kinds.SERVICE_ACCOUNT), team.csv("1.0.0")
    assert team.run("plan").codes("error") == []
    team.api.patch(settings, {"data": {"version": None, "mine": "hunter2"}})
    team.api.patch(login, {"data": {"user": encoded("hunter2")}})
    team.api.patch(account, {"metadata": {"labels": {"team": "a"}}})
    raise_limit(team, old)
    edits = {
        settings: ["data.mine", "data.version"],
        login: ["data.user"],
        account: ["metadata.labels.team"],
        old: [LIMIT.format("edited")],
    }
    assert edits_named(team.run("plan", expect=1)) == edits
    refused = team.run("upgrade", "--to=1.1.0", expect=1)
    assert (edits_named(refused), refused.json["runs"]) == (edits, [])
    assert "spec.config" in refused.text
    assert "hunter2" not in refused.text and encoded("hunter2") not in refused.text

    team.run("upgrade", "--to=1.1.0", "--allow=edit-overwritten")
    assert team.api.get(settings)["data"] == {"version": "1.1.0"}
    assert team.api.get(login)["data"] == {"user": encoded("shipped")}
    assert "team" not in labels_of(team.api.get(account))
    raise_limit(team, team.csv("1.1.0"))
    # Only now, since OLM itself overwrites it if it carries out the InstallPlan a second time.
    added = team.api.patch(team.ref(kinds.CONFIG_MAP, "added"), {"data": {"a": "mine"}})
    assert named(team.run("rollback"), "kept") == {Ref.of(added)}  # the old CSV has the same limit
    assert team.survivors(added) == [added]
    assert team.api.get(settings)["data"] == {"mine": "hunter2"}
    assert team.api.get(login)["data"] == {"user": encoded("hunter2")}
    team.waiting_plan()
    assert edits_named(team.run("plan", expect=1)) == edits | {Ref.of(added): ["data.a"]}


def adopted(teams):
    """The bundle brings a Secret whose name the user has taken already."""
    shipped = make(kinds.SECRET, "taken", data={"key": encoded("shipped")})
    team = teams("adopted", *two_versions("adopted", new=[shipped]))
    yield
    mine = team.own(kinds.SECRET, "taken", data={"key": encoded("mine")})
    assert edits_named(team.run("plan", expect=1)) == {Ref.of(mine): ["data.key"]}
    team.run("upgrade", "--to=1.1.0", "--allow=edit-overwritten")
    raise_limit(team, team.csv("1.1.0"))
    assert edits_named(team.run("rollback", expect=1)) == {team.csv("1.1.0"): [LIMIT.format("adopted")]}
    team.run("rollback", "--allow=edit-overwritten")
    assert team.survivors(mine) == [mine]
    assert team.api.get(Ref.of(mine))["data"] == mine["data"]


def shared(teams):
    """Two installs of one operator have one CRD."""
    old, new = series("shared", "1.0.0", "1.1.0", fields={"size": TEXT})
    new = new.edited(
        lambda _, others: others.__setitem__(0, crd("Shared", "example.com", {"size": TEXT, "colour": TEXT}))
    )
    one, other = teams("shared-one", old, new), teams("shared-other", old, new)
    yield

    def fields():
        version = one.api.get(kinds.CRD.ref("shareds.example.com"))["spec"]["versions"][0]
        return sorted(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])

    assert named(one.run("upgrade", "--to=1.1.0"), "shared-crd") == {other.csv("1.0.0")}
    assert named(one.run("rollback"), "shared-crd") == {other.csv("1.0.0")}
    assert fields() == ["size"]
    for each in (one, other):
        each.run("upgrade", "--to=1.1.0")
    assert named(one.run("rollback"), "shared-crd") == {other.csv("1.1.0")}
    assert (fields(), one.versions()) == (["colour", "size"], {"1.0.0": "Succeeded"})


def operands(teams):
    """Custom resources with finalizers, with data of their own, and with a namesake in another group."""

    def with_namesake(csv, others):
        others.append(crd("Operands", "example.org"))
        owned = {"name": "operandss.example.org", "kind": "Operands", "version": "v1"}
        csv["spec"]["customresourcedefinitions"]["owned"].append(owned)

    team = teams("operands", *(each.edited(with_namesake) for each in series("operands", "1.0.0", "1.1.0")))
    yield
    one, other = (
        Ref.of(team.own(Kind(f"{group}/v1", "Operands", "operandss"), "mine", spec={}))
        for group in ("example.com", "example.org")
    )
    disk = team.own(kinds.VOLUME_CLAIM, "disk", one)
    team.api.patch(one, {"metadata": {"finalizers": ["example.com/clean-up"]}})
    warned = team.run("uninstall", "--dry-run")
    assert named(warned, "finalizers-orphaned") == {one}
    assert "--delete-operands" in warned.finding("finalizers-orphaned")["fix"]
    team.api.patch(one, {"metadata": {"finalizers": None}})
    assert named(team.run("uninstall", "--delete-operands"), "data-loss") == {Ref.of(disk)}
    assert (team.api.get(one), team.api.get(other)) == (None, None)
    team.eventually(lambda: not team.survivors(disk))


def unsupported(teams):
    """OLM v0.31.0 fails a plan that holds a NetworkPolicy."""
    policy = make(kinds.NETWORK_POLICY, "closed", spec={"podSelector": {}})
    team = teams("unsupported", *two_versions("unsupported", new=[policy]))
    yield
    refused = team.run("upgrade", "--to=1.1.0", expect=1)
    assert "v0.32.0" in refused.finding("unsupported-kind")["fix"]
    assert team.versions() == {"1.0.0": "Succeeded"}


def immutable(teams):
    """Only the API server knows which fields cannot change."""

    def fixed(role, secret_type):
        binding = {"roleRef": {"apiGroup": kinds.ROLE.group, "kind": "ClusterRole", "name": role}}
        subjects = [{"kind": "ServiceAccount", "name": "immutable"}]
        return [
            make(kinds.ROLE_BINDING, "bound", **binding, subjects=subjects),
            make(kinds.SECRET, "typed", type=secret_type),
        ]

    team = teams(
        "immutable",
        *two_versions("immutable", fixed("view", "example.com/a"), fixed("edit", "example.com/b")),
    )
    yield
    findings = [each for each in team.run("plan", expect=1).json["findings"] if each["severity"] == "error"]
    assert [(each["code"], each["object"]["name"]) for each in findings] == [
        ("immutable-field", "bound"),
        ("immutable-field", "typed"),
    ]
    assert team.run("upgrade", "--to=1.1.0", expect=1).json["runs"] == []
    for each in findings:
        team.cluster.kubectl(*each["fix"].partition(": kubectl ")[2].split())
    team.run("upgrade", "--to=1.1.0")
    assert team.api.get(team.ref(kinds.ROLE_BINDING, "bound"))["roleRef"]["name"] == "edit"


def converting_through(service, namespace):
    def edit(csv, others):
        (version,) = others[0]["spec"]["versions"]
        others[0]["spec"]["versions"].append(copy.deepcopy(version) | {"name": "v2", "storage": False})
        webhook = {"clientConfig": {"service": {"name": service, "namespace": namespace}}}
        webhook["conversionReviewVersions"] = ["v1"]
        others[0]["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}

    return edit


def unconverted(teams):
    """The new CRD converts through a Service that is missing, and then through one that does not answer."""
    old, new = series("unconverted", "1.0.0", "1.1.0")
    team = teams("unconverted", old, new.edited(converting_through("webhook", "unconverted")))
    yield
    team.own(resource_kind("unconverted"), "mine", spec={"size": "big"})
    refused = team.run("upgrade", "--to=1.1.0", expect=1)
    assert "nothing provides" in refused.finding("conversion-broken")["message"]
    assert refused.json["runs"] == []
    team.own(kinds.SERVICE, "webhook", spec={"type": "ExternalName", "externalName": "localhost"})
    failed = team.run("upgrade", "--to=1.1.0", expect=1)
    assert "cannot be read as v2" in failed.finding("conversion-broken")["message"]
    assert (failed.json["run"]["state"], team.versions()) == ("rolled-back", {"1.0.0": "Succeeded"})


class RandomStory:
    """Adds random owned objects and edits to an operator, and checks that each loss was reported."""

    def __init__(self, teams, seed):
        self._random, self._name = random.Random(seed), f"random{seed}"
        old, new = ([make(kinds.CONFIG_MAP, name, data={"version": "shipped"})] for name in ("old", "new"))
        self._team = teams(self._name, *two_versions(self._name, old, new))
        self._objects, self._edits = [], {}
        self.lost, self.spared = 0, 0

    def run(self):
        chance = self._random.random
        self._command("1.0.0", "upgrade", "--to=1.1.0")
        goes_back = chance() < 0.7
        if goes_back:
            self._command("1.1.0", "rollback")
        self._command(
            "1.0.0" if goes_back else "1.1.0", "uninstall", *["--delete-operands"] * (chance() < 0.5)
        )
        return self

    def _command(self, version, *words):
        team = self._team
        self._plant(version)
        result = team.run(*words, expect=None)
        if result.code:  # --yes alone accepts no loss
            assert {*result.codes("error")} <= {*LOSSES}, result.text
            assert (self._what_is_gone(), team.versions()) == (([], []), {version: "Succeeded"})
            result = team.run(*words, *(f"--allow={code}" for code in result.codes("error")))
        objects, edits = self._what_is_gone()
        deleted = {
            Ref.from_document(each["object"]) for each in result.json["steps"] if each["action"] == "prune"
        }
        assert {*map(Ref.of, objects)} <= named(result, "data-loss") | deleted, result.text
        removed = {team.csv(version), team.ref(kinds.DEPLOYMENT)} if words[0] == "uninstall" else set()
        assert {*edits} <= edits_named(result).keys() | removed, result.text
        self._objects = [each for each in self._objects if each not in objects]
        self._edits = {ref: mark for ref, mark in self._edits.items() if ref not in edits}
        self.lost += len(objects) + len(edits)
        self.spared += len(named(result, "kept") & {*map(Ref.of, self._objects)})

    def _what_is_gone(self):
        survivors = self._team.survivors(*self._objects)
        edits = [ref for ref, mark in self._edits.items() if mark not in str(self._team.api.get(ref))]
        return [each for each in self._objects if each not in survivors], edits

    def _plant(self, version):
        team, pick = self._team, self._random
        own = "old" if version == "1.0.0" else "new"
        maps = [team.ref(kinds.CONFIG_MAP, name) for name in (f"{self._name}-settings", own)]
        login, account = team.ref(kinds.SECRET, f"{self._name}-login"), team.ref(kinds.SERVICE_ACCOUNT)
        roles = team.api.items(kinds.CLUSTER_ROLE, labels=f"olm.owner={team.csv(version).name}")
        owners = [team.csv(version), team.ref(kinds.DEPLOYMENT), *maps, login, account, *map(Ref.of, roles)]
        for _ in range(pick.randint(2, 7)):
            kind = pick.choice(
                [kinds.SECRET, kinds.CONFIG_MAP, kinds.VOLUME_CLAIM, resource_kind(self._name)]
            )
            parents = pick.sample([*owners, *map(Ref.of, self._objects)], pick.choice([1, 1, 2]))
            self._objects.append(team.own(kind, f"data-{pick.getrandbits(32)}", *parents))
        for ref in pick.sample([*maps, login, account, team.ref(kinds.DEPLOYMENT)], pick.randint(0, 2)):
            self._edits[ref] = mark = f"edit{pick.getrandbits(32)}"
            in_data = ref in (*maps, login)
            team.api.patch(
                ref, {"data": {mark: "bWluZQ=="}} if in_data else {"metadata": {"labels": {mark: "a"}}}
            )


IN_MEMORY = (owned, edited, adopted, shared, operands, unsupported)
STORIES = (*IN_MEMORY, immutable, unconverted)
