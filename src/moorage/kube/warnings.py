"""The API server's `Warning` headers, such as those about an API version that is to be removed."""

import re
from functools import lru_cache

import structlog

_REMEMBERED = 1024
_LONGEST = 1024  # bytes of one header
_CODE_AND_AGENT = re.compile(r'\A\d{3} \S+ "|"\Z')
_ESCAPE = re.compile(r"\\(.)")

log = structlog.get_logger()


def note_warning(header: bytes) -> None:
    """Log it, unless this process has lately seen the same."""
    _log_once(header[:_LONGEST])


@lru_cache(maxsize=_REMEMBERED)
def _log_once(header: bytes) -> None:
    quoted = _CODE_AND_AGENT.sub("", header.decode(errors="replace").strip())
    log.warning("The API server warns", warning=_ESCAPE.sub(r"\1", quoted))
