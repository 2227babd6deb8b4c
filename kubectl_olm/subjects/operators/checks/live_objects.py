"""Checks a bundle against the live objects that it replaces. OLM writes each whole, and never merges."""

import base64
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line, some
from kubectl_olm.catalogs.bundle_checks import changed_selectors
from kubectl_olm.catalogs.bundles import TYPED_KINDS, Bundle, planned_bundle
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.crds import schemas, served_versions
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, Loss, LossKind, error, warning
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at, name_of, uid_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange, FieldPath, path_text
from kubectl_olm.manifests.merge import local_edits, merge, user_edits
from kubectl_olm.manifests.ownership import editors, owning_entries
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.csvs import deployment_refs
from kubectl_olm.olm.health.installation import version_signals
from kubectl_olm.olm.install_plans import planned_csvs
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPENSHIFT_NAMESPACE, SUBSCRIPTION
from kubectl_olm.olm.locate import locate
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.subjects.operators.checks.dry_runs import dry_run_findings

# The first OLM that installs each further kind. Any other fails the InstallPlan.
_INSTALLED_SINCE = {
    **dict.fromkeys(("PrometheusRule", "ServiceMonitor", kinds.CRD.name, SUBSCRIPTION.name), ""),
    **dict.fromkeys(("PodDisruptionBudget", "PriorityClass", "VerticalPodAutoscaler"), "0.16.1"),
    "ConsoleYAMLSample": "v0.18.0",
    **dict.fromkeys(("ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink"), "v0.19.0"),
    **dict.fromkeys(("ConsolePlugin", "NetworkPolicy"), "v0.32.0"),
    **dict.fromkeys(TYPED_KINDS, ""),
}
_OPENSHIFT_4_20 = (1, 33)  # the first to install a ConsolePlugin; it has had the others for long
_KEEPS_ACCOUNT_ANNOTATIONS_SINCE = "v0.33.0"
_ROLES = (kinds.ROLE, kinds.ROLE_BINDING, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING)
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_CSV_FIELD_DEPTH = 4  # managedFields know spec.install.spec.deployments only as a whole


def live_findings(
    cluster: ClusterReader, namespace: str, old: Bundle | None, new: Bundle, seen: dict[Ref, Obj]
) -> list[Finding]:
    """Runs the checks of LiveObjects. A snapshot keeps only their findings, not the objects' values.

    The hops of a path share `seen`, since they replace mostly the same objects.
    """

    def question(live: ClusterWriter) -> list[Obj]:
        objects = LiveObjects(live, namespace, old, new, seen)
        seen.update(objects.live)
        findings = (
            *objects.kind_findings(),
            *objects.conversion_findings(),
            *objects.dry_run_findings(live),
            *objects.edit_findings(),
        )
        return [each.document() for each in (*findings, *objects.read_failures())]

    try:
        answer = cluster.ask_live(f"{namespace}/{old.name if old else ''}/{new.name}", question)
    except NotRecordedError as problem:
        message = f"not checked against the live objects that it replaces, since they are {problem}"
        return [warning(Code.CANNOT_READ, message)]
    return [_with_losses(Finding.from_document(each)) for each in answer]


def as_olm_writes(cluster: ClusterReader, bundle: Bundle, namespace: str) -> dict[Ref, Obj]:
    """The objects that OLM would write for a bundle, the CSV's ServiceAccounts and Deployments included."""
    install = map_at(bundle.csv, "spec", "install", "spec")
    grants = (*list_at(install, "permissions"), *list_at(install, "clusterPermissions"))
    accounts = {str(dig(each, "serviceAccountName")) for each in grants} - {"default"}
    described = [kinds.SERVICE_ACCOUNT.ref(name).bare_object() for name in sorted(accounts)]
    for each in list_at(install, "deployments"):
        metadata = {"name": dig(each, "name"), "labels": map_at(each, "label")}
        described.append(
            kinds.DEPLOYMENT.ref("").bare_object() | {"metadata": metadata, "spec": dig(each, "spec")}
        )
    written = {}
    for obj in (*described, *bundle.objects):
        if kind := TYPED_KINDS.get(obj["kind"]) or cluster.kind_of(Ref.of(obj)):
            ref = kind.ref(name_of(obj), namespace)
            labels = {key: obj["metadata"][key] for key in obj["metadata"].keys() & {"labels", "annotations"}}
            identity = ref.bare_object()
            content = {key: value for key, value in obj.items() if key not in ("status", "stringData")}
            if kinds.SECRET.matches(ref):
                content.setdefault("type", "Opaque")
            if texts := map_at(obj, "stringData"):
                encoded = {key: base64.b64encode(str(text).encode()).decode() for key, text in texts.items()}
                content["data"] = map_at(obj, "data") | encoded
            written[ref] = content | identity | {"metadata": identity["metadata"] | labels}
    return written


