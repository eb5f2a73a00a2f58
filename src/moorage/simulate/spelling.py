"""Telling a typo from a name that a newer cluster really has."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache

_WORD_LENGTH = 3
_LONG_NAME = 30


def misspelling_of(written: str, names: Iterable[str]) -> str | None:
    """Return the name that `written` is a few letters away from, if there is one."""
    return _nearest(written[:100], tuple(names))


@lru_cache(maxsize=1024)
def _nearest(written: str, names: tuple[str, ...]) -> str | None:
    slips = [(edits, name) for name in names if (edits := _edits(written, name)) is not None]
    return min(slips)[1] if slips else None


def _edits(written: str, name: str) -> int | None:
    written, name = _letters(written), _letters(name)
    if name in written and len(written) - len(name) >= _WORD_LENGTH:
        return None  # new fields often add a word to an old one, as restartPolicyRules does
    shared = sum(block.size for block in SequenceMatcher(None, written, name).get_matching_blocks())
    edits = len(written) + len(name) - 2 * shared
    if len(name) >= _LONG_NAME and len(written) > 2 * _WORD_LENGTH and name.startswith(written):
        return edits  # cut short, as in requiredDuringScheduling
    allowed = max(2, len(name) // 4) if len(name) > _WORD_LENGTH else 1  # gpu is no slip for cpu
    return edits if edits <= allowed else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
