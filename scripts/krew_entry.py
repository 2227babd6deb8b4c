"""The program inside the krew archive."""

import os

from kubectl_olm.cli.main import main

_AUTHORITIES = {
    "SSL_CERT_DIR": ("/etc/ssl/certs",),
    "SSL_CERT_FILE": (
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    ),
}

# A login plugin that we start must load the system's libraries, not the ones bundled with us.
for name in [name for name in os.environ if name.startswith("_PYI_") or name == "LD_LIBRARY_PATH"]:
    del os.environ[name]
if "LD_LIBRARY_PATH_ORIG" in os.environ:
    os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")

# Our OpenSSL looks for the system's authorities where it was built. putenv leaves os.environ alone,
# and with it the environment of a login plugin.
for name, places in _AUTHORITIES.items():
    if name not in os.environ and (place := next(filter(os.path.exists, places), None)):
        os.putenv(name, place)

main()
