"""Upper bounds by counting. They rule out a domain, or a whole gang, with no filter run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Protocol

import numpy as np

from moorage.api.quantity import INT64_MAX
from moorage.engine.cache.arrays import Floats, Ints, Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.gangs.demand import Locality
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.placement.planner.pod_sets import Needs, PodSet

_ROUNDING = 1e-9
Total = Callable[[Any], Any]  # adds up an array by row: in all, or by domain


class Capacity(Protocol):
    def copies(self, pod_set: PodSet) -> Ints:
        """At most how many more of its members each node could take."""

    def free(self, pod_set: PodSet, resource: str) -> Ints:
        """At most how much of a resource each node has for them."""


class AfterEnds(ABC):
    """The capacity once some pods have ended. A subclass says what is free then."""

    def __init__(self, cluster: Cluster) -> None:
        self._resources = cluster.resources
        self._copies: dict[PodSet, Ints] = {}

    def copies(self, pod_set: PodSet) -> Ints:
        if pod_set not in self._copies:
            room = {name: self.free(pod_set, name) for name, _ in pod_set.needs}
            most = pod_set.lasting * pod_set.most_per_node
            self._copies[pod_set] = copies_that_fit(pod_set.needs, room, most)
        return self._copies[pod_set]

    @abstractmethod
    def free(self, pod_set: PodSet, resource: str) -> Ints: ...


class EmptyNodes(AfterEnds):
    """The capacity if every other pod had ended."""

    def free(self, pod_set: PodSet, resource: str) -> Ints:
        return self._resources[resource].ceiling


def copies_that_fit(needs: Needs, room: Mapping[str, Any], most: Any) -> Any:
    """For one node or many. `most` is the limit whatever the resources."""
    if isinstance(most, int):
        return max(min([most, *[room[name] // request for name, request in needs]]), 0)
    for name, request in needs:
        np.minimum(most, room[name] // request if request <= INT64_MAX else 0, out=most)
    return np.maximum(most, 0, out=most)


@dataclass(slots=True)
class Count:
    """For members of one size. `room` and `seats` are numbers, or arrays by domain."""

    left: int
    room: Any
    seats: Any  # how many of those that are left it could take
    pod_sets: list[PodSet]
    copies: Ints


@dataclass(slots=True)
class Counting:
    capacity: Capacity
    # The most that the filters let in, for the pod sets with which that has been tried.
    limits: dict[PodSet, int] = field(default_factory=dict)

    def counts(
        self, batches: Sequence[Batch], nodes: Mask, total: Total = np.add.reduce
    ) -> list[Count]:
        if len(batches) == 1 and not self.limits and batches[0].tried is None:  # the usual gang
            batch, inside = batches[0], batches[0].part.nodes
            copies = self.capacity.copies(batch.pod_set) * (
                nodes if inside is None else nodes & inside
            )
            room = total(copies)
            return [Count(batch.left, room, np.minimum(room, batch.left), [batch.pod_set], copies)]
        left: dict[tuple[PodSet, int, int], tuple[Batch, int]] = {}
        for batch in batches:
            if batch.left:
                key = (batch.pod_set, id(batch.tried), id(batch.part.nodes))
                left[key] = (batch, left.get(key, (batch, 0))[1] + batch.left)
        by_size: dict[Hashable, list[tuple[Batch, int, Ints]]] = {}
        for (pod_set, _, _), (batch, count) in left.items():
            own = nodes if batch.part.nodes is None else nodes & batch.part.nodes
            own = own if batch.tried is None else own & ~batch.tried
            size = pod_set if pod_set.is_limited else pod_set.needs
            by_size.setdefault(size, []).append((batch, count, self.capacity.copies(pod_set) * own))
        return [self._count(alike, batches, total) for alike in by_size.values()]

    def seats(
        self, part: Part, nodes: Mask, total: Total = np.add.reduce
    ) -> tuple[Any, list[Count]]:
        """At most how many more members it could seat, whatever its children's rules."""
        counts = self.counts(part.batches, nodes, total)
        seats = _seats(counts)
        if len(counts) > 1 and (missing := part.missing):
            seats = np.where(
                self._has_resources(counts, missing, total), seats, np.minimum(seats, missing - 1)
            )
        return seats, counts

    def by_domain(self, part: Part, locality: Locality, nodes: Mask) -> tuple[Floats, list[Count]]:
        seats, counts = self.seats(part, nodes, locality.domains.sums)
        return seats * locality.allowed, counts

    def could_be_whole(self, part: Part, nodes: Mask) -> bool:
        return self.most(part, nodes) >= 0

    def most(self, part: Part, nodes: Mask) -> int:
        """At most how many more members it could seat. Negative if it cannot become whole."""
        nodes = nodes if part.nodes is None else part.nodes
        most = int(self.seats(part, nodes)[0])
        for locality in part.localities if part.nodes is None else ():
            if locality.is_required:
                most = min(most, int(self.by_domain(part, locality, nodes)[0].max(initial=0)))
        for role, missing in part.roles.items() if part.roles_missing else ():
            if _seats(self.counts([b for b in part.batches if b.role == role], nodes)) < missing:
                return -1
        if part.children and most >= part.missing:
            whole, below = self.children(part, nodes)
            if whole < part.demand.min_children:
                return -1
            most = min(most, below + int(_seats(self.counts(part.own, nodes))))
        return most if most >= part.missing else -1

    def children(self, part: Part, nodes: Mask) -> tuple[int, int]:
        """At most how many of its children could be whole, and how many members they could add."""
        twins: dict[Hashable, list[Part]] = {}
        for child in part.children:
            is_untouched = child.nodes is None and not any(b.is_closed for b in child.batches)
            twins.setdefault(child.kind if is_untouched else child, []).append(child)
        whole = members = 0
        for alike in twins.values():
            child = alike[0]
            if (most := self.most(child, nodes)) >= 0:
                times = len(alike)
                if times > 1 and not child.is_whole:
                    times = min(times, self._times(child, nodes))
                whole, members = whole + times, members + times * most
            elif child.nodes is not None:  # it has begun, so it must be finished
                return -1, 0
        return whole, members

    def _times(self, part: Part, nodes: Mask) -> int:
        """At most how many parts like this one could be whole at once."""
        locality = next((each for each in part.localities if each.is_required), None)
        counts = self.counts(
            part.batches, nodes, locality.domains.sums if locality else np.add.reduce
        )
        missing = part.missing
        spare = sum(count.left for count in counts) - missing
        times: Any = sum(count.room for count in counts) // missing
        for count in counts:
            if count.left > spare:
                times = np.minimum(times, count.room // (count.left - spare))
        return int(times[locality.domains.widest(locality.allowed)].sum() if locality else times)

    def _count(
        self, alike: list[tuple[Batch, int, Ints]], batches: Sequence[Batch], total: Total
    ) -> Count:
        copies: Ints = reduce(np.maximum, [copies for _, _, copies in alike])
        pod_sets = list(dict.fromkeys(batch.pod_set for batch, _, _ in alike))
        left, room = sum(left for _, left, _ in alike), total(copies)
        if self.limits and all(each in self.limits for each in pod_sets):
            seated = sum(batch.seated for batch in batches if batch.pod_set in pod_sets)
            room = np.minimum(room, sum(map(self.limits.__getitem__, pod_sets)) - seated)
        seats = np.minimum(room, left)
        if len(alike) > 1:  # they share the room, and each may have only some of the nodes
            seats = np.minimum(seats, sum(np.minimum(total(own), n) for _, n, own in alike))
        return Count(left, room, seats, pod_sets, copies)

    def _has_resources(self, counts: list[Count], missing: int, total: Total) -> Any:
        """Whether each resource alone would do for the members that request least of it."""
        enough: Any = True
        requests = [dict(count.pod_sets[0].needs) for count in counts]
        for resource in dict.fromkeys(name for each in requests for name in each):
            asking = [
                (min(e.get(resource, 0), INT64_MAX), c)
                for e, c in zip(requests, counts, strict=True)
            ]
            asking.sort(key=lambda pair: pair[0])
            free, left, members, wanted = np.zeros_like(counts[0].copies), missing, 0, 0
            for request, count in asking:
                taken = min(count.left, left)
                left, members, wanted = (
                    left - taken,
                    members + taken * bool(request),
                    wanted + taken * request,
                )
                for pod_set in count.pod_sets if request else ():
                    own = self.capacity.free(pod_set, resource) * (count.copies > 0)
                    np.maximum(free, own, out=free)
            smallest = next(request for request, _ in asking if request)
            enough &= total(free.astype(np.float64)) >= wanted * (1 - _ROUNDING)
            enough &= total(np.minimum(free // smallest, missing)) >= members
        return enough


def _seats(counts: Sequence[Count]) -> Any:
    return sum(count.seats for count in counts)
