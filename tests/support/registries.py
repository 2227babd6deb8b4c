"""A real registry on loopback, with images that umoci makes and skopeo pushes."""

import base64
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from kubectl_olm.catalogs.registry.logins import AuthFile
from kubectl_olm.catalogs.registry.puller import Puller, PullSettings
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.sandbox.pki import issue
from kubectl_olm.sandbox.processes import Processes, free_ports
from tests.support.bundles import Bundle, catalog_text
from tests.support.cluster import eventually
from tests.support.operators import crd, make
from tests.support.proxy import QuietServer, serving

PROGRAMS = ("docker-registry", "skopeo", "umoci")
USER, PASSWORD, IDENTITY_TOKEN = "ann", "s3cret-pass", "s3cret-identity"
LABEL = "operators.operatorframework.io."
CATALOG_LABELS = {f"{LABEL}index.configs.v1": "/configs"}
_PASSWORD_HASH = "$2b$04$PMUA2yogCNnGKx52rRVuDuiJOn9c4gfgYNmlWE/Kz7CWXx6DqODyu"  # bcrypt


def require_programs():
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


def run(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def auth_file(path, *keys, password=PASSWORD):
    entry = {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"auths": dict.fromkeys(keys, entry)}))
    return path


@dataclass(frozen=True, kw_only=True)
class PushedBundle(Bundle):
    image: str = ""


