"""What downloads and registries share. That is whom to trust, and how to word a failure."""

import math
import os
import ssl
import time
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import certifi
from requests.adapters import HTTPAdapter

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.tls import shared_client_context

_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class TlsAdapter(HTTPAdapter):
    """Makes every connection with one TLS context. requests would read its CAs again for each."""

    def __init__(self, context: ssl.SSLContext, **settings: Any) -> None:
        super().__init__(**settings)
        self._context = context

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": self._context, "cert_reqs": self._context.verify_mode}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The context decides."""


def trusting_context() -> ssl.SSLContext:
    """With certifi's CAs and OpenSSL's: the system's, or SSL_CERT_FILE and SSL_CERT_DIR.

    REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE names all that is trusted.
    """
    context = shared_client_context()
    named = next(filter(None, map(os.environ.get, _BUNDLE_VARIABLES)), None)
    if not named:
        context.load_default_certs()
    trusted = named or certifi.where()
    try:
        context.load_verify_locations(**{"capath" if Path(trusted).is_dir() else "cafile": trusted})
    except OSError as problem:
        raise OlmError(f"cannot read the certificates in {trusted}: {problem.strerror}") from problem
    return context


def retry_after_seconds(header: str) -> int:
    """Parses a Retry-After header, which is a number of seconds or a date."""
    try:
        if header.isdecimal():
            return int(header)
        return math.ceil(parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 1


def root_cause(problem: BaseException) -> BaseException:
    while problem.__context__:
        problem = problem.__context__
    return problem


def why_it_failed(problem: BaseException) -> str:
    cause = root_cause(problem)
    return one_line(getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or cause)


def connection_advice(problem: BaseException) -> str:
    cause = root_cause(problem)
    if not isinstance(cause, ssl.SSLCertVerificationError):
        return "set HTTPS_PROXY"
    if cause.verify_code not in _UNKNOWN_AUTHORITY:
        return "check the server's name and certificate and this machine's clock"
    variable = next(filter(os.environ.get, _BUNDLE_VARIABLES), "SSL_CERT_FILE")
    return f"set {variable} to a file with the authority that signed the certificate"
