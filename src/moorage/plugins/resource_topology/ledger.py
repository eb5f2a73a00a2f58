"""What is left in each zone of each node, from its report and from the pods that are on it now."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from moorage.api.requests import CPU, Amounts
from moorage.api.resource_topology import RESOURCE_TOPOLOGIES, NodeResourceTopology
from moorage.engine.arrays import Ints, RowList
from moorage.engine.cluster import Cluster
from moorage.engine.shape import PodInfo, Shape
from moorage.plugins.resource_topology.want import ZoneWant, zone_want
from moorage.plugins.resource_topology.zones import Layout, Share, ZoneRoom, read_zones
from moorage.plugins.volcano.node_parts import Given
from moorage.plugins.volcano.numa.reported import ReportedLedger


class _Reading:
    """One report, and how much of it has been put down to pods."""

    def __init__(self, report: NodeResourceTopology) -> None:
        self.report = report
        self.empty, self.left = read_zones(report)
        self.is_new = True
        self._layout = layout = self.left.layout
        self._taken = self.empty.free - self.left.free
        self._ownerless = self._taken.sum(axis=0)
        self._surely = np.zeros_like(self._taken)
        # A kubelet with no memory manager hands out no memory, so a report may never show any.
        self._is_proof = np.array([r == CPU or "/" in r for r in layout.resources], np.bool_)

    def find(self, want: ZoneWant, *, is_running: bool) -> Share | None:
        """The pod's share, if the report shows it."""
        whole = self._layout.vector(want.kept)
        proof = whole * self._is_proof
        if not proof.any() and not is_running:
            proof = whole
        if (proof > self._ownerless).any():
            return None
        surely, perhaps = np.zeros((2, *self._taken.shape), np.int64)
        for part in self._layout.parts(want):
            amounts = np.minimum(self._layout.vector(part.kept), self._ownerless)
            self._ownerless -= amounts
            zones = (self._taken >= amounts).all(axis=1)
            perhaps[zones if zones.any() else ~zones] += amounts
            surely[zones] += amounts * (zones.sum() == 1)
        self._surely += surely
        return Share(surely=surely, perhaps=perhaps)

    def freed(self, staying: list[Share]) -> Ints:
        """What is certainly free again, once all other pods that the report shows have left."""
        surely_left = self._surely - sum(share.surely for share in staying)
        most_taken = self._ownerless + sum(share.perhaps for share in staying)
        freed: Ints = np.clip(np.maximum(surely_left, self._taken - most_taken), 0, self._taken)
        return freed


@dataclass(eq=False)
class Stack:
    """The nodes of one layout."""

    layout: Layout
    rows: RowList
    empty: Ints
    free: Ints = field(init=False)

    def __post_init__(self) -> None:
        self.free = np.zeros_like(self.empty)


class ZoneLedger(ReportedLedger[ZoneWant, Share, ZoneRoom]):
    kinds = RESOURCE_TOPOLOGIES

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.faults: dict[int, str] = {}  # by row: why its report cannot be read
        self._readings: dict[int, _Reading] = {}
        self._stacks: dict[Layout, Stack] | None = None
        self._stale: set[int] = set()  # rows, in the stacks

    def want_of(self, shape: Shape) -> ZoneWant | None:
        return shape.derived(zone_want)

    def stacks(self) -> Iterable[Stack]:
        """Callers must not change them."""
        if self._stacks is None:
            self._stacks, self._stale = self._new_stacks(), set(self.fittings)
        limit = self.cluster.time_limit
        with limit.excused():  # the pod that happens to ask is not to blame for the reports
            while self._stale:
                limit.check()
                row = self._stale.pop()
                stack, room = self._stacks[self.fittings[row].layout], self.room(row)
                index = stack.rows.searchsorted(row)
                stack.free[index] = 0 if room is None else np.maximum(room.free, 0)
                stack.empty[index] = self.fittings[row].free
        return limit.each(self._stacks.values())

    def take(self, pod: PodInfo, want: ZoneWant, row: int) -> None:
        """The kubelet chooses the zone, and knows nothing of the pods that hold room."""
        room = self.room(row)
        self._note(pod, row, room.grant(want) if room else None)

    def touch(self, row: int) -> None:
        super().touch(row)
        if row in self.fittings:
            self._stale.add(row)

    def follow_report(self, row: int, report: NodeResourceTopology | None) -> None:
        old = self._readings.get(row)
        if old is not None and old.report is report:
            return
        new = None
        self.faults.pop(row, None)
        try:
            new = _Reading(report) if report else None
        except ValueError as error:
            self.faults[row] = str(error)
        if (old and old.empty.layout) != (new and new.empty.layout):
            self._stacks = None
        if new is None:
            self._readings.pop(row, None)
        else:
            self._readings[row] = new
            self.unsettled.add(row)
        self.refit(row, new.empty if new else None)

    def vacant(self, row: int) -> ZoneRoom:
        self.settle(row)
        return self._readings[row].left

    def known_room(self, row: int) -> tuple[ZoneRoom, list[PodInfo]]:
        room, unknown = super().known_room(row)
        shares = (self.grant_of(pod, row) for pod in self.present(row))
        freed = self._readings[row].freed(list(filter(None, shares)))
        return ZoneRoom(room.layout, room.free + freed), unknown

    def share_out(self, row: int, wants: dict[PodInfo, ZoneWant]) -> None:
        reading = self._readings[row]
        shares = {pod: None if reading.is_new else self.grant_of(pod, row) for pod in wants}
        reading.is_new = False
        bound = [pod for pod in wants if pod.pod.spec.node_name and shares[pod] is None]
        for pod in sorted(bound, key=lambda pod: _likelihood(pod, wants[pod].kept)):
            shares[pod] = reading.find(wants[pod], is_running=pod.pod.status.phase == "Running")
        known = list(filter(None, shares.values()))
        room = ZoneRoom(reading.left.layout, reading.left.free + reading.freed(known))
        for share in known:
            room = room.less(share)
        for pod, want in wants.items():
            if shares[pod] is None and (predicted := room.grant(want)):
                shares[pod], room = predicted, room.less(predicted)
            self._note(pod, row, shares[pod])

    def _note(self, pod: PodInfo, row: int, share: Share | None) -> None:
        """A pod that finds no zone is refused by its kubelet, and takes nothing."""
        self.given[pod.uid] = Given(self.cluster.names[row], share or Share())

    def _new_stacks(self) -> dict[Layout, Stack]:
        by_layout: dict[Layout, list[int]] = {}
        for row, fitting in sorted(self.fittings.items()):
            by_layout.setdefault(fitting.layout, []).append(row)
        return {
            layout: Stack(layout, np.array(rows), np.stack([self.fittings[r].free for r in rows]))
            for layout, rows in by_layout.items()
        }


def _likelihood(pod: PodInfo, kept: Amounts) -> tuple[bool, int]:
    """Pods that a report is most likely to show come first."""
    return pod.pod.status.phase != "Running", -kept.get(CPU, 0)