class ImageRegistry:
    """`host` is open and plain. `serve` starts another server on the same images."""

    def __init__(self, cleanup):
        self._cleanup, self._processes = cleanup, cleanup.enter_context(closing(Processes()))
        self.folder = self._processes.folder
        self.authority = issue("registry authority")
        self.authority_file = self.authority.save(self.folder, "authority")[0]
        self.host = self.serve()

    def serve(self, *, tls=False, auth=None):
        (port,) = free_ports(1)
        server = {"addr": f"127.0.0.1:{port}"}
        if tls:
            files = issue("registry", self.authority).save(self.folder, str(port))
            server["tls"] = dict(zip(("certificate", "key"), map(str, files), strict=True))
        storage = {"filesystem": {"rootdirectory": str(self.folder / "storage")}, "delete": {"enabled": True}}
        config = {"version": "0.1", "log": {"level": "error"}, "http": server, "storage": storage}
        (file := self.folder / f"{port}.json").write_text(
            json.dumps(config | ({"auth": auth} if auth else {}))
        )
        child = self._processes.spawn(["docker-registry", "serve", str(file)], subprocess.DEVNULL)
        self._cleanup.callback(child.wait)
        self._cleanup.callback(child.kill)

        def listens():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        eventually(listens)
        return server["addr"]

    def serve_with_password(self):
        (file := self.folder / "htpasswd").write_text(f"{USER}:{_PASSWORD_HASH}\n")
        return self.serve(tls=True, auth={"htpasswd": {"realm": "test", "path": str(file)}})

    @contextmanager
    def serving_with_tokens(self):
        """Yields the registry's host, and its token service. The registry itself checks each token."""
        with serving(QuietServer(("127.0.0.1", 0), _TokenService)) as service:
            service.signer, service.requests = issue("tokens", self.authority), []
            realm = f"http://127.0.0.1:{service.server_port}/token"
            token = {"realm": realm, "service": "test", "issuer": "test"}
            yield self.serve(auth={"token": token | {"rootcertbundle": str(self.authority_file)}}), service

    def push(self, name, *layers, labels=(), flags=()):
        """Returns the name by digest. A layer is a folder, a tar file, or the words of `umoci insert`."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            image = f"--image={scratch}/layout:it"
            run("umoci", "init", f"--layout={scratch}/layout")
            run("umoci", "new", image)
            for layer in layers:
                if isinstance(layer, Path) and layer.is_file():
                    run("umoci", "raw", "add-layer", image, layer)
                else:
                    run(
                        "umoci",
                        "insert",
                        "--rootless",
                        image,
                        *([layer, "/"] if isinstance(layer, Path) else layer),
                    )
            run("umoci", "config", image, *(f"--config.label={k}={v}" for k, v in dict(labels).items()))
            run(
                *("skopeo", "copy", "--insecure-policy", "--dest-tls-verify=false", *flags),
                *(
                    f"--digestfile={scratch}/digest",
                    f"oci:{scratch}/layout:it",
                    f"docker://{self.host}/{name}",
                ),
            )
            return f"{self.host}/{name.partition(':')[0]}@{Path(scratch, 'digest').read_text()}"

    def push_bundle(self, name, folder, **settings):
        """In two layers, as a bundle.Dockerfile makes it."""
        layers = ((folder / each, f"/{each}") for each in ("manifests", "metadata"))
        return self.push(name, *layers, labels={f"{LABEL}bundle.package.v1": name}, **settings)

    def publish(self, bundle, folder=None):
        """The same bundle, with its image in this registry."""
        folder = folder or bundle.write(Path(tempfile.mkdtemp(dir=self.folder)))
        name = f"bundles/{bundle.package}:{bundle.csv['spec']['version']}"
        return PushedBundle(**vars(bundle), image=self.push_bundle(name, folder))

    def push_catalog(self, name, *bundles):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "catalog.json").write_text(catalog_text(bundles, inline=False))
        return self.push(name, (folder, "/configs"), labels=CATALOG_LABELS)

    def request(self, method, path, body=None, headers=()):
        with closing(http.client.HTTPConnection(self.host)) as connection:
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            return Reply(reply.status, dict(reply.getheaders()), reply.read())

    @contextmanager
    def behind(self, change=lambda request, reply: reply):
        """Yields a server in front of it, with `host` and `requests`, whose replies go through `change`."""
        with serving(QuietServer(("127.0.0.1", 0), _Front)) as server:
            server.registry, server.change, server.requests = self, change, []
            server.host = f"127.0.0.1:{server.server_port}"
            yield server


@contextmanager
def running_registry():
    with ExitStack() as cleanup:
        yield ImageRegistry(cleanup)


def moved(image, host):
    return f"{host}/{image.partition('/')[2]}"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict
    body: bytes = b""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        if self.rfile.peek(1)[:1] == b"\x16":  # a TLS handshake, which Go's servers refuse like this
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def answer(self, reply):
        """A body that is shorter than its Content-Length is a cut download."""
        headers = {"Content-Length": len(reply.body)} | reply.headers
        self.send_response_only(reply.status)
        for name in headers.keys() - {"Transfer-Encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(reply.body)
        self.close_connection = self.command != "HEAD" and len(reply.body) != int(headers["Content-Length"])


class _Front(_Handler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        accepted = {"Accept": ", ".join(self.headers.get_all("Accept", ()))}
        self.answer(
            self.server.change(self, self.server.registry.request(self.command, self.path, None, accepted))
        )

    do_HEAD = do_GET


class _TokenService(_Handler):
    """Anyone may pull from public/. All else needs the password, or the identity token."""

    def do_GET(self):
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        query = parse_qs(form or urlsplit(self.path).query)
        given = query.get(
            "refresh_token", [base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()]
        )[0]
        self.server.requests.append(given)
        if given not in ("", f"{USER}:{PASSWORD}", IDENTITY_TOKEN):
            self.answer(Reply(401, {}))
            return
        name = query["scope"][0].split(":")[1]
        access = [{"type": "repository", "name": name, "actions": ["pull"]}]
        token = _signed(self.server.signer, access if given or name.startswith("public/") else [])
        self.answer(Reply(200, {}, json.dumps({"access_token" if form else "token": token}).encode()))

    do_POST = do_GET


def _signed(signer, access):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    certificate = base64.b64encode(signer.certificate.public_bytes(serialization.Encoding.DER)).decode()
    header = {"typ": "JWT", "alg": "ES256", "x5c": [certificate]}
    claims = {"iss": "test", "aud": "test", "exp": int(time.time()) + 600, "access": access}
    text = b".".join(encoded(json.dumps(each).encode()) for each in (header, claims))
    numbers = utils.decode_dss_signature(signer.key.sign(text, ec.ECDSA(hashes.SHA256())))
    return (text + b"." + encoded(b"".join(each.to_bytes(32) for each in numbers))).decode()


def pull(image, login=None):
    """The bundle's files, or the error, as one command gets them."""
    return Puller(PullSettings(auth_file=login and AuthFile.at(login))).bundles([image])[image]


def cached(home):
    return sorted((home / ".cache/kubectl-olm/images").glob("*"))


def mirror_set_crd():
    definition = crd("ImageTagMirrorSet", "config.openshift.io")
    return definition | {"spec": definition["spec"] | {"scope": "Cluster"}}


def mirror_set(source, mirror):
    """The source, which is not the tests' own, is never dialled."""
    rule = {"source": source, "mirrors": [mirror], "mirrorSourcePolicy": "NeverContactSource"}
    return make(defined_kind(mirror_set_crd()), "test", spec={"imageTagMirrors": [rule]})
