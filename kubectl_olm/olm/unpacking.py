"""OLM's Jobs that copy a bundle image into a ConfigMap."""

import hashlib

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, is_owned_by, is_true, labels_of, map_at, name_of, namespace_of
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import containers

_NAME_LENGTH, _RANDOM_END = 63, 5


def bundle_image_of(job: Obj) -> str | None:
    """None for any Job but OLM's own, which it names after the image. A retry has a random end."""
    for container in containers(map_at(job, "spec", "template", "spec")):
        name = hashlib.sha256(str(container.get("image")).encode()).hexdigest()[:_NAME_LENGTH]
        if is_owned_by(job, kinds.CONFIG_MAP.name, name) and name_of(job).startswith(name[:-_RANDOM_END]):
            return str(container["image"])
    return None


def unfinished_unpack_jobs(snapshot: Snapshot, namespace: str) -> dict[str, Obj]:
    """By bundle image. OLM goes by a Job that has not failed, if there is one, and else by the newest."""
    jobs = sorted(
        snapshot.all(kinds.JOB, namespace),
        key=lambda job: (not is_true(job, "Failed"), -snapshot.age_of(job)),
    )
    current = {image: job for job in jobs if (image := bundle_image_of(job))}
    return {image: job for image, job in current.items() if not is_true(job, "Complete")}


def pods_of_job(snapshot: Snapshot, job: Obj) -> list[Obj]:
    pods = snapshot.all(kinds.POD, namespace_of(job))
    return [pod for pod in pods if labels_of(pod).get("job-name") == name_of(job)]
