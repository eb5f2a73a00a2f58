"""Regular expressions on many names at once, with no backtracking: `re` can take exponential time.

The names are joined in one text, and a set of positions in it is the bits of an int. Each part of
a pattern turns the positions where it may start into those where it may end.
"""

import re
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import or_
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from moorage.api.limits import brief
from moorage.engine.cache.arrays import Mask, RowList

_SEPARATOR = "\n"
_STEPS_TO_COMPILE = 16

# Is told of the steps about to be taken, and raises `ValueError` to refuse them.
Spend = Callable[[int], None]


class Names:
    def __init__(self, names: Sequence[str]) -> None:
        self._text = "".join(name + _SEPARATOR for name in names)
        self._sets: dict[tuple[str, int], int] = {}

    def matching(self, pattern: str, spend: Spend) -> RowList:
        """The places in the list of the names that contain a match. Raises `ValueError`."""
        spend(len(pattern) // 2 + 4 * _STEPS_TO_COMPILE)
        size = len(self._text)
        try:
            parsed = _parse(pattern)
            ends = self._after(parsed, parsed.state.flags, (1 << size) - 1, spend)
        except (re.error, Warning, OverflowError, RecursionError) as error:
            raise ValueError(f'regexMatch "{brief(pattern)}": {brief(error)}') from None
        octets = np.frombuffer(ends.to_bytes(size // 8 + 1, "little"), np.uint8)
        reached = np.unpackbits(octets, count=size, bitorder="little")
        return np.maximum.reduceat(reached, self._firsts).nonzero()[0]

    def _after(self, parts: Any, flags: int, at: int, spend: Spend) -> int:
        spend(1)
        for part in parts:
            if not at:
                break
            spend(1)
            kind, detail = part[0].name, part[1]
            if kind == "LITERAL" and not flags & re.IGNORECASE:
                at = (at & self._letters.get(chr(detail), 0)) << 1
            elif kind in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
                at = (at & self._one_of(part, flags, spend)) << 1
            elif kind == "AT":
                at &= self._anchor(detail.name)
            elif kind == "BRANCH":
                at = reduce(or_, (self._after(each, flags, at, spend) for each in detail[1]))
            elif kind == "SUBPATTERN":
                at = self._after(detail[3], (flags | detail[1]) & ~detail[2], at, spend)
            elif kind in ("MAX_REPEAT", "MIN_REPEAT"):
                at = self._after_repeat(detail, flags, at, spend)
            else:
                raise re.error(
                    "look-arounds, back-references and possessive forms are not supported, "
                    "as in Volcano; write it without"
                )
        return at

    def _after_repeat(self, repeat: Any, flags: int, at: int, spend: Spend) -> int:
        least, most, parts = repeat
        for _ in range(least):
            at = self._after(parts, flags, at, spend)
        new = at
        for _ in range(most - least):
            if not (new := self._after(parts, flags, new, spend) & ~at):
                break
            at |= new
        return at

    def _one_of(self, part: Any, flags: int, spend: Spend) -> int:
        """The positions of the letters that a class takes."""
        key = repr(part), flags
        spend(len(key[0]) // 64)
        if key not in self._sets:
            spend(_STEPS_TO_COMPILE)
            takes = _compiler.compile(_parser.SubPattern(_parser.State(), [part]), flags).match
            taken = (where for letter, where in self._letters.items() if takes(letter))
            self._sets[key] = reduce(or_, taken, 0)
        return self._sets[key]

    def _anchor(self, name: str) -> int:
        if "BEGINNING" in name:
            return self._ends << 1 | 1
        if "END" in name:
            return self._ends
        edges = self._word_letters ^ self._word_letters << 1
        return ~edges if name == "AT_NON_BOUNDARY" else edges

    @cached_property
    def _codes(self) -> np.ndarray:
        return np.frombuffer(self._text.encode("utf-32-le"), "<u4")

    @cached_property
    def _letters(self) -> dict[str, int]:
        return {each: _bits(self._codes == ord(each)) for each in set(self._text) - {_SEPARATOR}}

    @cached_property
    def _word_letters(self) -> int:
        return sum(at for each, at in self._letters.items() if re.match(r"\w", each, re.ASCII))

    @cached_property
    def _ends(self) -> int:
        return _bits(self._codes == ord(_SEPARATOR))

    @cached_property
    def _firsts(self) -> RowList:
        return np.append(0, (self._codes == ord(_SEPARATOR)).nonzero()[0] + 1)[:-1]


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _parse(pattern: str) -> Any:
    """Python only warns of a POSIX class, which it would misread."""
    if re.search(r"\[:\^?[a-z]+:\]", pattern):
        raise re.error("classes such as [:digit:] are not supported; write [0-9]")
    with warnings.catch_warnings(action="error"):
        return _parser.parse(pattern, re.ASCII)
