"""Kubernetes' CEL libraries for IP addresses, CIDRs and URLs, which read them as Go does."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from moorage.plugins.devices.cel_functions import Boxed, Overload, parses, unboxed

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_BITS = re.compile(r"0|[1-9][0-9]{0,2}")
_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*+):)?(?P<rest>[^?]*)(?P<query>\?.*)?", re.DOTALL
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_SAFE = r"A-Za-z0-9\-._~!$&'()*+,;=:"
_LOGIN = re.compile(rf"[{_SAFE}%@]*")
_HOST = re.compile(rf'(?:[{_SAFE}\[\]<>"\x80-\U0010ffff]|%25|%[89A-Fa-f][0-9A-Fa-f])*+')
_PORT = re.compile(r"(?::[0-9]*)?")
_ESCAPED_PATH = re.compile(rf"[{_SAFE}@\[\]%/]*")


def _address(text: str) -> Address:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise ValueError(f'"{text}" is not an IP address') from None
    if isinstance(address, ipaddress.IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f'"{text}" has a zone or is IPv4-mapped, which is not allowed')
    return address


def _ip(text: str) -> Boxed:
    return {"ip": str(_address(text))}


def _address_of(value: Boxed | str) -> Address:
    return _address(value if isinstance(value, str) else unboxed(value, "ip"))


def _is_link_local_multicast(address: Address) -> bool:
    first, second, third = address.packed[:3]
    if address.version == 4:
        return (first, second, third) == (224, 0, 0)
    return (first, second & 15) == (255, 2)


def _is_global_unicast(address: Address) -> bool:
    """Private ranges count as global."""
    is_local = address.is_unspecified or address.is_loopback or address.is_link_local
    return not (is_local or address.is_multicast or address.packed == b"\xff" * 4)


def _prefix(value: Boxed | str) -> tuple[Address, int]:
    text = value if isinstance(value, str) else unboxed(value, "cidr")
    start, _, bits = text.rpartition("/")
    if not _BITS.fullmatch(bits) or int(bits) > (address := _address(start)).max_prefixlen:
        raise ValueError(f'"{text}" is not a CIDR; write it like 192.0.2.0/24')
    return address, int(bits)


def _cidr(text: str) -> Boxed:
    return {"cidr": "{}/{}".format(*_prefix(text))}


def _masked(value: Boxed) -> Boxed:
    return {"cidr": str(ipaddress.ip_network(_prefix(value), strict=False))}


def _contains(value: Boxed, address: Address, bits: int = 128) -> bool:
    start, own_bits = _prefix(value)
    differing = (int(start) ^ int(address)) >> (start.max_prefixlen - own_bits)
    return start.version == address.version and own_bits <= bits and not differing


def _as_string(value: Boxed) -> str:
    return unboxed(value, "cidr" if "cidr" in value else "ip")


def _url_parts(text: str, *, as_request: bool) -> Boxed:
    """A request's target has no fragment, and an authority only after a scheme."""
    found = _URL.fullmatch(text)
    assert found is not None
    scheme, path = (found["scheme"] or "").lower(), found["rest"]
    login = host = opaque = ""
    if not path.startswith("/") and text != "*":
        path, opaque = "", path
    elif path.startswith("//") and (scheme or not (as_request or path.startswith("///"))):
        authority, slash, rest = path[2:].partition("/")
        (login, _, host), path = authority.rpartition("@"), slash + rest
    after_name = host.rpartition("]" if host.startswith("[") else ":")
    port = after_name[2] if host.startswith("[") else after_name[1] and f":{after_name[2]}"
    is_whole = (scheme or path or host) and _LOGIN.fullmatch(login) and _HOST.fullmatch(host)
    if not (is_whole and _PORT.fullmatch(port)) or _BAD_ESCAPE.search(f"{login} {path}"):
        raise ValueError(f'"{text}" is not an absolute URL or path')
    if not _ESCAPED_PATH.fullmatch(path):
        path = quote(unquote_to_bytes(path), safe="$&+,/:;=@")
    parts = {"scheme": scheme, "host": unquote(host), "path": path, "query": found["query"] or ""}
    return parts | {"url": f"{login}@{opaque}"}


def request_uri(text: str) -> Boxed:
    if _CONTROL.search(text):
        raise ValueError("a URL cannot hold a control character")
    return _url_parts(text, as_request=True)


def _url(text: str) -> Boxed:
    request_uri(text)
    text, _, fragment = text.partition("#")
    if _BAD_ESCAPE.search(fragment):
        raise ValueError(f'the fragment "{fragment}" has a bad escape')
    return _url_parts(text, as_request=False) | {"fragment": fragment}


def _part(name: str, value: Boxed) -> str:
    unboxed(value, "url")
    return value[name]


def _name_and_port(value: Boxed) -> tuple[str, str]:
    name = _part("host", value)
    before, colon, port = name.rpartition(":")
    name, port = (before, port) if colon and _PORT.fullmatch(f":{port}") else (name, "")
    return name[1:-1] if name.startswith("[") and name.endswith("]") else name, port


def _query(value: Boxed) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in _part("query", value)[1:].split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            name, _, text = pair.partition("=")
            found.setdefault(unquote_plus(name), []).append(unquote_plus(text))
    return found


def _judge(test: Callable[[Address], bool], value: Boxed) -> bool:
    return test(_address_of(value))


def overloads() -> Iterator[Overload]:
    for name, check, parse in (("ip", "isIP", _ip), ("cidr", "isCIDR", _cidr)):
        yield Overload(name, "string", "map", parse, is_member=False)
        yield Overload(check, "string", "bool", partial(parses, parse), is_member=False)
    yield Overload("string", "map", "string", _as_string, is_member=False)

    yield Overload("ip.isCanonical", "string", "bool", lambda s: _ip(s)["ip"] == s, is_member=False)
    yield Overload("family", "map", "int", lambda value: _address_of(value).version)
    tests: dict[str, Callable[[Address], bool]] = {
        "isUnspecified": lambda address: address.is_unspecified,
        "isLoopback": lambda address: address.is_loopback,
        "isLinkLocalUnicast": lambda address: address.is_link_local,
        "isLinkLocalMulticast": _is_link_local_multicast,
        "isGlobalUnicast": _is_global_unicast,
    }
    for name, test in tests.items():
        yield Overload(name, "map", "bool", partial(_judge, test))

    for pair in ("map map", "map string"):
        yield Overload("containsIP", pair, "bool", lambda a, b: _contains(a, _address_of(b)))
        yield Overload("containsCIDR", pair, "bool", lambda a, b: _contains(a, *_prefix(b)))
    yield Overload("ip", "map", "map", lambda value: {"ip": str(_prefix(value)[0])})
    yield Overload("prefixLength", "map", "int", lambda value: _prefix(value)[1])
    yield Overload("masked", "map", "map", _masked)

    yield Overload("url", "string", "map", _url, is_member=False)
    yield Overload("isURL", "string", "bool", partial(parses, request_uri), is_member=False)
    for name, part in {"getScheme": "scheme", "getHost": "host", "getEscapedPath": "path"}.items():
        yield Overload(name, "map", "string", partial(_part, part))
    yield Overload("getHostname", "map", "string", lambda value: _name_and_port(value)[0])
    yield Overload("getPort", "map", "string", lambda value: _name_and_port(value)[1])
    yield Overload("getQuery", "map", "map", _query)
