from itertools import product
from random import Random

import pytest

from moorage.engine.placement.planner.packing import pack


def volume(sizes, counts):
    return sum(size * count for size, count in zip(sizes, counts, strict=True))


def can_be_packed(sizes, counts, rooms):
    left = {counts}
    for room in rooms:
        ways = [w for w in product(*(range(n + 1) for n in counts)) if volume(sizes, w) <= room]
        left = {
            tuple(max(a - b, 0) for a, b in zip(each, way, strict=True))
            for each in left
            for way in ways
        }
    return (0,) * len(counts) in left


@pytest.mark.parametrize("seed", range(60))
def test_a_packing_is_found_whenever_there_is_one(seed):
    random = Random(seed)
    sizes = sorted(random.sample(range(2, 8), random.randint(2, 3)), reverse=True)
    counts = tuple(random.randint(1, 3) for _ in sizes)
    rooms = []
    while sum(rooms) < volume(sizes, counts) + seed % 4:
        rooms.append(random.randint(5, 12))
    packed = pack(sizes, counts, rooms)
    assert bool(packed) == can_be_packed(sizes, counts, rooms)
    if packed:
        assert tuple(map(sum, zip(*packed, strict=True))) == counts
        assert all(volume(sizes, way) <= room for way, room in zip(packed, rooms, strict=False))
