"""Room that evictions could make."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from moorage.api.amounts import add_to, beyond
from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.arrays import ALL_ROWS, Floats, Ints, Mask, Rows
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.framework.victims import NO_PRIORITY, Victims
from moorage.engine.gangs.demand import Locality
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.blockers import Blockers
from moorage.engine.placement.planner.counting import Count
from moorage.engine.placement.planner.evictions import Eviction, Evictions, Option, Request
from moorage.engine.placement.planner.harm import Cost, LatestStarts, Leaving, Loss
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.planner.room import Choice, Room
from moorage.engine.placement.state import EngineState

# A `Cost` for each member that it makes room for, and then whether the member must wait at all.
Price = tuple[float, ...]

_NODES_COMPARED_PER_MEMBER = 4
_NODES_SEARCHED = 32  # for one member, when backtracking
_SEATS_RECHECKED = 16
_ROUNDING = 1 + 1e-9
_NO_EVICTION = Option((), (), Cost())


@dataclass(slots=True)
class _Prices:
    """Nodes for one pod set, cheapest first. A node's victims are chosen only once it may win."""

    nodes: Mask
    unread: Iterator[tuple[Price, int]]  # each row with a lower bound, the lowest first
    next: tuple[Price, int] | None
    may_read: int  # how many more, once one will do
    read: list[tuple[Price, int, int, int, Sequence[Option]]] = field(default_factory=list)
    closed: list[int] = field(default_factory=list)
    seen: set[Gang] = field(default_factory=set)  # that would go whole
    openings: dict[Gang, int] = field(default_factory=dict)  # how many members fit without it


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
        self._freeable = {
            (each, name): (own.freeable(name) if (own := victims.get(each)) else 0)
            + np.minimum(self.spare(each, name), 2**62)
            for each in pod_sets
            for name, _ in each.needs
        }
        self._bounds = {each: self._bounds_for(each) for each in pod_sets}
        self._occupied = {each: own.freeable(PODS) for each, own in victims.items()}
        self._lowest = {each: own.lower_bounds(())[0] for each, own in victims.items()}
        self.victim_count = max((int(each.sum()) for each in self._occupied.values()), default=0)
        self._has_needy = any(each.is_needy for each in pod_sets)
        self._nodes_compared = max((each.nodes_compared for each in victims.values()), default=1)
        self._seated: dict[str, Ints] = {}
        self._requests: Amounts = {}  # of the members that are seated
        self._prices: dict[tuple[PodSet, int], _Prices] = {}
        self._serial = count()
        self._changed: dict[int, int] = {}  # by row: the serial number of its last change

    def open_to(self, pod_set: PodSet) -> Mask:
        return self.blockers[pod_set].nodes

    def spare(self, pod_set: PodSet, resource: str, rows: Rows = ALL_ROWS) -> Any:
        """What its members can have with no more evictions."""
        return super().free(pod_set, resource, rows)

    def free(self, pod_set: PodSet, resource: str, rows: Rows = ALL_ROWS) -> Any:
        if (most := self._freeable.get((pod_set, resource))) is None:
            return self.spare(pod_set, resource, rows)
        seated, spare = self._seated.get(resource), self.spare(pod_set, resource, rows)
        most = most[rows] if seated is None else most[rows] - seated[rows]
        return max(int(most), spare) if isinstance(rows, int) else np.maximum(most, spare)

    def best(self, batch: Batch, nodes: Mask) -> bool:
        pod_set, prices = batch.pod_set, self._prices_in(batch, nodes)
        read, limit = prices.read, self.cluster.time_limit
        prices.may_read += _NODES_COMPARED_PER_MEMBER
        now = next(self._serial)
        if pod_set.ties.opens and prices.closed:
            is_open = self.blockers[pod_set].passing(batch.next)
            self._reopen(prices, [row for row in prices.closed if is_open[row]])
            prices.closed = [row for row in prices.closed if not is_open[row]]
        while read or prices.next:
            limit.check()
            # A budget is broken only as a last resort.
            is_enough = (
                read and prices.may_read <= 0 and (not any(read[0][0][:1]) or limit.is_half_spent)
            )
            if prices.next is None or is_enough or (read and read[0][0] <= prices.next[0]):
                _, _, row, as_of, options = heapq.heappop(read)
                if as_of == now or self._still_holds(batch, row, as_of, options):
                    options = options if as_of == now else options[:1]
                    refused = len(self.evictions.refused)
                    if self._take_any(batch, row, options, prices):
                        return True
                    if as_of == now and len(self.evictions.refused) == refused:
                        prices.closed.append(row)
                        continue
            else:
                row, prices.next = prices.next[1], next(prices.unread, None)
                prices.may_read -= 1
            if priced := self._priced(batch, row, prices):
                entry = (priced[0][0], next(self._serial), row, now, [each for _, each in priced])
                heapq.heappush(read, entry)
                # A large gang must not use up the comparisons that would find single pods.
                whole = {loss.whole for loss in priced[0][1].losses if loss.whole}
                prices.may_read += bool(whole) and whole <= prices.seen
                prices.seen |= whole
            else:
                prices.closed.append(row)
        return False

    def choices(self, batch: Batch, nodes: Mask) -> Iterator[Choice[Option]]:
        unread = self._lowest_bounds(batch, nodes)
        while some := list(islice(unread, min(self._nodes_compared, _NODES_SEARCHED))):
            priced: list[tuple[Cost, int, Choice[Option]]] = []
            for _, row in some:
                options = [o for o in self._options(batch, row) if self._is_worth_it(o.cost)]
                options.sort(key=lambda option: self.evictions.cost.plus(option.cost))
                best = self.evictions.cost.plus(options[0].cost) if options else Cost()
                priced.append((best, len(priced), Choice(row, row, options)))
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
        domains = locality.domains
        largest = max(counts, key=lambda count: sorted(count.pod_sets[0].needs, key=lambda n: n[0]))
        pod_set = largest.pod_sets[0]
        idle = self._idle_copies(pod_set) * (largest.copies > 0)
        priority, work, pods, _ = self._bounds[pod_set]
        rows, owners = domains.rows, domains.owners
        order = np.lexsort((pods.take(rows), work.take(rows), priority.take(rows), owners))
        rows, owners = rows.take(order), owners.take(order)
        room = np.maximum(largest.copies - idle, 0).take(rows)
        before = room.cumsum() - room
        before -= before.take(owners.searchsorted(owners))  # now within each domain
        missing = min(largest.left, max(part.missing, 1)) - domains.sums(idle)
        taken = (missing.take(owners) - before).clip(0, room)
        highest = np.full(len(seats), NO_PRIORITY)
        np.maximum.at(highest, owners[taken > 0], priority.take(rows)[taken > 0])
        sums = (np.bincount(owners, taken * each.take(rows), len(seats)) for each in (pods, work))
        return [largest.room + 0 * seats, domains.tiers, *sums, highest]

    def request(
        self, batch: Batch, at_stake: Mapping[str, int], *, is_seated: bool = False
    ) -> Request:
        """For its next member, or for its last. With nothing `at_stake`, all that it requests is."""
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

    def likeliest(self, pod_set: PodSet) -> list[int]:
        """The nodes with possible victims, those with the lowest and youngest first."""
        rows, starts = (
            self._occupied[pod_set].nonzero()[0],
            self.cluster.shared(LatestStarts).by_row,
        )
        order = np.lexsort((-starts.take(rows), self._lowest[pod_set].take(rows)))
        return rows.take(order).tolist()  # type: ignore[no-any-return]

    def sift(self, nodes: Mask) -> None:
        """Find the pods that no vote allows, so that counting leaves them out."""
        for batch in {
            b.pod_set: b for b in self.root.batches if b.pod_set in self.victims
        }.values():
            pod_set, victims = batch.pod_set, self.victims[batch.pod_set]
            here = self._occupied[pod_set] * nodes
            request = self.request(batch, {})
            for row in here.nonzero()[0].tolist():
                pods = self.cluster.pods[row].values()
                free = {name: self.spare(pod_set, name, row) for name, _ in pod_set.needs}
                for victim in self.evictions.candidates(victims, pods):
                    losses = self.evictions.harm.losses(victims, [victim])
                    self.evictions.sift(losses or (), request)
                    if losses and victim.pod not in self.evictions.refused:
                        add_to(free, victim.pod.shape.requests)
                for name, _ in pod_set.needs:
                    self._freeable[pod_set, name][row] = min(free.get(name, 0), 2**62)
        self._copies = self._new_cache()

    def _still_holds(self, batch: Batch, row: int, as_of: int, options: Sequence[Option]) -> bool:
        """Whether the best of the options that a node had earlier costs the same now."""
        pod_set = batch.pod_set
        if not options or self._changed.get(row, -1) >= as_of or self.blockers[pod_set].filters:
            return False
        if not (best := options[0]).chosen:
            return True
        now = self.evictions.option(self.victims[pod_set], best.chosen)
        is_loose = now is not None and not any(loss.whole for loss in (*best.losses, *now.losses))
        return (
            is_loose
            and now is not None
            and now.cost == best.cost
            and self.root.missing >= self.copies_on(pod_set, row)
        )

    def _take_any(self, batch: Batch, row: int, options: Sequence[Option], prices: _Prices) -> bool:
        refused = len(self.evictions.refused)
        for option in options:
            before, made = self.plan.checkpoint(), len(self.evictions.made)
            if self.take(batch, row, option):
                freed = (n for each in self.evictions.made[made:] for n in each.nodes)
                rows = dict.fromkeys([row, *(self.cluster.rows.get(node, row) for node in freed)])
                self._changed |= dict.fromkeys(rows, next(self._serial))
                self._reopen(prices, [each for each in rows if self.copies_on(batch.pod_set, each)])
                return True
            if len(self.evictions.refused) > refused:  # nothing else has changed
                break
            self.plan.roll_back(before)
        return False

    def _reopen(self, prices: _Prices, rows: Sequence[int]) -> None:
        """Their prices may have fallen."""
        for row in rows:
            if prices.nodes.item(row):
                heapq.heappush(prices.read, ((), next(self._serial), row, -1, ()))

    def _prices_in(self, batch: Batch, nodes: Mask) -> _Prices:
        key = (batch.pod_set, id(nodes))
        if key not in self._prices:
            unread = self._lowest_bounds(batch, nodes)
            self._prices[key] = _Prices(nodes, unread, next(unread, None), self._nodes_compared)
            self.plan.on_roll_back(partial(self._prices.pop, key))  # type: ignore[arg-type]
        return self._prices[key]

    def _lowest_bounds(self, batch: Batch, nodes: Mask) -> Iterator[tuple[Price, int]]:
        pod_set = batch.pod_set
        copies = self.copies(pod_set)
        rows = (nodes & (copies > 0)).nonzero()[0]
        # So that equal nodes share the evictions.
        rows = np.roll(rows, self.state.random.randrange(len(rows) + 1))
        is_busy, copies = self._idle_copies(pod_set).take(rows) == 0, copies.take(rows)
        priority, work, pods, size = (each.take(rows) for each in self._bounds[pod_set])
        priority = np.maximum(np.where(is_busy, priority, NO_PRIORITY), self.lowest_priority)
        pods = pods / np.minimum(copies, max(self.root.missing, 1))
        bounds = np.stack(
            [0 * work, priority, work * is_busy, pods * is_busy, size * is_busy, is_busy]
        )
        for index in np.lexsort((copies if self.is_tight else -copies, *bounds[:0:-1])):
            yield tuple(bounds[:, index].tolist()), rows.item(index)

    def _bounds_for(self, pod_set: PodSet) -> tuple[Ints, Floats, Ints, Floats]:
        """By node: the least priority, work, pods and size that seating one member could cost."""
        harm, size = self.evictions.harm, np.zeros(self.cluster.size)
        if (victims := self.victims.get(pod_set)) is None:
            return size.astype(np.int64), size, size.astype(np.int64), size
        kept = ((name, np.arange(len(size)), -amounts) for name, amounts in pod_set.kept.items())
        with self.cluster.resources.supposing(kept):
            priority, pods = victims.lower_bounds(pod_set.needs)
        starts = self.cluster.shared(LatestStarts).by_row
        leaving, costs = self.cluster.index(Leaving), np.zeros(len(size), np.bool_)
        for name, request in pod_set.needs:
            short = float(min(request, LARGEST_SHIFT)) - self.spare(pod_set, name)
            short -= leaving.by_row(name)
            costs |= short > 0
            np.maximum(size, short * (float(harm.weight(name)) * _ROUNDING), out=size)
        pods = np.where(leaving.by_row(PODS) > 0, 1, pods)
        work = size * np.maximum(harm.now - starts, 0)
        return np.where(costs, priority, NO_PRIORITY), work, pods * costs, size

    def _idle_copies(self, pod_set: PodSet) -> Ints:
        return self.fitting(pod_set, ALL_ROWS, self.spare)  # type: ignore[no-any-return]

    def _priced(self, batch: Batch, row: int, prices: _Prices) -> list[tuple[Price, Option]]:
        priced = [
            (self._price(batch, row, o, prices), o) for o in self._options(batch, row, are_few=True)
        ]
        priced.sort(key=lambda pair: pair[0])
        return priced

    def _price(self, batch: Batch, row: int, option: Option, prices: _Prices) -> Price:
        cost, opened = option.cost, 1
        if self.lost_gangs:
            cost = self.evictions.harm.cost(
                [e for e in option.losses if e.whole not in self.lost_gangs]
            )
        if cost.pods and (left := self.root.missing) > 1:
            opened = self._fitting_without(batch.pod_set, row, option.among(self.cluster.pods[row]))
            opened += sum(
                self._openings(batch, loss, prices) - 1 for loss in option.losses if loss.whole
            )
            opened = max(min(opened, left), 1)
        priority = max(cost.priority, self.lowest_priority)
        broken, work, pods = cost.budgets_broken / opened, cost.work / opened, cost.pods / opened
        return broken, priority, work, pods, cost.size / opened, bool(option.losses)

    def _openings(self, batch: Batch, loss: Loss, prices: _Prices) -> int:
        assert loss.whole is not None
        if loss.whole not in prices.openings:
            by_row: dict[int, list[Any]] = {}
            for victim in loss.victims:
                by_row.setdefault(self.cluster.pod_rows[victim.pod.uid], []).append(victim.pod)
            usable = (row for row in by_row if prices.nodes.item(row))
            prices.openings[loss.whole] = sum(
                self._fitting_without(batch.pod_set, row, by_row[row]) for row in usable
            )
        return max(prices.openings[loss.whole], 1)

    def _fitting_without(self, pod_set: PodSet, row: int, pods: Sequence[Any]) -> int:
        def free(_: PodSet, name: str, __: Rows) -> int:
            spare: int = self.spare(pod_set, name, row)
            return spare + sum(pod.shape.requests.get(name, 0) for pod in pods)

        return self.fitting(pod_set, row, free)  # type: ignore[no-any-return]

    def _options(self, batch: Batch, row: int, *, are_few: bool = False) -> list[Option]:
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
        gives = [tuple([v.pod.shape.requests.get(name, 0) for name in short]) for v in candidates]
        return self.evictions.options(
            victims, candidates, gives, tuple(short.values()), blockers, are_few=are_few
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
