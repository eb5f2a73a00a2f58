"""What is free in each zone of each node: its report, corrected for pods that came or went."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from moorage.api.meta import parse_time
from moorage.api.requests import CPU
from moorage.api.resource_topology import RESOURCE_TOPOLOGIES, NodeResourceTopology
from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.plugins.resource_topology.reading import Reading
from moorage.plugins.resource_topology.want import ZoneWant, zone_want
from moorage.plugins.resource_topology.zones import FITS, Layout, ZoneRoom, align
from moorage.plugins.volcano.devices.node_parts import Given
from moorage.plugins.volcano.devices.numa.reported import ReportedLedger

_LONGEST_LAG = 180  # seconds; exporters report every minute by default
_RECHECK_EVERY = 30


@dataclass(eq=False)
class Stack:
    """The zones of all nodes of one layout, as arrays by node, zone and resource."""

    layout: Layout
    rows: RowList
    empty: Ints
    free: Ints = field(init=False)

    def __post_init__(self) -> None:
        self.free = np.zeros_like(self.empty)


class ZoneLedger(ReportedLedger[ZoneWant, Ints, ZoneRoom]):
    """A pod's grant is what it uses beyond the report. It has none while its zone is unknown."""

    kinds = RESOURCE_TOPOLOGIES

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # All by row. `stacks` brings the sets up to date.
        self.faults: dict[int, str] = {}  # why its report cannot be read
        self.lagging: set[int] = set()  # its report still includes pods that have gone
        self._doubted: dict[int, dict[ZoneWant, bool]] = {}  # with the answers of `fitting_anyway`
        self._readings: dict[int, Reading] = {}
        self._former: dict[int, Reading | None] = {}  # the last reading, until `share_out`
        self._stale: set[int] = set()  # out of date in the stacks
        self._stacks: dict[Layout, Stack] | None = None
        self._next_recheck = 0.0
        self._placed: set[str] = set()  # UIDs of the pods that this scheduler placed

    def want_of(self, shape: Shape) -> ZoneWant | None:
        return shape.derived(zone_want)

    def stacks(self) -> Iterable[Stack]:
        """Callers must not change them. Where pods' zones are unknown, `free` is the worst case."""
        self._recheck_the_unshown()
        if self._stacks is None:
            self._stacks, self._stale = self._new_stacks(), set(self.fittings)
        limit = self.cluster.time_limit
        with limit.excused():  # this work is not charged to the pod that happens to ask
            while self._stale:
                limit.check()
                row = self._stale.pop()
                stack = self._stacks[self.fittings[row].layout]
                index = stack.rows.searchsorted(row)
                stack.free[index] = np.maximum(self._refresh(row), 0)
                stack.empty[index] = self.fittings[row].free
        return limit.each(self._stacks.values())

    def fitting_anyway(self, want: ZoneWant, rows: RowList) -> list[int]:
        """Of the rows full in `stacks`, those where the pod fits in every possible case."""
        doubted = self._doubted.keys() & rows.tolist() if self._doubted else ()
        for row in self.cluster.time_limit.each(doubted):
            if want not in self._doubted[row]:
                failed, _ = align(self.fittings[row].layout, self._outcomes(row, want), want)
                self._doubted[row] = {want: bool((failed == FITS).all())}
        return [row for row in doubted if self._doubted[row][want]]

    def take(self, pod: PodInfo, want: ZoneWant, row: int) -> None:
        """Predict the kubelet's choice of zone. It knows nothing of nominated pods."""
        self.settle(row)
        self._placed.add(pod.uid)
        if not self._is_in_doubt(row):
            room = ZoneRoom(self.fittings[row].layout, self._outcomes(row)[0])
            self._note(pod, row, room.grant(want))

    def take_back(self, pod: PodInfo) -> None:
        self._placed.discard(pod.uid)
        super().take_back(pod)

    def touch(self, row: int) -> None:
        super().touch(row)
        self._doubted.pop(row, None)
        self.lagging.discard(row)
        if row in self.fittings:
            self._stale.add(row)

    def follow_report(self, row: int, report: NodeResourceTopology | None) -> None:
        old = self._readings.get(row)
        if old is not None and old.report is report:
            return
        new = None
        self.faults.pop(row, None)
        try:
            new = Reading(report) if report else None
        except ValueError as error:
            if report and report.is_single_zone:  # any other kubelet refuses no pod
                self.faults[row] = str(error)
        if (old and old.empty.layout) != (new and new.empty.layout):
            self._stacks = None
        if new is None:
            self._readings.pop(row, None)
            self._former.pop(row, None)
            self.unsettled.discard(row)
        else:
            self._former.setdefault(row, old)
            self._readings[row] = new
            self.unsettled.add(row)
        self.refit(row, new.empty if new else None)

    def share_out(self, row: int, wants: dict[PodInfo, ZoneWant]) -> None:
        is_new = row in self._former
        reading, former = self._readings[row], self._former.pop(row, None)
        bound = [pod for pod in wants if pod.pod.spec.node_name and pod.uid not in reading.shown]
        for pod in sorted(bound, key=lambda pod: _likelihood(pod, wants[pod])):
            is_running, is_overdue = pod.pod.status.phase == "Running", self._is_overdue(pod)
            reading.find(pod.uid, wants[pod], is_running=is_running, is_overdue=is_overdue)
        uids = {pod.uid for pod in wants}
        if former and not former.ownerless.any():  # so what is ownerless now was a departed pod's
            for uid, share in former.shown.items():
                if uid not in uids and reading.ownerless.any():
                    reading.find(uid, share.want, is_running=False, is_overdue=False)
        departed = [uid for uid in reading.shown if uid not in uids and self._has_left(uid, row)]
        outcomes = reading.outcomes(departed, (), reading.layout.vector({}))
        room, unknown = ZoneRoom(reading.layout, outcomes[0]), []
        for pod in wants:
            if pod.uid in reading.shown:
                self._note(pod, row, None)
            elif is_new or (grant := self.grant_of(pod, row)) is None:
                self.given.pop(pod.uid, None)
                unknown.append(pod)
            else:
                room = room.less(grant)
        for pod in unknown if len(outcomes) == 1 else ():
            room = room.less(self._note(pod, row, room.grant(wants[pod])))

    def _note(self, pod: PodInfo, row: int, grant: Ints | None) -> Ints:
        """A pod that finds no zone is refused by its kubelet, and takes nothing."""
        grant = np.zeros_like(self.fittings[row].free) if grant is None else grant
        self.given[pod.uid] = Given(self.cluster.names[row], grant)
        return grant

    def _has_left(self, uid: str, row: int) -> bool:
        return uid not in self.cluster.pods[row] and uid not in self.cluster.lifted

    def _absent(self, row: int) -> tuple[list[str], list[str]]:
        """The pods in the report that have departed, and those that only a trial has removed."""
        present = {pod.uid for pod in self.present(row)}
        absent = [uid for uid in self._readings[row].shown if uid not in present]
        departed = [uid for uid in absent if self._has_left(uid, row)]
        return departed, [uid for uid in absent if not self._has_left(uid, row)]

    def _is_in_doubt(self, row: int) -> bool:
        departed, victims = self._absent(row)
        return self._readings[row].is_in_doubt(departed + victims)

    def _outcomes(self, row: int, want: ZoneWant | None = None) -> Ints:
        """What is free, for each way in which the absent pods could lie in the zones."""
        reading, grants, later = self._readings[row], [], []
        layout = reading.layout
        for pod in self.present(row):
            if (grant := self.grant_of(pod, row)) is not None:
                grants.append(grant)
            elif (other := self.want_of(pod.shape)) and reading.empty.grant(other) is not None:
                later.append(other)
        granted = sum(grants, np.zeros_like(reading.left.free))
        asked = sum((layout.vector(each.kept) for each in later), granted.sum(axis=0))
        asked += layout.vector(want.pod.asked if want else {})
        free = reading.outcomes(*self._absent(row), asked) - granted
        for other in later:
            failed, kept = align(layout, free, other)
            free -= kept * (failed == FITS)[:, None, None]
            if layout.is_single_zone:
                free[failed != FITS] = 0  # that pod is waiting, and gets any room first
        return free

    def _refresh(self, row: int) -> Ints:
        self.settle(row)
        reading = self._readings[row]
        if self._is_in_doubt(row):
            self._doubted[row] = {}
        # A report need not change when a pod takes the place of one of its size.
        unshown = (p for p in self.cluster.pods[row].values() if p.uid not in reading.shown)
        wants = filter(None, (self.want_of(pod.shape) for pod in unshown))
        replaced = sum(reading.layout.vector(want.kept) for want in wants)
        if reading.ownerless.any() or (reading.total(self._absent(row)[0]) > replaced).any():
            self.lagging.add(row)
        least: Ints = self._outcomes(row).min(axis=0)
        return least

    def _is_overdue(self, pod: PodInfo) -> bool:
        """Whether a report would show the pod by now, if its kubelet had set anything aside."""
        status = pod.pod.status
        if pod.uid in self._placed and not status.container_statuses:
            return False  # no kubelet has it yet; in a simulation, none ever will
        try:
            return parse_time(status.start_time) + _LONGEST_LAG < self.cluster.now()
        except ValueError:
            return status.phase == "Running"

    def _recheck_the_unshown(self) -> None:
        """Look for pods that have become overdue, since no event announces that."""
        if (now := self.cluster.now()) < self._next_recheck or self.cluster.lifted:
            return
        self._next_recheck = now + _RECHECK_EVERY
        self._placed &= self.cluster.pod_rows.keys()
        for row, reading in self._readings.items():
            if any(p.uid not in reading.shown and self._is_overdue(p) for p in self.present(row)):
                self.unsettled.add(row)
                self.touch(row)

    def _new_stacks(self) -> dict[Layout, Stack]:
        by_layout: dict[Layout, list[int]] = {}
        for row, fitting in sorted(self.fittings.items()):
            by_layout.setdefault(fitting.layout, []).append(row)
        return {
            layout: Stack(layout, np.array(rows), np.stack([self.fittings[r].free for r in rows]))
            for layout, rows in by_layout.items()
        }


def _likelihood(pod: PodInfo, want: ZoneWant) -> tuple[bool, bool, int]:
    """Pods that a report is most likely to show come first."""
    return pod.pod.status.phase != "Running", pod.shape.terminating, -want.kept.get(CPU, 0)
