"""One case's share of a cluster: a namespace, with a catalog and a package of the same name."""

import threading
import time
from contextlib import contextmanager
from itertools import product

from kubectl_olm.doctor.report import diagnose_cluster
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.objects import is_deleting, is_true, owners_of, uid_of
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.olm.kinds import CATALOG, CSV, OPERATOR_GROUP, SUBSCRIPTION
from tests.support.advice import commands_in, inspection_commands_in, paste
from tests.support.bundles import bundle
from tests.support.cluster import eventually
from tests.support.operators import make
from tests.support.real_cluster import PATIENCE
from tests.support.recordings import Expected, record


class Doctor:
    """Examines the whole cluster again and again, on behalf of all cases."""

    def __init__(self, cluster):
        self._api, self._turn, self._began, self._report = cluster.api, threading.Lock(), 0, None

    def next_report(self):
        asked = time.monotonic()
        with self._turn:
            if self._began < asked:
                time.sleep(3)
                self._began, self._report = time.monotonic(), diagnose_cluster(self._api, None, None)
            return self._report


class Team:
    def __init__(self, cluster, doctor, name, release):
        self.cluster, self.api, self.behaviour, self.name = cluster, cluster.api, cluster.behaviour, name
        self._doctor, self._release, self._namespaces, self._seen = doctor, release, [name], []
        self.catalog_ref, self.ref = CATALOG.ref(name, name), SUBSCRIPTION.ref(name, name)
        self.deployment, self.group = kinds.DEPLOYMENT.ref(name, name), OPERATOR_GROUP.ref("group", name)
        self.crd = kinds.CRD.ref(f"{name.replace('-', '')}s.example.com")
        cluster.team(name)

    def neighbour(self, suffix, targets=None):
        """Another team of the same case."""
        other = Team(self.cluster, self._doctor, f"{self.name}-{suffix}", self._release)
        self._namespaces.append(other.name)
        if targets is not None:
            self.api.patch(other.group, {"spec": {"targetNamespaces": targets}})
        return other

    def bundle(self, version="1.0.0", edit=None, *, package=None, **more):
        """1.1.0 replaces 1.0.0, and so on. `edit` gets the CSV's spec and the bundle's other objects."""
        minor = int(version.split(".")[1])
        made = bundle(package or self.name, version, replaces=minor and f"1.{minor - 1}.0", **more)
        return made.edited(lambda csv, others: edit(csv["spec"], others)) if edit else made

    def offer(self, *bundles, **settings):
        self.cluster.catalog(*(bundles or [self.bundle()]), name=self.name, namespace=self.name, **settings)
        return self

    def subscribe(self, package=None, **more):
        source = {"source": self.name, "sourceNamespace": self.name}
        self.cluster.subscribe(package or self.name, self.name, **source | more)
        return self

    def running(self, version="1.0.0", package=None):
        self.cluster.running(package or self.name, version, self.name)
        return self

    def before_upgrade(self, first, second):
        """The first bundle runs, and the second waits for `approve`."""
        return self.offer(first, second).subscribe(starting="1.0.0", approval="Manual").approve().running()

    def approve(self):
        self.cluster.approve(self.name, self.name)
        return self

    def csv(self, version="1.0.0"):
        return CSV.ref(f"{self.name}.v{version}", self.name)

    def close(self):
        """Spares OLM and the doctor the work. Deleting the namespaces would be more."""
        for place, kind in product(self._namespaces, (SUBSCRIPTION, CSV, CATALOG)):
            for obj in self.api.items(kind, place, "!olm.copiedFrom"):
                self.api.delete(Ref.of(obj))

    def add_resource(self, **spec):
        kind = defined_kind(self.api.get(self.crd))
        return Ref.of(self.cluster.add(make(kind, "mine", self.name, spec=spec)))

    @contextmanager
    def undisturbed(self, package=None):
        """The operator's very pods run on."""

        def pods():
            found = self.api.items(kinds.POD, self.name, f"name={package or self.name}")
            return {uid_of(pod) for pod in found if is_true(pod, "Ready") and not is_deleting(pod)}

        before = pods()
        yield
        assert before == pods() != set()

    @contextmanager
    def keeping_data_of(self, *owners):
        """Each owner gets a claim, a Secret and a custom resource, and all of them must outlast it."""
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        contents = {
            kinds.VOLUME_CLAIM: {"spec": claim},
            kinds.SECRET: {},
            defined_kind(self.api.get(self.crd)): {},
        }
        made = []
        for owner, (kind, fields) in product(owners, contents.items()):
            link = owner.document() | {"uid": uid_of(self.api.get(owner))}
            del link["namespace"]
            name, metadata = f"of-{owner.kind.lower()}", {"ownerReferences": [link]}
            made.append(self.cluster.add(make(kind, name, owner.namespace, metadata=metadata, **fields)))
        yield

        def is_settled():
            """The garbage collector has no reference to a former owner left to act on."""
            live = [self.api.get(Ref.of(each)) for each in made]
            assert [uid_of(each) for each in live if not is_deleting(each)] == list(map(uid_of, made))
            return all(
                uid_of(self.api.get(ref)) == link["uid"]
                for each in live
                for ref, link in zip(owner_refs(each), owners_of(each), strict=True)
            )

        eventually(is_settled, PATIENCE)

    def is_told(self, code, *words, severity="error", after=None, meanwhile=None):
        """Waits until that is the only finding. No new error but `after` may come on the way."""
        expected = Expected(code, severity, list(words))
        report, findings = self._await(expected.is_met_by, code, after, meanwhile)
        expected.assert_said_by(findings[0])
        for command in inspection_commands_in(findings[0].fix):
            paste(self.cluster, command.removesuffix(" --previous"))
        self._seen.append((report.snapshot, expected, findings[0], []))
        return findings[0]

    def follow(self, *, drastic=False):
        *_, finding, followed = self._seen[-1]
        (command,) = (each for each, has_caution in commands_in(finding.fix) if has_caution == drastic)
        followed.append(drastic)
        if command.startswith("kubectl olm"):
            where = "" if " -n " in command else f" -n {self.name}"
            with self.cluster.one_run_at_a_time:
                paste(self.cluster, f"{command} --yes{where}" + " --soak=0s" * (" upgrade " in command))
        else:
            paste(self.cluster, command)
        return self

    def is_well(self):
        self._await(lambda findings: not findings)

    def record(self):
        for number, (snapshot, expected, _, followed) in enumerate(self._seen, 1):
            record(f"{self.name}-{number}-{self._release}", snapshot, self._namespaces, expected, followed)

    def _await(self, is_reached, code=None, after=None, meanwhile=None):
        allowed, deadline = {code, after, *(each[1].code for each in self._seen)}, time.monotonic() + PATIENCE
        while True:
            if meanwhile:
                meanwhile()
            report = self._doctor.next_report()
            findings = list(filter(self._is_ours, report.findings))
            orphans = [each.ref for each in findings if each.code == "orphaned-csv" and code != each.code]
            for csv in orphans:
                self.cluster.run_doctor_fix(csv)
            if orphans:
                assert time.monotonic() < deadline, findings
                continue
            wrong = [each.message for each in errors(findings) if each.code not in allowed]
            assert not wrong, "\n".join(wrong)
            if is_reached(findings):
                return report, findings
            assert time.monotonic() < deadline, f"not {code}, but {findings}"

    def _is_ours(self, finding):
        refs = filter(None, (finding.ref, *finding.affects))
        return any((ref.namespace or ref.name) in self._namespaces for ref in refs)


def deployment_in(spec):
    return spec["install"]["spec"]["deployments"][0]["spec"]


def pod_in(spec):
    return deployment_in(spec)["template"]["spec"]


def on_every_release(case):
    """For a case whose rule reads words that differ between releases."""
    case.on_every_release = True
    return case
