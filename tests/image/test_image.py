"""Run by `make image`. buildah runs the image in a chroot, as the image's own user."""

import ssl
import stat

from tests.support import image
from tests.support.bundles import series
from tests.support.cluster import finished, spawn
from tests.support.registries import moved, running_registry
from tests.support.subscription_files import wanted, write_files


def in_image(*words, flags=(), expect=0):
    command = [*image.BUILDAH, "run", "--isolation=chroot", *flags, image.CONTAINER, "kubectl-olm", *words]
    return finished(spawn(command, None), expect)


def test_any_user_can_read_it_and_only_root_can_write_it():
    files = [each.stat() for each in (image.file_system() / "opt").rglob("*")]
    assert {(each.st_uid, each.st_mode & (stat.S_IROTH | stat.S_IWOTH)) for each in files} == {
        (0, stat.S_IROTH)
    }


def test_it_has_the_public_authorities():
    (file,) = image.file_system().rglob("cacert.pem")
    assert len(ssl.create_default_context(cafile=file).get_ca_certs()) > 100


def test_it_pulls_over_tls_from_a_registry_that_it_trusts_and_from_no_other(tmp_path):
    with running_registry() as registry:
        catalog = moved(
            registry.push_catalog("main:1", *series("db", "1.0.0", "1.1.0")), registry.serve(tls=True)
        )
        write_files(tmp_path, wanted("db", "1.0.0"))
        (tmp_path / "ca.crt").write_bytes(registry.authority_file.read_bytes())
        tmp_path.chmod(0o777)
        words = ("operator", "outdated", "-f=/tmp", f"--read-catalog=team=docker://{catalog}")
        volume = f"--volume={tmp_path}:/tmp"
        assert "set SSL_CERT_FILE" in in_image(*words, flags=[volume], expect=1).err
        assert "1.1.0" in in_image(*words, flags=[volume, "--env=SSL_CERT_FILE=/tmp/ca.crt"]).out
    assert (tmp_path / ".cache").stat().st_uid == 65532
