"""Shares domains out among subgroups of several sizes, by counting alone.

Taking the tightest domain for each in turn can leave gaps that no later one fits, and backtracking
over members is far too slow to undo that. The result is only where each is tried first.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.gangs.demand import Locality
from moorage.engine.placement.planner.counting import Capacity
from moorage.engine.placement.planner.parts import Part

Counts = tuple[int, ...]  # of each size

_STEPS = 20_000  # ways to fill a domain that are looked at


def share_out(root: Part, capacity: Capacity, nodes: Mask) -> dict[Part, Mask]:
    """The nodes meant for each of the wanted subgroups. Empty if it has nothing to suggest."""
    alike: dict[object, list[tuple[Part, Locality]]] = {}
    for part, locality in _confined(root):
        alike.setdefault((locality.domains, locality.allowed.tobytes()), []).append(
            (part, locality)
        )
    parts = max(alike.values(), key=len, default=[])
    if len(parts) < 2:
        return {}
    # Room is counted in the smallest members, and a larger one stands for several of those.
    pod_sets = dict.fromkeys(batch.pod_set for part, _ in parts for batch in part.batches)
    rooms = {each: capacity.copies(each) * nodes for each in pod_sets}
    totals = {each: max(int(room.sum()), 1) for each, room in rooms.items()}
    smallest = max(totals, key=totals.__getitem__)
    by_size: dict[int, list[Part]] = {}
    for part, _ in parts:
        units = (b.wanted * round(totals[smallest] / totals[b.pod_set]) for b in part.batches)
        by_size.setdefault(sum(units), []).append(part)
    locality, sizes = parts[0][1], sorted(by_size, reverse=True)
    room = locality.domains.sums(rooms[smallest]) * locality.domains.widest(locality.allowed)
    order = [each for each in np.argsort(room, kind="stable").tolist() if room[each] >= sizes[-1]]
    counts = tuple(len(by_size[size]) for size in sizes)
    meant: dict[Part, Mask] = {}
    for domain, taken in zip(
        order, pack(sizes, counts, [int(room[d]) for d in order]), strict=False
    ):
        inside = mask_of(locality.domains.rows_of(domain), len(nodes))
        for size, count in zip(sizes, taken, strict=True):
            meant |= {by_size[size].pop(0): inside for _ in range(count)}
    return meant


def pack(sizes: Sequence[int], counts: Counts, rooms: Sequence[int]) -> list[Counts]:
    """How many items of each size go in each room, up to the last one used. Empty if none fits."""
    after = [*accumulate(reversed(rooms), initial=0)][::-1]
    failed: set[tuple[int, Counts]] = set()
    chosen: list[Counts] = []
    steps = iter(range(_STEPS))
    stack = [(counts, _fillings(sizes, counts, rooms[0], steps))] if rooms else []
    while stack:
        left, fillings = stack[-1]
        del chosen[len(stack) - 1 :]
        if (taken := next(fillings, None)) is None:
            failed.add((len(stack) - 1, stack.pop()[0]))
            continue
        chosen.append(taken)
        rest, at = tuple(a - b for a, b in zip(left, taken, strict=True)), len(stack)
        if not any(rest):
            return chosen
        if (at, rest) not in failed and _volume(sizes, rest) <= after[at]:
            stack.append((rest, _fillings(sizes, rest, rooms[at], steps)))
    return []


def _fillings(
    sizes: Sequence[int], left: Counts, room: int, steps: Iterator[int]
) -> Iterator[Counts]:
    """The ways to fill one room: the fullest first, and then those most like what is left."""
    ways: list[Counts] = [()]
    for at, (size, count) in enumerate(zip(sizes, left, strict=True)):
        more = []
        for way in ways:
            most = min(count, (room - _volume(sizes, way)) // size)
            numbers = [most] if at == len(sizes) - 1 else range(most, -1, -1)
            more += [(*way, n) for n, _ in zip(numbers, steps, strict=False)]
        ways = more
    whole = _volume(sizes, left)

    def rank(way: Counts) -> tuple[int, float]:
        volume = _volume(sizes, way)
        return -volume, sum(
            abs(n - count * volume / whole) for n, count in zip(way, left, strict=True)
        )

    return iter(sorted(ways, key=rank))


def _volume(sizes: Sequence[int], counts: Counts) -> int:
    return sum(size * count for size, count in zip(sizes, counts, strict=False))


def _confined(part: Part) -> Iterator[tuple[Part, Locality]]:
    """The outermost wanted parts below this one that must each stay in a domain."""
    for child in part.children:
        locality = next((each for each in child.localities[::-1] if each.is_required), None)
        if locality is None:
            yield from _confined(child)
        elif any(batch.wanted for batch in child.batches):
            yield child, locality
