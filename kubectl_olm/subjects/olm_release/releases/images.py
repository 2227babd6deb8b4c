"""Every image that a release can make a cluster pull."""

from kubectl_olm.kube.workloads import Image
from kubectl_olm.olm.images import image_sites
from kubectl_olm.olm.versions.release import Release, known_facts


def release_images(release: Release) -> dict[Image, list[str]]:
    """Each image, with the places that name it."""
    uses: dict[Image, list[str]] = {}
    for ref, obj in release.objects.items():
        for site in image_sites(obj):
            uses.setdefault(site.image, []).append(
                site.label if site.label != "image" else f"{ref.name} catalog"
            )
    labels = [label for places in uses.values() for label in places]
    for span, flag, image in known_facts().default_images:
        if release.tag in span and not any(label.endswith(f"--{flag}") for label in labels):
            uses.setdefault(Image.parse(image), []).append(f"built-in default of catalog-operator --{flag}")
    return dict(sorted(uses.items(), key=lambda pair: str(pair[0])))