def _installed_bundle(reader: Reader, csv: Obj) -> Bundle | None:
    """A CSV's bundle, from its InstallPlan. OLM keeps only the last five of those in a namespace."""
    namespace = Ref.of(csv).namespace
    listing = reader.items(INSTALL_PLAN, namespace, record_failure=False)
    for plan in reader.snapshot([listing]).held(INSTALL_PLAN, namespace):
        if dig(plan, "spec", "approved") and name_of(csv) in planned_csvs(plan):
            return planned_bundle(reader, plan, name_of(csv))
    return None


class LiveObjects:
    """The objects that `new` would replace. `old` has the live CSV, or is an earlier hop not yet taken."""

    def __init__(
        self,
        cluster: ClusterReader,
        namespace: str,
        old: Bundle | None,
        new: Bundle,
        seen: Mapping[Ref, Obj] | None = None,
    ) -> None:
        """The objects in `seen` are not read again."""
        self._cluster, self._namespace, self._old, self._new = cluster, namespace, old, new
        self._reader = Reader(cluster, lenient=True)
        self._csv = old.csv if old and uid_of(old.csv) else None
        self._incoming = as_olm_writes(cluster, new, namespace)
        # An earlier hop will have replaced these already, and have deleted others of its own.
        self._earlier = as_olm_writes(cluster, old, namespace) if old and not self._csv else None
        known = {ref: seen[ref] for ref in self._incoming if seen and ref in seen}
        self._reader.get(*(ref for ref in self._incoming if ref not in known), *self._old_deployments())
        for kind in _ROLES if self._csv else ():
            labels = f"olm.owner={name_of(self._csv or {})},olm.owner.namespace={namespace}"
            self._reader.items(kind, namespace if kind.namespaced else "", labels)
        self.live = known | dict(self._reader.snapshot().objects)

    def kind_findings(self) -> Iterator[Finding]:
        used = sorted({obj["kind"] for obj in self._new.objects})
        if unsupported := [kind for kind in used if not self._installs(kind)]:
            since = [_INSTALLED_SINCE.get(kind) for kind in unsupported]
            fix = f"upgrade OLM to {max(filter(None, since))} or later first" if all(since) else None
            message = one_line(f"holds a {join(unsupported)}, which this OLM cannot install")
            yield error(Code.UNSUPPORTED_KIND, message, None, fix or "ask its authors for another bundle")

    def conversion_findings(self) -> Iterator[Finding]:
        """Finds a conversion webhook that nothing serves. OLM sets up only those that the CSV declares."""
        hooks = list_at(self._new.csv, "spec", "webhookdefinitions")
        declared = {name for each in hooks for name in list_at(each, "conversionCRDs")}
        made = {
            kinds.SERVICE.ref(
                f"{str(dig(each, 'deploymentName')).replace('.', '-')}-service", self._namespace
            )
            for each in hooks
        }
        for ref, crd in self._incoming.items():
            named = map_at(crd, "spec", "conversion", "webhook", "clientConfig", "service")
            if kinds.CRD.matches(ref) and named and ref.name not in declared and len(schemas(crd)) > 1:
                service = kinds.SERVICE.ref(str(named.get("name")), str(named.get("namespace")))
                known = self._reader.snapshot(self._reader.get(service))
                if service not in {*self._incoming, *made} and known.lacks(service):
                    message = f"{ref.name} converts between {join(served_versions(crd))} through {service},"
                    message += " which nothing provides, so its objects could not be read"
                    fix = "the CSV must declare that webhook; ask its authors, or choose another version"
                    yield error(Code.CONVERSION_BROKEN, one_line(message), ref, fix)

    def dry_run_findings(self, cluster: ClusterWriter) -> Iterator[Finding]:
        selectors = {
            kinds.DEPLOYMENT.ref(each, self._namespace) for each in changed_selectors(self._old, self._new)
        }
        updated = {
            ref: live
            for ref, live in self.live.items()
            if ref in self._incoming
            and ref not in selectors  # that has a finding already, and so has a stored version that goes
            and schemas(self._incoming[ref]).keys() >= set(list_at(live, "status", "storedVersions"))
            and (self._earlier is None or ref in self._earlier or not ref.namespace)
        }
        yield from dry_run_findings(cluster, self._incoming, updated)

    def edit_findings(self, is_replaced: Callable[[Ref], bool] = lambda _: True) -> Iterator[Finding]:
        replaced = {ref: self._incoming.get(ref) for ref in self.live if ref not in (self._earlier or ())}
        live = dict(self.live)
        if self._csv:
            live[Ref.of(self._csv)], replaced[Ref.of(self._csv)] = self._csv, self._new.csv
        for ref, incoming in ((each, replaced[each]) for each in sorted(filter(is_replaced, replaced))):
            has_lost_keys = map_at(incoming, "data").keys() - map_at(live[ref], "data").keys()
            if editors(OLM, live[ref]) or has_lost_keys or _was_rewritten(live[ref]):
                paths = _lost_edits(live[ref], self._shipped.get(ref), incoming)
                if paths and kinds.SERVICE_ACCOUNT.matches(ref) and self._keeps_account_annotations():
                    replacing = map_at(incoming, "metadata", "annotations")
                    paths = [each for each in paths if each[1:2] != ("annotations",) or each[2] in replacing]
                if paths:
                    yield _edit_finding(live[ref], paths)

    def read_failures(self) -> Iterator[Finding]:
        if gaps := self._reader.snapshot().failed_reads:
            yield warning(
                Code.CANNOT_READ, f"edits that it would overwrite are not known; could not {some(gaps, 3)}"
            )

    def _old_deployments(self) -> Collection[Ref]:
        return deployment_refs(self._csv, self._namespace) if self._csv else ()

    @cached_property
    def _shipped(self) -> dict[Ref, Obj]:
        bundle = _installed_bundle(self._reader, self._csv) if self._csv else None
        if bundle is None:
            return {}
        csv = CSV.ref(bundle.name, self._namespace)
        return as_olm_writes(self._cluster, bundle, self._namespace) | {csv: bundle.csv}

    def _installs(self, kind: str) -> bool:
        if not (since := _INSTALLED_SINCE.get(kind)):
            return since is not None
        namespace, version = self._olm
        if namespace == OPENSHIFT_NAMESPACE:
            return (
                kind != "ConsolePlugin"
                or (self._cluster.kubernetes_version() or _OPENSHIFT_4_20) >= _OPENSHIFT_4_20
            )
        return version is None or not older(version, since)

    def _keeps_account_annotations(self) -> bool:
        namespace, version = self._olm
        is_known = version is not None and namespace != OPENSHIFT_NAMESPACE
        return is_known and not older(str(version), _KEEPS_ACCOUNT_ANNOTATIONS_SINCE)

    @cached_property
    def _olm(self) -> tuple[str | None, str | None]:
        """Its namespace and its version."""
        namespace = locate(reader := Reader(self._cluster, lenient=True), None)
        signals = reader.answer(lambda snapshot: list(version_signals(snapshot, known_facts())))
        return namespace, next((each.version for each in signals if each.version), None)


