"""The CAs that may vouch for a caller: from files, or else from the cluster's ConfigMap."""

import asyncio
from pathlib import Path

import msgspec
import structlog
from cryptography import x509

from moorage.api.config_map import CONFIG_MAP
from moorage.errors import UserError
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.runtime.settings import AuthenticationSettings, RequestHeaderSettings

NAMESPACE, NAME = "kube-system", "extension-apiserver-authentication"
_REFRESH_SECONDS = 60
_HEADER_KEYS = {
    "allowed_names": "requestheader-allowed-names",
    "username_headers": "requestheader-username-headers",
    "uid_headers": "requestheader-uid-headers",
    "group_headers": "requestheader-group-headers",
    "extra_header_prefixes": "requestheader-extra-headers-prefix",
}

log = structlog.get_logger()


class _CaFile:
    """A bundle that follows its file, and keeps the last good content."""

    def __init__(self, path: str, key: str) -> None:
        self._path = Path(path)
        try:
            self._content = self._path.read_bytes()
            self._cas = x509.load_pem_x509_certificates(self._content)
        except OSError as error:
            raise UserError(f"{path} ({key}): {error.strerror}; check the path") from None
        except ValueError:
            raise UserError(f"{path} ({key}) is not a CA bundle; give PEM certificates") from None

    def current(self) -> list[x509.Certificate]:
        try:
            content = self._path.read_bytes()
            if content != self._content:
                self._content = content
                self._cas = x509.load_pem_x509_certificates(content)
        except OSError:
            pass  # between the two steps of a rotation
        except ValueError:
            log.warning("Keeping the old CAs: the file holds none", file=str(self._path))
        return self._cas


class Trust:
    def __init__(self, settings: AuthenticationSettings, client: Client | None) -> None:
        self._settings = settings
        self._client_file = self._proxy_file = None
        if settings.client_ca_file:
            self._client_file = _CaFile(settings.client_ca_file, "clientCaFile")
        if proxy := settings.request_header:
            self._proxy_file = _CaFile(proxy.client_ca_file, "requestHeader.clientCaFile")
        complete = self._client_file and self._proxy_file
        self._client = None if complete or settings.skip_lookup else client
        self._found_client_cas: list[x509.Certificate] = []
        self._found_proxy_cas: list[x509.Certificate] = []
        self._found_headers = RequestHeaderSettings("")

    def client_cas(self) -> list[x509.Certificate]:
        return self._client_file.current() if self._client_file else self._found_client_cas

    def proxy_cas(self) -> list[x509.Certificate]:
        return self._proxy_file.current() if self._proxy_file else self._found_proxy_cas

    def proxy_headers(self) -> RequestHeaderSettings:
        return self._settings.request_header or self._found_headers

    async def load(self) -> None:
        """Make the first look-up."""
        if (problem := await self._look_up()) is None:
            return
        fix = f"bind the role {NAMESPACE}/{NAME}-reader, or set serving.authentication.skipLookup"
        if not self._settings.tolerate_lookup_failure:
            raise UserError(f"can't read the ConfigMap {NAMESPACE}/{NAME}: {problem}; {fix}")
        log.warning("The cluster's client CAs are not known", err=problem, fix=fix)

    async def follow(self) -> None:
        """Repeat the look-up for ever, since CAs are rotated."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            if problem := await self._look_up():
                log.debug("Could not refresh the cluster's client CAs", err=problem)

    async def _look_up(self) -> str | None:
        if self._client is None:
            return None
        try:
            data = (await self._client.get(CONFIG_MAP, NAME, NAMESPACE)).data
        except errors.NotFound:
            data = {}
        except errors.KubeError as error:
            return str(error)
        try:
            headers = {
                field: msgspec.json.decode(data.get(key) or "[]", type=tuple[str, ...] | None) or ()
                for field, key in _HEADER_KEYS.items()
            }
            client_cas, proxy_cas = (
                x509.load_pem_x509_certificates(data[key].encode()) if data.get(key) else []
                for key in ("client-ca-file", "requestheader-client-ca-file")
            )
        except (msgspec.DecodeError, ValueError) as error:
            return f"its content is malformed ({error})"
        self._found_client_cas, self._found_proxy_cas = client_cas, proxy_cas
        self._found_headers = RequestHeaderSettings("", **headers)
        return None
