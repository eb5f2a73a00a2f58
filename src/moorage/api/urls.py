"""Checking a URL that a user configures."""

from urllib.parse import urlsplit


def has_stray_at_sign(text: str) -> bool:
    """As when a password has a bare `/`, `?` or `#`, and so is taken for the host and the path."""
    return text.count("@") > urlsplit(text).netloc.count("@")


def is_http_url(text: str) -> bool:
    """The parser's own errors are not passed on, since they quote what may be a password."""
    try:
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna")
        if has_stray_at_sign(text):
            return False
        return url.scheme in ("http", "https") and bool(host) and url.port != 0
    except ValueError:
        return False
