"""Hiding secrets in a configuration that is about to be shown."""

import re

from moorage.runtime.urls import REDACTED, redact_address

_SECRET_KEY = re.compile(
    r"(password|passwd|passphrase|token|secret|credentials?|authorization"
    r"|(api|access|private|secret)[-_]?key|key[-_]?data)s?$",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"[\w+.-]+://")
_SIGN_OF_AN_ADDRESS = re.compile(r"://|@|\?[\w.-]+=")  # a server's may leave out its scheme


def redact(value: object, *, secret: bool = False) -> object:
    """Copy JSON-like data without the values of secret-sounding keys or credentials in URLs."""
    match value:
        case dict():
            return {
                redact(key): redact(item, secret=secret or _names_secret(str(key), item))
                for key, item in value.items()
            }
        case list() | tuple():
            return [redact(item, secret=secret) for item in value]
        case None | bool() | "":
            return value
        case _ if secret:
            return REDACTED
        case str() if _SIGN_OF_AN_ADDRESS.search(value):
            start = scheme.end() if (scheme := _SCHEME.match(value)) else 0
            return value[:start] + redact_address(value[start:])
    return value


def _names_secret(key: str, value: object) -> bool:
    if key == "authorization" and isinstance(value, dict):
        return False  # a section of settings, not the HTTP header
    return _SECRET_KEY.search(key) is not None
