"""A node's NUMA zones, and which of them a kubelet would give a pod.

Amounts are arrays by zone and resource. Those of many nodes of one layout are stacked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from moorage.api.limits import NUMA_NODES, RESOURCE_NAMES, over_limit
from moorage.api.quantity import INT64_MAX, QuantityError, nanos, scheduling_units
from moorage.api.requests import Amounts
from moorage.api.resource_topology import NodeResourceTopology, Zone
from moorage.engine.cache.arrays import Ints
from moorage.plugins.resource_topology.want import Part, ZoneWant

FITS = -1

_NAME = re.compile(r"node-([0-9]{1,9})")
_FARTHEST = 255  # ACPI's distance for unknown
_LARGEST = INT64_MAX // 1024  # so that no sum over zones, nor a percentage, overflows


class Layout(msgspec.Struct, frozen=True, cache_hash=True):
    """What nodes of one build and one kubelet configuration have in common."""

    is_single_zone: bool
    aligns_pods: bool
    most_zones: int
    resources: tuple[str, ...]  # that some zone lists. Any other is not aligned
    distances: tuple[tuple[int, ...], ...]  # from each zone to each

    def parts(self, want: ZoneWant) -> Sequence[Part]:
        return [want.pod] if self.aligns_pods else want.containers

    def vector(self, amounts: Amounts) -> Ints:
        return np.array([min(amounts.get(r, 0), _LARGEST) for r in self.resources], np.int64)


def align(layout: Layout, free: Ints, want: ZoneWant) -> tuple[Ints, Ints]:
    """For each node: the first part that finds no zone, or `FITS`; and what the pod would keep.

    As a kubelet does, each part takes the lowest zone that has room.
    """
    nodes = np.arange(len(free))
    failed, left, kept = np.full(len(free), FITS), free.copy(), np.zeros_like(free)
    for number, part in enumerate(layout.parts(want)):
        asked = layout.vector(part.asked)
        if not asked.any():
            continue
        has_room = np.ones(free.shape[:2], np.bool_)
        for resource in asked.nonzero()[0]:
            has_room &= left[:, :, resource] >= asked[resource]
        zones = has_room.argmax(axis=1)
        failed[(failed == FITS) & ~has_room[nodes, zones]] = number
        if part.lasts:
            left[nodes, zones] -= asked
            kept[nodes, zones] += layout.vector(part.kept)
    return failed, kept


@dataclass(frozen=True, eq=False)
class ZoneRoom:
    layout: Layout
    free: Ints

    def suits(self, want: ZoneWant) -> bool:
        return True

    def grant(self, want: ZoneWant) -> Ints | None:
        failed, kept = align(self.layout, self.free[None], want)
        if failed[0] != FITS and self.layout.is_single_zone:
            return None
        grant: Ints = kept[0] * (failed[0] == FITS)
        return grant

    def less(self, grant: Ints) -> "ZoneRoom":
        return ZoneRoom(self.layout, self.free - grant)


def read_zones(report: NodeResourceTopology) -> tuple[ZoneRoom, ZoneRoom]:
    """The room with no pod in it, and the room that is left. Raises `ValueError`."""
    numbered = {
        int(name[1]): zone
        for zone in report.zones
        if zone.type == "Node" and (name := _NAME.fullmatch(zone.name))
    }
    zones = [numbered[number] for number in sorted(numbered)]
    names = sorted({each.name for zone in zones for each in zone.resources})
    for count, what, most in (
        (len(zones), "NUMA nodes", NUMA_NODES),
        (len(names), "resource names", RESOURCE_NAMES),
    ):
        if count > most:
            raise ValueError(over_limit("zones", count, what, most, "check the exporter"))
    if not zones and report.is_single_zone:
        raise ValueError('zones: add one of the type "Node", named like "node-0"')
    distances = tuple(_distances(zone, zones) for zone in zones)
    layout = Layout(
        report.is_single_zone, report.aligns_pods, report.most_zones, tuple(names), distances
    )
    allocatable, available = (_amounts(layout, zones, f) for f in ("allocatable", "available"))
    return ZoneRoom(layout, np.maximum(allocatable, available)), ZoneRoom(layout, available)


def _distances(zone: Zone, zones: Sequence[Zone]) -> tuple[int, ...]:
    costs = {each.name: min(max(each.value, 0), _FARTHEST) for each in zone.costs}
    return tuple(costs.get(other.name, _FARTHEST) for other in zones)


def _amounts(layout: Layout, zones: Sequence[Zone], field: str) -> Ints:
    amounts = np.zeros((len(zones), len(layout.resources)), np.int64)
    for number, zone in enumerate(zones):
        try:
            exact = {each.name: nanos(getattr(each, field)) for each in zone.resources}
        except QuantityError as error:
            raise ValueError(f"zones: {zone.name}: {field}: {error}") from None
        amounts[number] = layout.vector(
            {name: max(scheduling_units(name, amount), 0) for name, amount in exact.items()}
        )
    return amounts
