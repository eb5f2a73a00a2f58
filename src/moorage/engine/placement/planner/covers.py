"""The sets of pods whose eviction would make up a shortfall."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import add, le, sub

Vector = tuple[int, ...]

_MOST_COVERS = 24
_EXTRA_STEPS = 96


def covers(gives: Sequence[Vector], kinds: Sequence[Hashable], short: Vector) -> Sequence[Vector]:
    """Sets of positions in `gives` that add up to `short`, and would not with one fewer.

    List the cheapest first. The first set is then what taking them in order gives, and of two
    with the same amounts and kind, the second is never taken without the first.
    """
    numbers: dict[Hashable, int] = {}
    return _covers(tuple(gives), tuple([numbers.setdefault(k, len(numbers)) for k in kinds]), short)


@lru_cache(maxsize=256)  # many nodes hold the same sizes of pod
def _covers(gives: tuple[Vector, ...], kinds: Vector, short: Vector) -> tuple[Vector, ...]:
    nothing = (0,) * len(short)
    rest = [*accumulate(reversed(gives), lambda a, b: tuple(map(add, a, b)), initial=nothing)][::-1]
    found: dict[Vector, None] = {}
    stack: list[tuple[int, Vector, Vector, frozenset[Hashable]]] = [(0, short, (), frozenset())]
    for _ in range(len(gives) + _EXTRA_STEPS):
        if not stack or len(found) == _MOST_COVERS:
            break
        at, left, taken, passed = stack.pop()
        if max(left) <= 0:
            found[_fewest(taken, gives, left)] = None
            continue
        while all(map(le, left, rest[at])):
            given, kind = gives[at], (gives[at], kinds[at])
            at += 1
            if kind not in passed and any(g and n > 0 for g, n in zip(given, left, strict=True)):
                if all(map(le, left, rest[at])):
                    stack.append((at, left, taken, passed | {kind}))
                stack.append((at, tuple(map(sub, left, given)), (*taken, at - 1), passed))
                break
    return tuple(found)


def _fewest(taken: Vector, gives: Sequence[Vector], left: Vector) -> Vector:
    """Without those that later ones have made needless, the dearest first."""
    needed = list(taken[-1:])
    for position in reversed(taken[:-1]):
        without = tuple(map(add, left, gives[position]))
        if max(without) <= 0:
            left = without
        else:
            needed.append(position)
    return tuple(reversed(needed))
