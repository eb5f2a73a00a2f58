"""Turns the engine's jobs, nodes and quotas into the numbers that a play counts with."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.node_selection import NodeSelection
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo, Shape, Template
from moorage.engine.framework.status import PodError
from moorage.engine.placement.arrivals import Arrival
from moorage.engine.placement.reservations.needs import Size, WaitingJob
from moorage.engine.placement.starts.placed import promised_pods
from moorage.engine.placement.starts.room import Amounts, Ask, PodSize, Room, Seats
from moorage.engine.placement.state import EngineState
from moorage.engine.quotas.tree import Allowance

_MOST_RESOURCES = 6
_MOST_SIZES_LOOKED_AT = 64


class Counts:
    """It counts only the resources and limits that these jobs may lack."""

    def __init__(self, state: EngineState, jobs: Sequence[WaitingJob]) -> None:
        self._state, self._cluster = state, state.cluster
        sizes = {size.key: size for job in jobs for size in job.need.sizes}.values()
        by_names = {tuple(name for name, _ in size.needs): size for size in sizes}.values()
        self.resources = _scarce(self._cluster, [*by_names, *sizes][:_MOST_SIZES_LOOKED_AT])
        self.limits: dict[Allowance, int] = {}  # their numbers
        self._left: list[int] = []
        self._limits_in: dict[str, list[Allowance]] = {}  # by namespace
        self._sizes: dict[Hashable, PodSize] = {}
        self._requests: dict[Template, Amounts] = {}
        self._charges: dict[Shape, Amounts] = {}
        sources = (source for job in jobs for source in job.profile.quota_sources)
        self._sources = list({type(source): source for source in sources}.values())
        kinds = {state.queue.line.alike(job): job for job in jobs if job.need.has_quota}
        for job in self._cluster.time_limit.each(kinds.values(), per_check=8):
            with suppress(PodError):
                self._note_limits(job)

    def room(self) -> Room:
        """As it is now, with no reservation."""
        free = [self._cluster.resources[name].free.tolist() for name in self.resources]
        room = Room(free, self._left.copy())
        room.add(self.seats(promised_pods(self._state)), (), -1)
        return room

    def ask(self, job: WaitingJob) -> Ask:
        pods, missing = [], job.need.missing
        for size in job.need.sizes:
            if count := min(size.count, missing):
                pods.append((self._size(dict(size.needs), size.nodes), count))
                missing -= count
        pods.sort(key=lambda pair: pair[0].requests, reverse=True)  # the largest are seated first
        return Ask(tuple(pods), self.charges(job.quorum) if job.need.has_quota else ())

    def ask_like(self, arrival: Arrival) -> Ask | None:
        """It has the limits of the waiting jobs in its namespace. Taints are left aside."""
        nodes = self._cluster.shared(NodeSelection).meeting(arrival.nodes) & self._cluster.usable
        size, members = self._size(arrival.requests, nodes), arrival.members
        charges = tuple(
            (self.limits[limit], amount * members)
            for limit in self._limits_in.get(arrival.namespace, ())
            if (amount := arrival.requests.get(limit[1]))
        )
        return Ask(((size, members),), charges) if size.requests or charges else None

    def seats(self, pods: Iterable[tuple[PodInfo, int]]) -> Seats:
        seats = []
        for pod, row in pods:
            if (requests := self._requests.get(template := pod.shape.template)) is None:
                requests = self._requests[template] = self._counted(template.requests)
            if requests:
                seats.append((row, requests, 1))
        return seats

    def charges(self, pods: Iterable[PodInfo]) -> Amounts:
        """A pod that is leaving has been given back already."""
        if not self.limits:
            return ()
        totals: dict[int, int] = {}
        for pod in pods:
            for limit, amount in () if self._cluster.is_leaving(pod) else self._charges_of(pod):
                totals[limit] = totals.get(limit, 0) + amount
        return tuple(totals.items())

    def _charges_of(self, pod: PodInfo) -> Amounts:
        if (charges := self._charges.get(pod.shape)) is None:
            charged = (pair for source in self._sources for pair in source.charges(pod))
            charges = tuple((self.limits[each], n) for each, n in charged if each in self.limits)
            self._charges[pod.shape] = charges
        return charges

    def _counted(self, requests: Mapping[str, int]) -> Amounts:
        amounts = ((n, requests.get(name, 0)) for n, name in enumerate(self.resources))
        return tuple((n, min(amount, LARGEST_SHIFT)) for n, amount in amounts if amount > 0)

    def _size(self, needs: Mapping[str, int], nodes: Mask) -> PodSize:
        requests = self._counted(needs)
        key = (requests, np.packbits(nodes).tobytes())
        return self._sizes.setdefault(key, PodSize(requests, nodes))

    def _note_limits(self, job: WaitingJob) -> None:
        pod, nominations = job.shortest, self._state.nominations
        for source in job.profile.quota_sources:
            headroom = source.headroom(pod)
            self._limits_in.setdefault(pod.shape.namespace, list(headroom))
            if headroom.keys() <= self.limits.keys():
                continue
            # The headroom is without the pod itself, and without what reservations keep from it.
            binding, back = nominations.binding(pod), Counter(dict(source.charges(pod)))
            for each in nominations:
                if each.precedence.window and each.precedence in binding and each.owner is not pod:
                    back.update(dict(source.charges(each.owner)))
            for limit, left in headroom.items():
                if limit not in self.limits:
                    self.limits[limit] = len(self._left)
                    self._left.append(left + back[limit])


def _scarce(cluster: Cluster, sizes: Sequence[Size]) -> list[str]:
    """The resources that most often run out first on a node, as it is now and when empty."""
    votes: Counter[str] = Counter()
    for size in filter(lambda each: each.needs, sizes):
        names = [name for name, _ in size.needs]
        requests = np.array([[float(min(n, LARGEST_SHIFT)) or 1.0] for _, n in size.needs])
        columns = [cluster.resources[name] for name in names]
        for amounts in ([c.free for c in columns], [c.ceiling for c in columns]):
            first = (np.array(amounts)[:, size.nodes] / requests).argmin(axis=0)
            votes.update(dict(zip(names, np.bincount(first).tolist(), strict=False)))
    return [name for name, count in votes.most_common(_MOST_RESOURCES) if count]
