"""Compares whole plans that evict, and keeps the cheapest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.engine.cache.shape import PodInfo
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.closeness import in_topology_order, rank_of
from moorage.engine.placement.planner.evicting_room import EvictingRoom
from moorage.engine.placement.planner.evictions import Eviction
from moorage.engine.placement.planner.harm import Cost, Victim
from moorage.engine.placement.planner.parts import Batch
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.proposal import Seat
from moorage.engine.quotas.tree import Allowance

_NODES_READ = (
    10  # for a quota's shortfall, at least; and until it can be met twice at no special cost
)


@dataclass(slots=True)
class Outcome:
    cost: Cost
    seats: list[Seat]
    evictions: list[Eviction]
    is_twofold: bool  # some victims were chosen for a node, and then others for a quota


class LeastHarm:
    def __init__(self, room: EvictingRoom, accepts: Callable[[Sequence[Seat]], bool]) -> None:
        """`accepts` has the last word, with the victims gone and the members seated."""
        self.best: Outcome | None = None
        self._room = room
        self._cluster = room.cluster
        self._evictions = room.evictions
        self._accepts = accepts

    def consider(self) -> None:
        """Finish the arrangement in the plan, and keep it if it is the cheapest. It is undone."""
        room, before = self._room, self._room.plan.checkpoint()
        for_nodes = len(self._evictions.made)
        if all(map(self._free_quota, self._last_batches())) and room.seats_hold():
            by_row: dict[int, set[PodSet]] = {}
            for seat, batch in zip(room.seats, room.batches, strict=True):
                by_row.setdefault(seat.row, set()).add(batch.pod_set)
            needed = self._evictions.needed(lambda e: self._has_room(e, by_row), self._fits_with)
            cost = self._evictions.cost_of(needed)
            if (self.best is None or cost < self.best.cost) and self._is_entitled(needed):
                seats = self._seats(needed)
                if self._accepts(seats):
                    is_twofold = 0 < for_nodes < len(self._evictions.made)
                    self.best, room.ceiling = Outcome(cost, seats, needed, is_twofold), cost
        room.plan.roll_back(before)

    def _last_batches(self) -> list[Batch]:
        """One for each pod set: a quota that admits its last member has admitted the others."""
        return list({batch.pod_set: batch for batch in self._room.batches}.values())

    def _free_quota(self, batch: Batch) -> bool:
        """Evict, on any node, what the member's quotas still lack."""
        room, pod_set, pod = self._room, batch.pod_set, _last_of(batch)
        with Plan(self._cluster) as aside:
            aside.remove(pod)
            while denial := pod_set.profile.admit([pod], without_terminating=True):
                short = {
                    allowance: -left
                    for source in pod_set.profile.quota_sources
                    for allowance, left in source.headroom(pod).items()
                    if left < 0
                }
                if denial.unresolvable or not short or pod_set not in room.victims:
                    return False
                if not self._evict_for(batch, short):
                    return False
        return True

    def _evict_for(self, batch: Batch, short: dict[Allowance, int]) -> bool:
        """False if it is no use trying again."""
        room, evictions = self._room, self._evictions
        request = room.request(batch, {name for _, name in short}, is_seated=True)
        gives = dict(self._givers(batch, short))
        candidates = evictions.candidates(request.victims, [victim.pod for victim in gives])
        options = evictions.options(
            request.victims, candidates, [gives[each] for each in candidates], tuple(short.values())
        )
        options.sort(key=lambda option: evictions.cost.plus(option.cost))
        return any(evictions.make(option, request) for option in options)

    def _givers(
        self, batch: Batch, short: dict[Allowance, int]
    ) -> Iterator[tuple[Victim, tuple[int, ...]]]:
        """The pods that may go and are charged to those limits, from the likeliest nodes."""
        room, evictions, pod_set = self._room, self._evictions, batch.pod_set
        request = room.request(batch, {name for _, name in short}, is_seated=True)
        left = np.array(list(short.values()), np.float64) * 2
        for read, row in enumerate(room.estimates[pod_set].likeliest()):
            if read >= _NODES_READ and left.max() <= 0:
                return
            self._cluster.time_limit.check()
            for victim in evictions.candidates(request.victims, self._cluster.pods[row].values()):
                charges = dict.fromkeys(short, 0)
                # Quotas count a pod that is leaving as gone already.
                for source in pod_set.profile.quota_sources if victim.cost.pods else ():
                    charges.update(c for c in source.charges(victim.pod) if c[0] in short)
                if any(charges.values()) and evictions.may_go(victim, request):
                    harm = evictions.harm
                    if harm.goes_alone(victim) and not harm.breaks_a_budget(victim):
                        left -= list(charges.values())
                    yield victim, tuple(charges.values())

    def _has_room(self, eviction: Eviction, by_row: dict[int, set[PodSet]]) -> bool:
        """Whether the members would have room with its pods back. That spares the filters."""
        returning: dict[tuple[int, str], int] = {}
        for victim, node in zip(eviction.loss.victims, eviction.nodes, strict=True):
            row, requests = self._cluster.rows.get(node, -1), victim.pod.shape.requests
            for pod_set in by_row.get(row, ()):
                for name, _ in pod_set.needs:
                    amount = returning.get((row, name), 0) + requests.get(name, 0)
                    if amount > self._room.spare(pod_set, name, row):
                        return False
            for name, amount in requests.items() if row in by_row else ():
                returning[row, name] = returning.get((row, name), 0) + amount
        return True

    def _fits_with(self, eviction: Eviction) -> bool:
        """With its pods back."""
        is_admitted = all(self._is_admitted(batch) for batch in self._last_batches())
        return is_admitted and self._room.seats_hold(eviction)

    def _is_admitted(self, batch: Batch) -> bool:
        pod, profile = _last_of(batch), batch.pod_set.profile
        with Plan(self._cluster) as aside:
            aside.remove(pod)
            if profile.admit([pod], without_terminating=True):
                return False
            is_claimant = any(each.grounds.needs_entitlement for each in self._evictions.made)
            # A launcher may request nothing that its gang's quota names.
            return not is_claimant or profile.is_entitled([pod]) is not False

    def _is_entitled(self, needed: Sequence[Eviction]) -> bool:
        """False if the gang reclaims, but with all its members is past its guaranteed share."""
        is_claimant = any(each.grounds.needs_entitlement for each in needed)
        return not is_claimant or all(map(self._is_admitted, self._last_batches()))

    def _seats(self, evictions: Sequence[Eviction]) -> list[Seat]:
        """Copies of the plan's, with their victims. Neighbouring ranks get neighbouring nodes."""
        room = self._room
        seats = {seat.entry.pod: Seat(seat.entry, seat.row) for seat in room.seats}
        for each in evictions:
            seat = seats[each.member]
            seat.victims = [*seat.victims, *(victim.pod for victim in each.loss.victims)]
            seat.grounds = seat.grounds or each.grounds
        for batch in dict.fromkeys(room.batches):
            locality = batch.part.nearest_locality
            if locality and batch.seated > 1:
                members = sorted(batch.members[: batch.seated], key=lambda e: rank_of(e.pod))
                by_row: dict[int, list[Seat]] = {}
                for entry in members:
                    by_row.setdefault(seats[entry.pod].row, []).append(seats[entry.pod])
                rows = in_topology_order(self._cluster, locality.domains, by_row)
                for entry, seat in zip(members, (s for r in rows for s in by_row[r]), strict=True):
                    seat.entry = entry
        return list(seats.values())


def _last_of(batch: Batch) -> PodInfo:
    return batch.members[batch.seated - 1].pod