def _lost_edits(live: Obj, shipped: Obj | None, incoming: Obj | None) -> list[FieldPath]:
    """The edited fields that `incoming`, or a deletion, would undo. `shipped` is the object in its bundle."""
    ref = Ref.of(live)
    base = _named_like(live, shipped or incoming or {})
    edits = [*user_edits(OLM, live, base), *(_removed_keys(live, base) if shipped and incoming else ())]
    if shipped and _was_rewritten(live):
        found = local_edits(OLM, live, [base])
        edits += (each for each in found if each.path[:2] == ("spec", "install") and each.new is not None)
    if incoming:
        merged = merge(OLM, _named_like(live, incoming), edits)
        edits = [*merged.kept, *(each.edit for each in merged.conflicts)]
    paths = [edit.path for edit in edits if edit.path[-1] != _RESTARTED]
    if CSV.matches(ref):  # its labels and annotations are about that one version
        paths = [path if shipped else path[:_CSV_FIELD_DEPTH] for path in paths if path[0] == "spec"]
    return sorted({_without_values(path) for path in paths})


def _was_rewritten(live: Obj) -> bool:
    """olm-operator writes a CSV back in its own form, and so becomes the manager of a user's edit."""
    entries = (
        owning_entries(live, ("spec", "install", "spec", "deployments")) if CSV.matches(Ref.of(live)) else ()
    )
    return any(each.get("manager") == "olm" for each in entries)


def _named_like(live: Obj, content: Obj) -> Obj:
    identity = Ref.of(live).bare_object()
    return content | identity | {"metadata": map_at(content, "metadata") | identity["metadata"]}


def _removed_keys(live: Obj, shipped: Obj) -> Iterator[FieldChange]:
    """Keys that a user has removed. They have no field manager, so only the bundle shows them."""
    for key in map_at(shipped, "data").keys() - map_at(live, "data").keys():
        if shipped["data"][key]:
            yield FieldChange(("data", key), shipped["data"][key], None)


def _without_values(path: FieldPath) -> FieldPath:
    """Cuts off a list item that has no key, such as a rule, since its path is its whole content."""
    return path[:-1] if path[-1].startswith("[{") else path


def _edit_finding(live: Obj, paths: Iterable[FieldPath]) -> Finding:
    ref, who = Ref.of(live), one_line(join(editors(OLM, live)))
    message = f"conflict: {ref} was edited{f' by {who}' if who else ''}, and these edits would be lost"
    if CSV.matches(ref) or kinds.DEPLOYMENT.matches(ref):
        place = "set them in the Subscription's spec.config, which every version gets"
    elif ref.group == kinds.ROLE.group:
        place = "put them in a role and a binding of your own"
    else:
        place = "OLM writes this object anew with each version, so make them again afterwards"
    fix = f"{place}; then --allow {Code.EDIT_OVERWRITTEN}"
    return _with_losses(error(Code.EDIT_OVERWRITTEN, message, ref, fix, map(path_text, paths)))


def _with_losses(finding: Finding) -> Finding:
    """Makes each field a loss of its own, so that accepting one accepts no later edit."""
    if finding.code is not Code.EDIT_OVERWRITTEN:
        return finding
    return replace(finding, lost=tuple(Loss(LossKind.EDIT, finding.ref, field) for field in finding.evidence))
