"""Renders a release as manifests that Argo CD or Flux can sync without reporting drift."""

from collections.abc import Iterator

import networkx as nx

from kubectl_olm.engine.planning.planner import skipped_refs
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, containers
from kubectl_olm.manifests.graph import build_graph
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields
from kubectl_olm.olm.addon import OLM, deployment_specs
from kubectl_olm.olm.changes.planning import EDGE_RULES
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.versions.release import Release, ReleaseFacts
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.subjects.in_cluster import with_sync_annotations
from kubectl_olm.subjects.olm_release.target.images import images_of, on_mirror, with_images
from kubectl_olm.subjects.olm_release.target.old_kubernetes import with_port_protocols


def render_release(release: Release, facts: ReleaseFacts, options: Options) -> Iterator[Obj]:
    """The release's objects, in the order of their sync waves."""
    skipped = skipped_refs(OLM, options.skip, release.objects)
    gone = {ref.name for ref in skipped if kinds.NAMESPACE.matches(ref)}
    objects = {
        ref: obj for ref, obj in release.objects.items() if ref not in skipped and ref.namespace not in gone
    }
    crds = [obj for ref, obj in release.objects.items() if kinds.CRD.matches(ref)]
    null_timestamps = older(release.tag, facts.null_timestamp_until)
    for wave, refs in enumerate(nx.topological_generations(build_graph(OLM, objects, EDGE_RULES))):
        for ref in sorted(refs):
            obj = without_unknown_fields(objects[ref], schema_for(crds, ref))
            mirrored = {
                use: on_mirror(image, options.image_mirrors) or image for use, image in images_of(obj).items()
            }
            obj = _as_stored(with_images(obj, mirrored), null_timestamps=null_timestamps)
            yield with_sync_annotations(obj, wave)


def _as_stored(obj: Obj, *, null_timestamps: bool) -> Obj:
    """A copy in the form that the API server and OLM store, so that a sync sees no difference."""
    obj = with_port_protocols(obj)
    obj.pop("status", None)
    obj["metadata"].pop("creationTimestamp", None)
    if obj["kind"] == CSV.name:
        # OLM writes a CSV back through Go's types, and its list of deployments is owned as a whole.
        obj["spec"]["version"] = str(obj["spec"]["version"]).removeprefix("v")
        for spec in deployment_specs(obj).values():
            spec.setdefault("strategy", {})
            if null_timestamps:
                spec["template"].setdefault("metadata", {})["creationTimestamp"] = None
            for container in containers(spec["template"]["spec"]):
                container.setdefault("resources", {})
    return obj
