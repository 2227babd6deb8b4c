"""`make matrix`: upgrades every release and rolls it back, and tries the same upgrade with plain kubectl."""

import os
import sys
from collections import Counter
from dataclasses import dataclass, field

from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.sandbox.binaries import DEFAULT_KUBERNETES, binaries
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from kubectl_olm.subjects.olm_release.releases.source import Source
from tests.exhaustive.shards import FAILED, isolated_releases, run_all, sampled
from tests.support import judge
from tests.support.operators import cert_manager_crds

RECIPES = ("apply", "apply --server-side --force-conflicts", "replace")
OLDER_KUBERNETES = ("1.24.3", "1.30.3")
_EVERY_NTH_ON_OLDER = 8
_NEED_CERT_MANAGER = ("v0.36.0", "v0.37.0")


@dataclass(frozen=True)
class Cell:
    old: str
    new: str
    method: str
    recipes: tuple = field(default=(), repr=False)

    def __call__(self, cluster):
        by_kubectl = {f"`kubectl {recipe}`": self.by_recipe(cluster, recipe) for recipe in self.recipes}
        return {"`kubectl olm upgrade`": self._by_plugin(cluster), **by_kubectl}

    def _install(self, cluster):
        cluster.wipe()
        if self.old in _NEED_CERT_MANAGER:
            cluster.add(*cert_manager_crds())
        if self.method == "plugin":
            cluster.olm("install", self.old, "--yes")
            cluster.settle()
            judge.assert_fresh(cluster, self.old)
        else:
            cluster.install(self.old, self.method)

    def _by_plugin(self, cluster):
        self._install(cluster)
        before, uids = judge.state(cluster, self.old, self.new), judge.uids(cluster, self.old)
        dry_run = cluster.report("upgrade", self.new, "--dry-run", expect=None)
        result = cluster.report("upgrade", self.new, "--yes", expect=dry_run.code)
        if result.code:
            assert "run" not in result.json, result.text
            judge.assert_restored(cluster, before, self.old, self.new)
            return f"refused before any write: `{'`, `'.join(result.codes('error'))}`"
        judge.assert_fresh(cluster, self.new, after=self.old)
        assert all(uids.get(ref, uid) == uid for ref, uid in judge.uids(cluster, self.new).items())
        cluster.olm("plan", self.new, "--exit-code")
        limits = [each for each in result.json["findings"] if each["code"] == "rollback-limited"]
        staying = [Ref.from_document(each["object"]) for each in limits]
        cluster.from_elsewhere("rollback", "--yes", *(f"--skip=crd/{ref.name}" for ref in staying))
        now = judge.state(cluster, self.old, self.new)
        judge.assert_restored(
            cluster, before | {str(ref): now[str(ref)] for ref in staying}, self.old, self.new
        )
        return "converged; rolled back" + (", but for one CRD, as its plan had warned" if staying else "")

    def by_recipe(self, cluster, recipe):
        self._install(cluster)
        for name in ("crds.yaml", "olm.yaml"):
            if cluster.plane.kubectl(*recipe.split(), "-f", cluster.source / self.new / name).returncode:
                return "failed partway"
            if name == "crds.yaml":
                backdate_crds(cluster.sandbox)
        expected = judge.fresh_contents(cluster, self.new)
        actual = {ref: judge.content(obj) for ref, obj in judge.live_objects(cluster, expected).items()}
        for obj in (*expected.values(), *actual.values()):
            obj["annotations"].pop(judge.LAST_APPLIED, None)
        exact = expected == actual and not judge.not_pruned(cluster, self.old, self.new)
        return "converged" if exact else "exited 0, but differs from a fresh install"


def cells(tags, recipes=()):
    """The install method rotates, so that each release's upgrades start from different ones."""
    found = []
    for index, old in enumerate(tags[:-1]):
        methods = ("create", "server-side", "plugin", *(["apply"] if older(old, "v0.21.0") else []))
        targets = [new for new in dict.fromkeys((tags[index + 1], "v0.31.0", "v0.46.0")) if older(old, new)]
        for offset, new in enumerate(targets):
            found.append(Cell(old, new, methods[(index + offset) % len(methods)], recipes))
    return found


def main():
    programs = {version: binaries(version, print) for version in (DEFAULT_KUBERNETES, *OLDER_KUBERNETES)}
    counts, recipes = Counter(), () if os.environ.get("PLUGIN_ONLY") else RECIPES
    with isolated_releases() as source:
        tags = Source(str(source)).local_tags()
        for version, folder in programs.items():
            part = (
                cells(tags, recipes) if version == DEFAULT_KUBERNETES else cells(tags)[::_EVERY_NTH_ON_OLDER]
            )
            for _, outcomes in run_all(sampled(part), folder, source):
                by_tool = {"any": FAILED} if outcomes == FAILED else outcomes
                counts.update((version, tool, outcome) for tool, outcome in by_tool.items())
    print("\n| Kubernetes | by | outcome | cells |\n| --- | --- | --- | --- |")
    for key, number in sorted(counts.items()):
        print(f"| {' | '.join(key)} | {number} |")
    return any(outcome == FAILED for *_, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
