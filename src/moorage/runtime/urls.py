"""The URLs of services that a user configures, which may hold a login."""

import base64
import re
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

REDACTED = "[redacted]"

_PARAMETER = re.compile(r"([\w.-]{1,32}=)[^=]")  # base64 has no more after an equals sign
_SEGMENT = re.compile(r"(?<=/)[^/\s]+")
_PLAIN = re.compile(r"[a-z]{1,15}([-_.][a-z]{1,15}){0,3}|v?[0-9]{1,2}((alpha|beta)[0-9])?")


def split_login(text: str) -> tuple[SplitResult, str]:
    """Return the URL without its login, and the Authorization header for that login, if any."""
    url = urlsplit(text)
    bare = url._replace(netloc=url.netloc.rpartition("@")[2])
    if not (url.username or url.password):
        return bare, ""
    return bare, basic_authorization(unquote_to_bytes(f"{url.username}:{url.password or ''}"))


def basic_authorization(login: bytes) -> str:
    """`login` is `user:password`. aiohttp would accept only Latin-1."""
    return f"Basic {base64.b64encode(login).decode()}"


def without_credentials(text: str) -> str:
    """What messages call the service at a valid URL."""
    url, _ = split_login(text)
    return f"{url.scheme}://{url.netloc}{_redact_path(url.path)}".rstrip("/")


def redact_address(text: str) -> str:
    """Hide what may be a credential in all that follows a scheme.

    No parser is used: a password that is not percent-encoded ends wherever its owner thinks.
    """
    login, at_sign, rest = text.rpartition("@")
    if "?" in login or "#" in login:
        return REDACTED  # what follows may be the end of a query's value
    rest, _, fragment = rest.partition("#")
    place, _, query = rest.partition("?")
    shown = f"{REDACTED}@" * bool(at_sign) + _redact_path(place)
    if query:
        names = (_PARAMETER.match(parameter) for parameter in query.split("&"))
        shown += "?" + "&".join(f"{name[1] if name else ''}{REDACTED}" for name in names)
    return shown + f"#{REDACTED}" * bool(fragment)


def _redact_path(path: str) -> str:
    """A webhook's token is a part of its path, so only plain words and versions are shown."""
    return _SEGMENT.sub(lambda found: found[0] if _PLAIN.fullmatch(found[0]) else REDACTED, path)
