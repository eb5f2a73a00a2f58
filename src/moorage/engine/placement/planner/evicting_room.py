"""Room that evictions could make."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from moorage.api.amounts import add_to, beyond
from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.arrays import ALL_ROWS, Floats, Ints, Mask, Rows
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.victims import NO_PRIORITY, Victims
from moorage.engine.gangs.demand import Locality
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.blockers import Blockers
from moorage.engine.placement.planner.cheapest_nodes import Allowance, CheapestNodes, Priced
from moorage.engine.placement.planner.counting import Count
from moorage.engine.placement.planner.estimates import Estimates, Price
from moorage.engine.placement.planner.evictions import Eviction, Evictions, Option, Request
from moorage.engine.placement.planner.harm import Cost, Loss, Victim
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.planner.room import Choice, Room
from moorage.engine.placement.state import EngineState

_NODES_COMPARED_PER_MEMBER = 4
_NODES_SEARCHED = 32  # for one member, when backtracking
_SEATS_RECHECKED = 16
_NO_EVICTION = Option((), (), Cost())


class EvictingRoom(Room[Option]):
    tries_preferred_domains = False  # a preference is no reason to evict

    def __init__(
        self, state: EngineState, plan: Plan, root: Part, victims: Mapping[PodSet, Victims]
    ) -> None:
        """A pod set with no `victims` has only the room that is free, or that others make."""
        super().__init__(state, plan, root)
        self.evictions = Evictions(self.cluster, plan)
        self.victims = victims
        self.wanted: Amounts = {}  # by the members that are to be seated
        self.is_over_quota = False
        self.ceiling: Cost | None = None  # what a plan must cost less than
        # What an earlier plan showed to be unavoidable, so that it costs nothing to choose.
        self.lowest_priority = NO_PRIORITY
        self.lost_gangs: set[Gang] = set()
        pod_sets = dict.fromkeys(batch.pod_set for batch in root.batches)
        self.blockers = {
            each: Blockers(self, each, self.evictions, victims.get(each)) for each in pod_sets
        }
        self.estimates: dict[PodSet, Estimates] = {}
        by_size: dict[object, Estimates] = {}
        for each in self.cluster.time_limit.each(pod_sets, per_check=1):
            own = victims.get(each)
            if (size := (own or each, each.needs)) not in by_size:
                spare = {name: self.spare(each, name) for name, _ in each.needs}
                by_size[size] = Estimates(self.cluster, self.evictions.harm, each, own, spare)
            self.estimates[each] = by_size[size]
        self.victim_count = max(int(each.occupied.sum()) for each in by_size.values())
        self._has_needy = any(each.is_needy for each in pod_sets)
        self._nodes_compared = max((each.nodes_compared for each in victims.values()), default=1)
        self._allowance = Allowance(0)
        self._seated: dict[str, Ints] = {}  # by row, what the seated members request
        self._requests: Amounts = {}  # the same in all
        self._open: tuple[object, dict[Hashable, bool]] = (None, {})  # by kind of victim
        self._shut: Victim | None = None  # the last whose kind was not open
        self._cheapest: dict[tuple[PodSet, int], CheapestNodes] = {}

    def open_to(self, pod_set: PodSet) -> Mask:
        return self.blockers[pod_set].nodes

    def most_by_node(self, pod_set: PodSet) -> Ints | None:
        return None if pod_set.ties.evictions_raise_most else pod_set.ties.most

    def spare(self, pod_set: PodSet, resource: str, rows: Rows = ALL_ROWS) -> Any:
        """What its members can have with no more evictions."""
        return super().free(pod_set, resource, rows)

    def free(self, pod_set: PodSet, resource: str, rows: Rows = ALL_ROWS) -> Any:
        if (most := self.estimates[pod_set].most.get(resource)) is None:
            return self.spare(pod_set, resource, rows)
        seated, spare = self._seated.get(resource), self.spare(pod_set, resource, rows)
        most = most[rows] if seated is None else most[rows] - seated[rows]
        return max(int(most), spare) if isinstance(rows, int) else np.maximum(most, spare)

    def best(self, batch: Batch, nodes: Mask) -> bool:
        key = (batch.pod_set, id(nodes))
        if not self.seats:
            self._allowance.left = self._nodes_compared
        self._allowance.left = max(self._allowance.left, 0) + _NODES_COMPARED_PER_MEMBER
        if (cheapest := self._cheapest.get(key)) is None:
            unread, limit = self._lowest_prices(batch, nodes), self.cluster.time_limit
            cheapest = self._cheapest[key] = CheapestNodes(nodes, unread, self._allowance, limit)
            self.plan.on_roll_back(partial(self._cheapest.__delitem__, key))
        if batch.pod_set.ties.opens and cheapest.closed:
            is_open = self.blockers[batch.pod_set].passing(batch.next)
            cheapest.reopen(filter(is_open.item, cheapest.closed))
            cheapest.closed = [row for row in cheapest.closed if not is_open[row]]
        pricing, evictions = _Pricing(self, batch, cheapest), self.evictions
        # What was refused before the last eviction may be allowed now.
        earlier = len(cheapest.closed) if evictions.refusals and evictions.made else 0
        has_opened = earlier and self._shut and self.is_open(batch, self._shut)
        if not has_opened and cheapest.take(pricing):
            return True
        if not earlier:
            return False
        self._shut = None
        evictions.forgive()
        cheapest.reopen(cheapest.closed[:earlier])
        del cheapest.closed[:earlier]
        return cheapest.take(pricing)

    def choices(self, batch: Batch, nodes: Mask) -> Iterator[Choice[Option]]:
        unread = self._lowest_prices(batch, nodes)
        while some := list(islice(unread, min(self._nodes_compared, _NODES_SEARCHED))):
            priced: list[tuple[Cost, int, Choice[Option]]] = []
            for _, row in some:
                ways = self._ways(batch, row)
                best = self.evictions.cost.plus(ways[0].cost) if ways else Cost()
                priced.append(
                    (best, len(priced), Choice(row, row, self._in_turn(batch, row, ways)))
                )
            yield from (choice for _, _, choice in sorted(priced))
            if self.ceiling is not None:  # more nodes are read only for want of any plan
                return

    def take(self, batch: Batch, row: int, way: Option) -> bool:
        pod_set, member = batch.pod_set, batch.next
        if not self._is_worth_it(way.cost):
            return False
        if way.losses and not self.evictions.make(
            way, self.request(batch, self._short(pod_set, row))
        ):
            return False
        if self._short(pod_set, row) or not self.blockers[pod_set].passes(member, row):
            return False
        # It may have evicted a pod that an earlier member needs. Large gangs find out at the end.
        if way.losses and len(self.seats) < _SEATS_RECHECKED and not self.seats_hold():
            return False
        self.seat(batch, row)
        self._count_seated(member.pod.shape.requests, row, 1)
        self.plan.on_roll_back(partial(self._count_seated, member.pod.shape.requests, row, -1))
        return True

    def domain_keys(
        self, part: Part, locality: Locality, seats: Floats, counts: Sequence[Count]
    ) -> list[Any]:
        """By a guess at the cost of each domain's cheapest seats, for the largest members."""
        largest = max(counts, key=lambda count: sorted(count.pod_sets[0].needs))
        pod_set, domains = largest.pod_sets[0], locality.domains
        idle = self.fitting(pod_set, ALL_ROWS, self.spare) * (largest.copies > 0)
        missing = min(largest.left, max(part.missing, 1)) - domains.sums(idle)
        room = np.maximum(largest.copies - idle, 0)
        return [
            largest.room,
            domains.tiers,
            *self.estimates[pod_set].domain_keys(domains, room, missing),
        ]

    def request(
        self, batch: Batch, at_stake: Collection[str], *, is_seated: bool = False
    ) -> Request:
        """For its next member, or its last. With nothing `at_stake`, all its requests are."""
        pod_set = batch.pod_set
        pod = (batch.members[batch.seated - 1] if is_seated else batch.next).pod
        lacking = set(at_stake)
        for source in pod_set.profile.quota_sources if self.is_over_quota else ():
            lacking.update(name for (_, name), left in source.headroom(pod).items() if left < 0)
        rest = {} if is_seated else beyond(beyond(self.wanted, self._requests), pod.shape.requests)
        return Request(
            self.victims[pod_set], pod, rest, lacking - {PODS} or set(pod.shape.requests)
        )

    def seats_hold(self, returned: Eviction | None = None) -> bool:
        """Whether the seated members pass the filters again, in turn.

        A later member's victim may be one that an earlier needs, and one put back may repel it.
        """
        names = self.cluster.names
        if not (returned or self._has_needy):
            return True
        seats = list(zip(self.seats, (batch.pod_set for batch in self.batches), strict=True))
        if returned and not self._has_needy:
            shapes, nodes = [each.pod.shape for each in returned.loss.victims], set(returned.nodes)
            seeing = {
                s for s in self.blockers if any(s.profile.depends_on_pod(s.pod, e) for e in shapes)
            }
            seats = [(seat, s) for seat, s in seats if s in seeing or names[seat.row] in nodes]
        with Plan(self.cluster) as again:
            for seat, _ in seats:
                again.remove(seat.entry.pod)
            for seat, pod_set in seats:
                if not self.blockers[pod_set].passes(seat.entry, seat.row):
                    return False
                again.add(seat.entry.pod, names[seat.row])
        return True

    def options(self, batch: Batch, row: int, *, are_few: bool = False) -> list[Option]:
        pod_set = batch.pod_set
        if not self.copies_on(pod_set, row):
            return []
        if (blockers := self.blockers[pod_set].on(batch.next, row)) is None:
            return []
        short, here = self._short(pod_set, row), self.cluster.pods[row]
        for victim in blockers:
            if victim.pod.uid in here:
                short = beyond(short, victim.pod.shape.requests)
        if not (short or blockers):
            return [_NO_EVICTION]
        if (victims := self.victims.get(pod_set)) is None:
            return []
        candidates = self.evictions.candidates(victims, here.values()) if short else []
        candidates = [each for each in candidates if each not in blockers]
        if self.evictions.refusals:  # there may be thousands more, which need no vote each
            candidates = [each for each in candidates if self.is_open(batch, each)]
        gives = [tuple([v.pod.shape.requests.get(name, 0) for name in short]) for v in candidates]
        return self.evictions.options(
            victims, candidates, gives, tuple(short.values()), blockers, are_few=are_few
        )

    def is_open(self, batch: Batch, victim: Victim | None) -> bool:
        """False if the vote would refuse all pods of its kind. With None, of every kind."""
        as_of = (batch.pod_set, self.changes, len(self.evictions.made))
        if self._open[0] != as_of:
            self._open = (as_of, {})
        known, kind = self._open[1], victim.kind if victim else "any"
        if kind not in known and batch.pod_set in self.victims:
            victims, member, rest, _ = self.request(batch, ())
            known[kind] = (
                victims.is_open(member, rest, victim.pod)
                if victim
                else victims.has_any(member, rest)
            )
            if victim and not known[kind]:
                self._shut = victim
        return known.get(kind, True)

    def _ways(self, batch: Batch, row: int) -> list[Option]:
        options = [each for each in self.options(batch, row) if self._is_worth_it(each.cost)]
        return sorted(options, key=lambda option: self.evictions.cost.plus(option.cost))

    def _in_turn(self, batch: Batch, row: int, ways: list[Option]) -> Iterator[Option]:
        """A pod that a vote refuses may have stood for another like it."""
        tried = set()
        while ways:
            way, refusals = ways.pop(0), self.evictions.refusals
            tried.add(frozenset(way.chosen))
            yield way
            if self.evictions.refusals > refusals:
                ways = [
                    each for each in self._ways(batch, row) if frozenset(each.chosen) not in tried
                ]

    def _lowest_prices(self, batch: Batch, nodes: Mask) -> Iterator[tuple[Price, int]]:
        pod_set = batch.pod_set
        copies, idle = self.copies(pod_set), self.fitting(pod_set, ALL_ROWS, self.spare)
        rows = (nodes & (copies > 0)).nonzero()[0]
        # So that equal nodes share the evictions.
        rows = np.roll(rows, self.state.random.randrange(len(rows) + 1))
        copies, is_busy = copies.take(rows), idle.take(rows) == 0
        seats, ties = (
            np.minimum(copies, max(self.root.missing, 1)),
            copies if self.is_tight else -copies,
        )
        return self.estimates[pod_set].lowest_prices(
            rows, is_busy, seats, self.lowest_priority, ties
        )

    def _short(self, pod_set: PodSet, row: int) -> Amounts:
        lacks = (
            (name, request - self.spare(pod_set, name, row)) for name, request in pod_set.needs
        )
        return {name: amount for name, amount in lacks if amount > 0}

    def _is_worth_it(self, more: Cost) -> bool:
        return self.ceiling is None or self.evictions.cost.plus(more) < self.ceiling

    def _count_seated(self, requests: Amounts, row: int, sign: int) -> None:
        add_to(self._requests, requests, sign)
        for name, request in requests.items():
            if name not in self._seated:
                self._seated[name] = np.zeros(self.cluster.size, np.int64)
            self._seated[name][row] += sign * min(request, LARGEST_SHIFT)


