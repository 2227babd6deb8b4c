"""Checks that the mirror has a hop's images. Without one, the new version would never start."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, one_line
from kubectl_olm.catalogs.bundle_checks import images_of
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.graph import Entry
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, error


def images_of_version(entry: Entry | None, bundle: Bundle | None) -> list[str]:
    """The bundle's image, then the operator's and the related ones, as far as they are known."""
    related = images_of(bundle).union(entry.related_images if entry else ())
    return list(dict.fromkeys(filter(None, [entry.image if entry else "", *sorted(related)])))


def missing_image_findings(
    cluster: ClusterReader, catalogs: CatalogReader, images: Mapping[str, Iterable[str]]
) -> dict[str, list[Finding]]:
    """Both maps are by CSV name. Only mirrors are asked, and a snapshot keeps their answers."""

    def has_mirror(image: str) -> bool:
        with suppress(OlmError):  # it is no image's name, which the API server or the kubelet will say
            return catalogs.pulls_bundles and bool(catalogs.puller.mirrors_of(image))
        return False

    mirrored = {name: list(filter(has_mirror, own)) for name, own in images.items()}
    present = catalogs.puller.presence(image for own in mirrored.values() for image in own)

    def findings(name: str) -> list[Finding]:
        missing = [one_line(image) for image in mirrored[name] if present[image] is False]
        with suppress(NotRecordedError):
            recorded = cluster.ask_live(
                f"missing images/{name}", lambda _: [{"image": one} for one in missing]
            )
            missing = missing if catalogs.pulls_bundles else [str(each.get("image")) for each in recorded]
        message = f"{name}: the mirror lacks {count(len(missing), 'image')}"
        fix = f"mirror them; if the nodes can pull them elsewhere, --allow {Code.IMAGE_MISSING}"
        return [error(Code.IMAGE_MISSING, message, None, fix, missing)] if missing else []

    return {name: findings(name) for name in images}
