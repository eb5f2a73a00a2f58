"""A server's TLS context, which follows its certificate files and its client CAs."""

import os
import ssl
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import structlog
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from moorage.errors import UserError
from moorage.runtime.ciphers import CIPHER_SUITES
from moorage.runtime.serving.certificates import ensure_self_signed, self_sign
from moorage.runtime.settings import TlsSettings

_VERSIONS = {"VersionTLS12": ssl.TLSVersion.TLSv1_2, "VersionTLS13": ssl.TLSVersion.TLSv1_3}

log = structlog.get_logger()


class ReloadingContext(ssl.SSLContext):
    """Hands each new connection to a context built from what the files hold at that moment.

    A context can't forget a CA, so it has to be replaced whole.
    """

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_SERVER)

    def __init__(
        self,
        settings: TlsSettings,
        component: str,
        address: str,
        client_cas: Callable[[], list[x509.Certificate]],
    ) -> None:
        self._settings, self._client_cas = settings, client_cas
        self._files: tuple[Path, ...] = ()
        self._in_memory: tuple[bytes, ...] = ()
        try:
            if settings.cert_file:
                self._files = Path(settings.cert_file), Path(settings.key_file)
            elif settings.cert_dir:
                cert, key = (Path(settings.cert_dir, component + end) for end in (".crt", ".key"))
                ensure_self_signed(cert, key, address)
                self._files = cert, key
            else:
                self._in_memory = self_sign(address)
            self._inputs = self._read()
            self._current = self._build(*self._inputs)
        except ssl.SSLError as error:
            raise UserError(
                f"{' and '.join(map(str, self._files))} can't be served: "
                f"{error.reason or 'not PEM'}; give a PEM certificate and its unencrypted key"
            ) from None
        except OSError as error:
            raise UserError(
                f"{error.filename}: {error.strerror}; check certFile, keyFile and certDir"
            ) from None

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        try:
            if (inputs := self._read()) != self._inputs:
                self._inputs = inputs
                self._current = self._build(*inputs)
                log.info("Reloaded the serving certificate and client CAs")
        except ssl.SSLError as error:
            log.warning("Keeping the old serving certificate", err=error.reason or "not PEM")
        except OSError:
            pass  # between the two steps of a rotation
        return self._current.wrap_bio(*args, **kwargs)

    def _read(self) -> tuple[tuple[bytes, ...], list[x509.Certificate]]:
        pair = self._in_memory or tuple(file.read_bytes() for file in self._files)
        return pair, self._client_cas()

    def _build(self, pair: tuple[bytes, ...], cas: list[x509.Certificate]) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS[self._settings.min_version]
        if suites := [name for s in self._settings.cipher_suites if (name := CIPHER_SUITES[s])]:
            context.set_ciphers(":".join(suites))
        elif self._settings.cipher_suites:
            context.minimum_version = ssl.TLSVersion.TLSv1_3  # no TLS 1.2 suite is left
        if self._files:
            context.load_cert_chain(self._files[0], self._files[1], password=b"")
        else:
            _load_from_memory(context, b"\n".join(pair))
        if cas:
            context.load_verify_locations(
                cadata=b"".join(c.public_bytes(Encoding.DER) for c in cas)
            )
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # A resumed session has no chain to tell a client's CA from a front proxy's.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        return context


def _load_from_memory(context: ssl.SSLContext, pem: bytes) -> None:
    # The ssl module reads keys only by path, and a pod's file system is often read-only.
    if hasattr(os, "memfd_create"):  # even on Linux, some builds of Python lack it, as conda's do
        with open(os.memfd_create("serving-key"), "wb", buffering=0) as file:
            file.write(pem)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "serving.pem")
            path.write_bytes(pem)
            context.load_cert_chain(path)


def verified_chain(connection: ssl.SSLObject) -> list[x509.Certificate]:
    """The caller's certificate, then its issuers; empty if it presented none."""
    leaf = connection.getpeercert(binary_form=True)
    if not leaf:
        return []
    if sys.version_info >= (3, 13):
        issuers = map(x509.load_der_x509_certificate, connection.get_verified_chain()[1:])
    else:
        chain = connection._sslobj.get_verified_chain() or []  # type: ignore[attr-defined]
        issuers = (x509.load_pem_x509_certificate(c.public_bytes().encode()) for c in chain[1:])
    return [x509.load_der_x509_certificate(leaf), *issuers]
