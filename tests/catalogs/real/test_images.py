"""What is read from an image, against what the real opm reads from it."""

import json
import shutil

import pytest

from kubectl_olm.catalogs.file_catalog import FileCatalog
from kubectl_olm.catalogs.registry.puller import NO_PULL, Puller
from kubectl_olm.sandbox.real.programs import OPM
from tests.support.registries import CATALOG_LABELS, run


@pytest.mark.shared_material
def test_the_published_catalogs_read_as_opm_renders_them(real, own_registry, source, tmp_path):
    published = source.parent / "operators/catalogs"
    packages = {each.name for each in published.iterdir()}
    (stale := tmp_path / "stale").mkdir()
    for name in ("removed.yaml", "ignored.yaml"):  # each would define a package twice
        shutil.copy(published / "kube-green/catalog.yaml", stale / name)
    (stale / ".indexignore").write_text("ignored.*\n")
    layers = (published, "/configs"), (stale, "/configs/stale"), ("--whiteout", "/configs/stale/removed.yaml")
    image = own_registry.push("published:1", *layers, labels=CATALOG_LABELS)

    (rendered := tmp_path / "opm.json").write_text(
        run(real.registry.programs[OPM] / OPM, "render", "--use-http", image)
    )
    puller = Puller(NO_PULL)
    ours, theirs = FileCatalog.of(image, puller.catalog(image)), FileCatalog.at(rendered)
    assert len(ours.graphs(packages)) == 12
    assert _comparable(ours) == _comparable(theirs)


def _comparable(catalog):
    """opm sorts the blobs and their lists, and drops what is empty."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items() if each not in (None, "", [])}
        return sorted(map(plain, value), key=text) if isinstance(value, list) else value

    def text(value):
        return json.dumps(value, sort_keys=True)

    return plain(list(catalog.blobs()))
