"""Finds a registry's login where podman and docker keep them."""

import base64
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import read_file
from kubectl_olm.catalogs.registry.mirrors import DOCKER_HUB, ImageName
from kubectl_olm.kube.objects import Obj, dig, map_at

_HELPER_SECONDS = 20  # a keychain may ask its user
_HUB_KEY = "https://index.docker.io/v1/"  # under which docker keeps Docker Hub's login


@dataclass(frozen=True)
class Login:
    origin: str  # the file or the helper, for messages
    user: str = field(repr=False)
    secret: str = field(repr=False)
    is_identity_token: bool = False  # which only a token service takes


@dataclass(frozen=True)
class AuthFile:
    path: Path
    config: Obj = field(repr=False)

    @classmethod
    def at(cls, path: Path) -> "AuthFile":
        try:
            config = json.loads(read_file(path).strip() or b"{}")
        except (ValueError, RecursionError):
            config = None
        if not isinstance(config, dict):
            raise OlmError(
                f"{path} is not an auth file: it holds no JSON object", "make one with podman login"
            )
        return cls(path, {"auths": config} if path.name == ".dockercfg" else config)


def find_login(image: ImageName, given: AuthFile | None) -> Login | None:
    """`given` is --registry-config, and takes the place of the usual files."""
    for file in [given] if given else map(AuthFile.at, filter(os.path.isfile, _usual_files())):
        if login := _login_in(file.config, file.path, image):
            return login
    return None


def _usual_files() -> list[Path]:
    if named := os.environ.get("REGISTRY_AUTH_FILE"):
        return [Path(named)]
    if folder := os.environ.get("DOCKER_CONFIG"):
        return [Path(folder, "config.json")]
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    files = (
        f"{runtime}/containers/auth.json" if runtime else f"/run/containers/{os.getuid()}/auth.json",
        f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/containers/auth.json",
        *("~/.docker/config.json", "~/.dockercfg"),
    )
    return [Path(each).expanduser() for each in files]


def _login_in(config: Obj, file: Path, image: ImageName) -> Login | None:
    if helper := dig(config, "credHelpers", image.host):
        return _from_helper(str(helper), image.host)
    auths, parts = map_at(config, "auths"), [image.host, *image.repository.split("/")]
    keys = ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]
    for key in (*keys, *(key for key in auths if _host_of(key) == image.host)):
        if login := _from_entry(map_at(auths, key), file):
            return login
    return _from_helper(str(config["credsStore"]), image.host) if config.get("credsStore") else None


def _host_of(key: str) -> str:
    """Old keys are URLs. Any other key with a path is for that path alone."""
    host = key.partition("://")[2].partition("/")[0] if "://" in key else key
    return DOCKER_HUB if host in (f"index.{DOCKER_HUB}", f"registry-1.{DOCKER_HUB}") else host


def _from_entry(entry: Obj, file: Path) -> Login | None:
    if token := entry.get("identitytoken"):
        return Login(str(file), "", str(token), is_identity_token=True)
    try:
        user, _, password = base64.b64decode(str(entry.get("auth") or "")).decode().partition(":")
    except ValueError:
        raise OlmError(f"{file}: an 'auth' is not USER:PASSWORD in base64") from None
    user, password = user or entry.get("username") or "", password or entry.get("password") or ""
    return Login(str(file), str(user), str(password)) if password else None


def _from_helper(name: str, host: str) -> Login | None:
    """What a helper prints is never shown, since it may hold the secret."""
    program = f"docker-credential-{name}"
    if not re.fullmatch(r"[\w.-]+", name):
        raise OlmError(f"{name!r} is not the name of a credential helper")
    try:
        done = subprocess.run(
            [program, "get"],
            input=(_HUB_KEY if host == DOCKER_HUB else host).encode(),
            capture_output=True,
            timeout=_HELPER_SECONDS,
            check=False,
        )
        if done.returncode and b"credentials not found" in done.stdout:  # the protocol's own words
            return None
        done.check_returncode()
        answer = json.loads(done.stdout)
        user, secret = str(answer["Username"]), str(answer["Secret"])
    except OSError as problem:
        raise OlmError(f"cannot run {program}: {problem.strerror}", "install it, or log in anew") from None
    except (subprocess.SubprocessError, ValueError, KeyError, TypeError):
        raise OlmError(f"{program} gave no login for {host}", "log in anew") from None
    return Login(program, user, secret, is_identity_token=user == "<token>") if secret else None