class _Pricing:
    """See `Pricing`. A price is shared among the members that its evictions make room for."""

    def __init__(self, room: EvictingRoom, batch: Batch, cheapest: CheapestNodes) -> None:
        self._room, self._batch, self._cheapest = room, batch, cheapest
        self._pod_set, self._evictions, self._missing = (
            batch.pod_set,
            room.evictions,
            room.root.missing,
        )

    def priced(self, row: int) -> Priced:
        options = self._room.options(self._batch, row, are_few=True)
        return sorted(
            ((self._price(row, each), each) for each in options), key=lambda pair: pair[0]
        )

    def is_spent(self) -> bool:
        return bool(self._evictions.refusals) and not self._room.is_open(self._batch, None)

    def still_holds(self, row: int, option: Option) -> bool:
        room, pod_set = self._room, self._pod_set
        # Devices are mostly a node's own, and dear to price. `take` runs the filters in any case.
        by_devices = pod_set.ties.evictions_raise_most
        if (room.blockers[pod_set].filters and not by_devices) or not option.chosen:
            return False
        is_there = all(victim.pod.uid in room.cluster.pods[row] for victim in option.chosen)
        now = self._evictions.option(room.victims[pod_set], option.chosen) if is_there else None
        if now is None or any(loss.whole for loss in (*option.losses, *now.losses)):
            return False
        has_as_many_seats = by_devices or self._missing >= room.copies_on(pod_set, row)
        return now.cost == option.cost and has_as_many_seats

    def take_any(self, row: int, options: Sequence[Option]) -> bool | None:
        room, evictions = self._room, self._evictions
        refusals, made = evictions.refusals, len(evictions.made)
        for option in options:
            before = room.plan.checkpoint()
            if room.take(self._batch, row, option):
                freed = (node for each in evictions.made[made:] for node in each.nodes)
                rows = dict.fromkeys([row, *(room.cluster.rows.get(node, row) for node in freed)])
                self._cheapest.note_changed(rows)
                self._cheapest.reopen(each for each in rows if room.copies_on(self._pod_set, each))
                return True
            room.plan.roll_back(before)
            if evictions.refusals > refusals:
                return None
        return False

    def _price(self, row: int, option: Option) -> Price:
        room, cost, seats = self._room, option.cost, 1
        if room.lost_gangs:
            cost = room.evictions.harm.cost(
                [e for e in option.losses if e.whole not in room.lost_gangs]
            )
        if cost.pods and self._missing > 1:
            seats = self._fitting_without(row, option.among(room.cluster.pods[row]))
            seats += sum(
                self._openings(loss.whole, loss) - 1 for loss in option.losses if loss.whole
            )
            seats = max(min(seats, self._missing), 1)
        sums = cost.jobs_failed / seats, cost.work / seats, cost.pods / seats, cost.size / seats
        priority = max(cost.priority, room.lowest_priority)
        return cost.budgets_broken / seats, priority, *sums, bool(option.losses)

    def _openings(self, gang: Gang, loss: Loss) -> int:
        """How many members fit on all its nodes without it."""
        cheapest, by_row = self._cheapest, dict[int, list[PodInfo]]()
        if gang not in cheapest.openings:
            for victim in loss.victims:
                by_row.setdefault(self._room.cluster.pod_rows[victim.pod.uid], []).append(
                    victim.pod
                )
            usable = filter(cheapest.nodes.item, by_row)
            cheapest.openings[gang] = sum(self._fitting_without(row, by_row[row]) for row in usable)
        return max(cheapest.openings[gang], 1)

    def _fitting_without(self, row: int, pods: Sequence[PodInfo]) -> int:
        def free(pod_set: PodSet, name: str, _: Rows) -> Any:
            freed = sum(pod.shape.requests.get(name, 0) for pod in pods)
            return self._room.spare(pod_set, name, row) + freed

        fitting: int = self._room.fitting(self._pod_set, row, free)
        return fitting
