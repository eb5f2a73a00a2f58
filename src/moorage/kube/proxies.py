"""Which proxy, if any, stands between moorage and a server."""

import contextlib
import ipaddress
import urllib.request
from base64 import b64encode

from yarl import URL

from moorage.errors import UserError
from moorage.kube.connection import Connection


def choose_proxy(connection: Connection) -> URL | None:
    if connection.proxy_url:
        return URL(connection.proxy_url)
    return proxy_from_environment(URL(connection.server))


def proxy_from_environment(server: URL) -> URL | None:
    """By the usual variables, which never apply to loopback."""
    variables = urllib.request.getproxies_environment()
    address = variables.get(server.scheme)
    if not address or _bypasses_proxy(server, variables.get("no", "")):
        return None
    with contextlib.suppress(ValueError):
        proxy = URL(address if "://" in address else f"http://{address}")
        if proxy.host and (proxy.scheme in ("http", "https") or is_socks(proxy)):
            return proxy
    raise UserError(f"{server.scheme.upper()}_PROXY must be an http://, https:// or socks5:// URL")


def _bypasses_proxy(server: URL, no_proxy: str) -> bool:
    host = server.host or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        address = None
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in no_proxy.lower().replace(",", " ").split():
        if address:
            with contextlib.suppress(ValueError):
                if address in ipaddress.ip_network(entry, strict=False):
                    return True
        name = entry.removesuffix(f":{server.port}").removeprefix("*").strip("[]")
        if entry == "*" or name == host or (not address and host.endswith(f".{name.lstrip('.')}")):
            return True
    return False


def login_headers(proxy: URL) -> dict[str, str]:
    """For an HTTP proxy."""
    if proxy.user is None:
        return {}
    login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode())
    return {"Proxy-Authorization": f"Basic {login.decode()}"}


def is_socks(proxy: URL) -> bool:
    return proxy.scheme in ("socks5", "socks5h")
