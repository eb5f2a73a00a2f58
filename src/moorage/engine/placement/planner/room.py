"""The room that a search may use. It offers nodes for a member, and seats it in the plan."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from moorage.engine.cache.arrays import ALL_ROWS, Floats, Ints, Mask, RowList, Rows
from moorage.engine.cache.row_caches import RowCache
from moorage.engine.framework.filtering import Filtering
from moorage.engine.framework.status import PodError
from moorage.engine.gangs.demand import Demand, Locality
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.counting import Count, copies_that_fit
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.proposal import Seat
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod

W = TypeVar("W")


class Choice(NamedTuple, Generic[W]):
    row: int
    alike: RowList | int  # the nodes that need no trying once this one has been
    ways: Iterable[W]  # to make room there, best first


class Room(ABC, Generic[W]):
    """All that it changes is undone by the plan. `W` is a way to make room on a node."""

    tries_preferred_domains = True

    def __init__(self, state: EngineState, plan: Plan, root: Part) -> None:
        self.state = state
        self.cluster = state.cluster
        self.plan = plan
        self.root = root
        self.seats: list[Seat] = []
        self.batches: list[Batch] = []  # of each seat
        self.errors: list[PodError] = []  # about members that were passed over for them
        self.is_tight = False  # whether to fill nodes, instead of going by their scores
        self.changes = 0  # rises whenever a member is seated, or that is undone
        self._on_row = defaultdict[PodSet, Ints](lambda: np.zeros(self.cluster.size, np.int64))
        self._copies = self._new_cache()

    @abstractmethod
    def best(self, batch: Batch, nodes: Mask) -> bool:
        """Seat its next member on the best of these nodes. False if none will take it."""

    @abstractmethod
    def choices(self, batch: Batch, nodes: Mask) -> Iterator[Choice[W]]:
        """Everywhere that its next member might go, best first."""

    @abstractmethod
    def take(self, batch: Batch, row: int, way: W) -> bool:
        """Seat its next member. After False, the plan must be rolled back."""

    @abstractmethod
    def domain_keys(
        self, part: Part, locality: Locality, seats: Floats, counts: Sequence[Count]
    ) -> list[Any]:
        """`lexsort` keys that put the best domain for a part first."""

    @abstractmethod
    def open_to(self, pod_set: PodSet) -> Mask:
        """The nodes that might take its members, whatever room they have."""

    def free(self, pod_set: PodSet, resource: str, rows: Rows = ALL_ROWS) -> Any:
        """What its members can have with no more evictions."""
        free, kept = self.cluster.resources[resource].free, pod_set.kept.get(resource)
        if isinstance(rows, int):
            return free.item(rows) - (0 if kept is None else kept.item(rows))
        return free[rows] if kept is None else np.maximum(free[rows], 0) - kept[rows]

    def copies(self, pod_set: PodSet) -> Ints:
        return self._copies[pod_set]

    def most_by_node(self, pod_set: PodSet) -> Ints | None:
        return pod_set.ties.most

    def copies_on(self, pod_set: PodSet, row: int) -> int:
        copies: int = self.fitting(pod_set, row)
        return copies

    def most_alone(self, pod_set: PodSet, nodes: Mask) -> int:
        """How many of its members greedy seating finds room for, with no others."""
        before = self.plan.checkpoint()
        size = len(pod_set.members)
        batch = Batch(pod_set, Part(Demand("", size, ()), None), "", pod_set.members, wanted=size)
        while batch.left and self.best(batch, nodes):
            self.cluster.time_limit.check()
        most = batch.seated
        self.plan.roll_back(before)
        return most

    def filtered(self, filters: Filtering, member: QueuedPod, nodes: Mask) -> Mask:
        try:
            return self.state.nominated_pods.fit(member.pod, filters, nodes).feasible
        except PodError as error:
            self.errors.append(error)
            return np.zeros_like(nodes)

    def seat(self, batch: Batch, row: int) -> Seat:
        entry, before = batch.next, self.plan.checkpoint()
        try:
            seat = Seat(entry, row, self.plan.place(entry.pod, row, entry.profile))
        except PodError:
            self.plan.roll_back(before)
            raise
        self.seats.append(seat)
        self.batches.append(batch)
        self._count(batch, row, 1)
        self.plan.on_roll_back(partial(self._unseat, batch, row))
        return seat

    def _unseat(self, batch: Batch, row: int) -> None:
        del self.seats[-1], self.batches[-1]
        self._count(batch, row, -1)

    def _count(self, batch: Batch, row: int, sign: int) -> None:
        batch.seated += sign
        self.changes += 1
        batch.part.count(batch.role, sign)
        if batch.pod_set.is_limited:
            self._on_row[batch.pod_set][row] += sign

    def fitting(
        self, pod_set: PodSet, rows: Rows, free: Callable[[PodSet, str, Rows], Any] | None = None
    ) -> Any:
        """How many of its members these nodes could take, by default in what is `free`."""
        room = {name: (free or self.free)(pod_set, name, rows) for name, _ in pod_set.needs}
        nodes = self.open_to(pod_set)
        most: Any = pod_set.most_per_node
        if pod_set.is_limited:
            limits = np.minimum(
                most if (limits := self.most_by_node(pod_set)) is None else limits[rows], most
            )
            most = limits - self._on_row[pod_set][rows]
        allowed = (nodes.item(rows) if isinstance(rows, int) else nodes[rows]) * most
        return copies_that_fit(
            pod_set.needs, room, int(allowed) if isinstance(rows, int) else allowed
        )

    def _new_cache(self) -> RowCache[PodSet]:
        return RowCache(self.cluster.row_log, self.fitting, keeps_all=True)
