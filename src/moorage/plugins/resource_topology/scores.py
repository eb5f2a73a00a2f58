"""The scoring strategies, each for many nodes of one layout at once."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations, islice

import numpy as np

from moorage.api.requests import CPU
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.time_limit import TimeLimit
from moorage.engine.framework.plugin import MAX_SCORE
from moorage.plugins.resource_topology.want import Part, ZoneWant
from moorage.plugins.resource_topology.zones import Layout

_MOST_SETS = 1024  # of one size; up to 12 zones, that is all of them
_UNFIT = np.iinfo(np.int64).max


def by_allocation(
    strategy: str, weights: Mapping[str, int], layout: Layout, free: Ints, want: ZoneWant
) -> Ints:
    """The kubelet chooses the zone, so each part gets the lowest score of the zones it fits."""
    parts, total = layout.parts(want), np.zeros(len(free), np.int64)
    for part in parts:
        by_zone = _zone_scores(strategy, weights, layout, free, part)
        worst = np.where(by_zone > 0, by_zone, _UNFIT).min(axis=1)
        total += np.where(worst == _UNFIT, 0, worst)
    return total // len(parts)


def _zone_scores(
    strategy: str, weights: Mapping[str, int], layout: Layout, free: Ints, part: Part
) -> Ints:
    """A resource that no zone lists counts as used up. CPUs count in whole numbers."""
    listed = [layout.resources.index(name) for name in part.asked if name in layout.resources]
    unlisted = len(part.asked) - len(listed)
    exact, exact_room = layout.vector(part.asked)[listed], free[:, :, listed]
    units = np.array([1000 if layout.resources[at] == CPU else 1 for at in listed], np.int64)
    asked, room = -(-exact // units), -(-exact_room // units)
    if strategy == "BalancedAllocation":
        shares = np.where(room > 0, asked / np.maximum(room, 1), 1.0)
        shares = np.concatenate([shares, np.ones((*free.shape[:2], unlisted))], axis=2)
        evenness = (1 - shares.var(axis=2, ddof=1)) * MAX_SCORE
        return np.where((shares > 1).any(axis=2), 0, evenness).astype(np.int64)
    counted = asked if strategy == "MostAllocated" else room - asked
    has_room = (room > 0) & (exact <= exact_room)
    percents = np.where(has_room, counted * MAX_SCORE // np.maximum(room, 1), 0)
    weighted = percents @ np.array([weights.get(layout.resources[at], 1) for at in listed], int)
    scores: Ints = weighted // sum(weights.get(name, 1) for name in part.asked)
    return scores


def by_fewest_zones(layout: Layout, free: Ints, want: ZoneWant, limit: TimeLimit) -> Ints:
    """100, less a step for each zone that the widest part spans.

    Half a step is given back if those zones are as close together as any could be.
    """
    left, widest = free.copy(), np.zeros(len(free), np.int64)
    fits, is_nearest = np.ones((2, len(free)), np.bool_)
    for part in layout.parts(want):
        asked = layout.vector(part.asked)
        if not asked.any():
            continue
        chosen, nearest = _fewest_zones(layout, left, asked, limit)
        fits &= chosen.any(axis=1)
        is_nearest &= nearest
        widest = np.maximum(widest, chosen.sum(axis=1))
        if part.lasts:  # from the lowest of those zones up
            offered = left * chosen[:, :, None]
            left -= np.clip(asked - (offered.cumsum(axis=1) - offered), 0, offered)
    step = MAX_SCORE // layout.most_zones
    scores = MAX_SCORE - widest * step + is_nearest * (step // 2)
    return np.where(fits, scores.clip(0, MAX_SCORE), 0)


def _fewest_zones(layout: Layout, free: Ints, asked: Ints, limit: TimeLimit) -> tuple[Ints, Mask]:
    """For each node: 1 for each zone to use, and whether no set of that size lies closer."""
    chosen: Ints = np.zeros(free.shape[:2], np.int64)
    nearest = np.zeros(len(free), np.bool_)
    undecided = (free.sum(axis=1) >= asked).all(axis=1).nonzero()[0]
    for size in range(1, free.shape[1] + 1):
        if not len(undecided):
            break
        limit.check()
        sets, distances = _zone_sets(layout, size)
        enough = np.ones((len(undecided), len(sets)), np.bool_)
        for resource in asked.nonzero()[0]:
            enough &= free[undecided, :, resource] @ sets.T >= asked[resource]
        found = enough.any(axis=1)
        best = np.where(enough, distances, _UNFIT).argmin(axis=1)[found]
        chosen[undecided[found]] = sets[best]
        nearest[undecided[found]] = distances[best] == distances.min()
        undecided = undecided[~found]
    return chosen, nearest


@lru_cache(maxsize=64)
def _zone_sets(layout: Layout, size: int) -> tuple[Ints, Ints]:
    """Sets of so many zones, each as a row of 0 and 1, and the sum of the distances in each."""
    count = len(layout.distances)
    members = np.array(list(islice(combinations(range(count), size), _MOST_SETS)))
    sets = np.zeros((len(members), count), np.int64)
    np.put_along_axis(sets, members, 1, axis=1)
    return sets, (sets @ np.array(layout.distances) * sets).sum(axis=1)
