"""The check that `make krew` runs on the built files, tried on libraries compiled here."""

import shutil
import subprocess
import sys

import pytest

from scripts.portability import unmet_needs

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc"
)


def library(path, version, needing=None):
    """It defines `version`, and needs whichever one `needing` defines."""
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".map").write_text(f"{version} {{ global: *; }};")
    code = "void f(void); void g(void) { f(); }" if needing else "void f(void) {}"
    linking = f"-Wl,--no-as-needed,-soname={path.name},--version-script={path.with_suffix('.map')}"
    words = ["cc", "-shared", "-fPIC", "-nostdlib", linking, "-o", path, *filter(None, [needing]), "-xc", "-"]
    subprocess.run(words, input=code, text=True, check=True)
    return path


@pytest.mark.parametrize(
    ("version", "fits"),
    [("GLIBC_2.2.5", True), ("GLIBC_2.28", True), ("GLIBC_2.29", False), ("GLIBC_ABI_DT_RELR", False)],
)
def test_only_an_old_glibc_may_be_needed(tmp_path, version, fits):
    library(tmp_path / "archive/ours", "V1", library(tmp_path / "libm.so.6", version))
    assert list(unmet_needs(tmp_path / "archive")) == ([] if fits else [f"ours needs {version} of libm.so.6"])


def test_any_other_library_must_be_bundled_and_new_enough(tmp_path):
    folder = tmp_path / "archive"
    library(folder / "ours", "V1", library(tmp_path / "libstdc++.so.6", "GLIBCXX_3.4.30"))
    assert "ours needs libstdc++.so.6, which is not bundled" in unmet_needs(folder)
    library(folder / "libstdc++.so.6", "GLIBCXX_3.4.3")
    assert list(unmet_needs(folder)) == ["ours needs GLIBCXX_3.4.30 of libstdc++.so.6"]
    library(folder / "libstdc++.so.6", "GLIBCXX_3.4.30")
    assert list(unmet_needs(folder)) == []
