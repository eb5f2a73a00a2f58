"""Room that is free now."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from moorage.api.amounts import sum_of
from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList, mask_of
from moorage.engine.decisions import NodeAnswer
from moorage.engine.framework.plugin import DomainPlugin
from moorage.engine.framework.status import PodError, Status
from moorage.engine.gangs.demand import Locality
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.closeness import fewest_domains, in_topology_order
from moorage.engine.placement.planner.counting import Count
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.planner.room import Choice, Room
from moorage.engine.placement.state import EngineState

_AS_IT_IS = (None,)
_MIXER = 0x2545F4914F6CDD1D  # odd, so that multiplying by it loses nothing


class IdleRoom(Room[None]):
    def __init__(
        self,
        state: EngineState,
        plan: Plan,
        root: Part,
        nominated: Mapping[str, int],
        answers: Mapping[str, NodeAnswer],
    ) -> None:
        """`nominated` rows and extenders' `answers` are by UID."""
        super().__init__(state, plan, root)
        self.admits_each = False  # whether quotas must judge each member, not having judged all
        self.denial: Status | None = None  # the last that they gave
        self._nominated = nominated
        self._answers = answers
        # The nodes for the rest of the batch that was seated last. Any rollback outdates them.
        self._ahead: tuple[Batch, int, Iterator[int]] | None = None
        self._filtered: dict[PodSet, tuple[int, Mask]] = {}  # with the cluster's version

    def open_to(self, pod_set: PodSet) -> Mask:
        return pod_set.nodes

    def copies(self, pod_set: PodSet) -> Ints:
        copies = super().copies(pod_set)
        if pod_set.changing is None or pod_set.ties.opens or not self.seats:
            return copies
        member = next((b.next for b in self.root.batches if b.pod_set is pod_set and b.left), None)
        if member and self._filtered.get(pod_set, (-1,))[0] != self.cluster.version:
            nodes = self.filtered(pod_set.changing, member, copies > 0)
            self._filtered[pod_set] = (self.cluster.version, nodes)
        return copies * self._filtered[pod_set][1] if member else copies

    def best(self, batch: Batch, nodes: Mask) -> bool:
        before = self.plan.checkpoint()
        try:
            return self._best(batch, nodes)
        except PodError as error:  # the gang may do without this member
            self.plan.roll_back(before)
            self.errors.append(error)
            return False

    def _best(self, batch: Batch, nodes: Mask) -> bool:
        pod_set, member = batch.pod_set, batch.next
        if self._is_denied(batch):
            return False
        row = self._nominated.get(member.pod.uid)
        if row is None and self._ahead and self._ahead[:2] == (batch, self.cluster.version):
            row = next(self._ahead[2], None)
        else:
            self._ahead = None
        is_open = row is not None and nodes.item(row) and self.copies_on(pod_set, row)
        if row is None or not (is_open and self._passes(batch, row)):
            copies = self._open_now(batch, nodes)
            self._ahead = (batch, 0, self._in_turn(batch, copies))
            if not copies.any() or (row := next(self._ahead[2], None)) is None:
                return False
        self.seat(batch, row)
        if self._ahead:
            self._ahead = (batch, self.cluster.version, self._ahead[2])
        return True

    def choices(self, batch: Batch, nodes: Mask) -> Iterator[Choice[None]]:
        if self._is_denied(batch):
            return
        rows = self._open_now(batch, nodes).nonzero()[0]
        rows = rows.take(self._left_over(batch.pod_set, rows).argsort(kind="stable"))
        kinds = self._kinds(rows)
        while len(rows):
            is_alike = kinds == kinds[0]
            yield Choice(rows.item(0), rows[is_alike], _AS_IT_IS)
            rows, kinds = rows[~is_alike], kinds[~is_alike]

    def take(self, batch: Batch, row: int, way: None) -> bool:
        try:
            self.seat(batch, row)
        except PodError as error:
            self.errors.append(error)
            return False
        return True

    def domain_keys(
        self, part: Part, locality: Locality, seats: Floats, counts: Sequence[Count]
    ) -> list[Any]:
        """Where it is nominated, then where most members fit, the lowest tier, and the tightest."""
        domains, members = locality.domains, [e.pod for b in part.batches for e in b.members]
        room: Any = sum(count.room for count in counts)
        keys: list[Any] = [*locality.tightness(sum_of(pod.shape.requests for pod in members), room)]
        keys += (domains.tiers, -seats)
        if rows := [self._nominated[p.uid] for p in members if p.uid in self._nominated]:
            keys.append(-domains.sums(mask_of(rows, self.cluster.size)))
        return keys

    def _is_denied(self, batch: Batch) -> bool:
        denial = self.admits_each and batch.pod_set.profile.admit([batch.next.pod])
        self.denial = denial or self.denial
        return bool(denial)

    def _passes(self, batch: Batch, row: int) -> bool:
        filters, size = batch.pod_set.changing, self.cluster.size
        return filters is None or self.filtered(filters, batch.next, mask_of(row, size)).item(row)

    def _open_now(self, batch: Batch, nodes: Mask) -> Ints:
        copies = super().copies(batch.pod_set) * nodes
        is_known = batch.next.pod is batch.pod_set.pod and not (
            self.seats or batch.pod_set.ties.opens
        )
        if batch.pod_set.changing and not is_known:
            copies *= self.filtered(batch.pod_set.changing, batch.next, copies > 0)
        return copies

    def _in_turn(self, batch: Batch, copies: Ints) -> Iterator[int]:
        """Nodes for the batch's next members. Each must be seated before the next is asked for."""
        pod_set, member, rows = batch.pod_set, batch.next, copies.nonzero()[0]
        count = batch.wanted - batch.seated if batch.seated < batch.wanted else batch.left
        answer, profile = self._answers.get(member.pod.uid), pod_set.profile
        localities = (each for part in batch.part.path for each in part.localities)
        if self.is_tight:
            rows = rows.take(self._left_over(pod_set, rows).argsort(kind="stable"))
            yield from _filling(rows, copies, count)
        elif locality := next(localities, None):
            yield from self._close_together(batch, locality, copies, count)
        elif count == 1 or answer or not profile.scores_by_node(member.pod):
            yield self.state.best_row(member, rows, answer)
        else:
            yield from self._by_score(batch, rows, count)

    def _by_score(self, batch: Batch, rows: RowList, count: int) -> Iterator[int]:
        """As if each member were scored alone, though only the last one's node is scored again."""
        pod_set, pod, draw = batch.pod_set, batch.next.pod, self.state.random.random
        totals = self.state.rank(batch.next, rows).total
        best = self._highest(totals, count)
        heap = [(-totals.item(index), draw(), rows.item(index)) for index in best]
        heapq.heapify(heap)
        rescore, last = pod_set.profile.node_score, (-1, 0.0)
        for _ in range(count):
            if not heap:
                return
            total, _, row = heapq.heappop(heap)
            if self.copies_on(pod_set, row) == 1:
                yield row
                continue
            before = last[1] if last[0] == row else rescore(pod, row)
            yield row
            last = (row, rescore(pod, row))
            heapq.heappush(heap, (total + before - last[1], draw(), row))

    def _close_together(
        self, batch: Batch, locality: Locality, copies: Ints, count: int
    ) -> list[int]:
        domains, rows = locality.domains, list[int]()
        if len(domains.levels) > 1 or not locality.is_required:
            near = mask_of([seat.row for seat in self.seats[-1:]], self.cluster.size)
            filled, copies = fewest_domains(domains, copies, count, near)
            rows += _filling(filled.nonzero()[0], filled, count)
        rest, count = copies.nonzero()[0], count - len(rows)
        if len(rest) > 1 and copies.sum() > count:
            totals = self.state.rank(batch.next, rest).total
            answer = self._answers.get(batch.next.pod.uid)
            if answer and answer.scores:
                totals = totals + self.state.extender.scores(answer, rest)
            rest = rest.take((-totals).argsort(kind="stable"))
        return in_topology_order(self.cluster, domains, [*rows, *_filling(rest, copies, count)])

    def _highest(self, totals: Any, count: int) -> Sequence[int]:
        """The positions of the highest totals. Ties are drawn."""
        if len(totals) <= count:
            return range(len(totals))
        least = totals.max()
        if np.count_nonzero(totals == least) < count:
            least = np.sort(totals)[-count]
        above, ties = (totals > least).nonzero()[0].tolist(), (totals == least).nonzero()[0]
        drawn = self.state.random.sample(range(len(ties)), count - len(above))
        return [*above, *ties.take(drawn).tolist()]

    def _left_over(self, pod_set: PodSet, rows: RowList) -> Floats:
        left = np.zeros(len(rows))
        for resource, request in pod_set.needs:
            column = self.cluster.resources[resource]
            left += column.left_after(request, rows) / column.divisor.max()
        return left

    def _kinds(self, rows: RowList) -> Ints:
        """A number for each node that is equal for nodes which no member could tell apart."""
        pod_sets, labels = self._pod_sets, self.cluster.labels
        if any(each.ties.is_opaque for each in pod_sets):
            return rows
        columns: list[Any] = [self._lasting_kinds]
        columns += (self.cluster.resources[name].free for name in self._resources)
        columns += (batch.tried for batch in self.root.batches if batch.tried is not None)
        for pod_set in pod_sets:
            for plugin in pod_set.changing.filters if pod_set.changing else ():
                for key, pods in (
                    plugin.counted(pod_set.pod) if isinstance(plugin, DomainPlugin) else ()
                ):
                    ids = labels[key].ids
                    is_host = labels[key].is_unique
                    columns.append((pods.dense(len(ids)) + 1) * (ids > 0) if is_host else ids)
        if any(each.changing for each in pod_sets):
            occupied = np.zeros(self.cluster.size, np.int64)
            occupied[[seat.row for seat in self.seats]] = np.arange(1, len(self.seats) + 1)
            columns.append(occupied)
        return _mixed([column.take(rows) for column in columns])

    @cached_property
    def _pod_sets(self) -> list[PodSet]:
        return list(dict.fromkeys(batch.pod_set for batch in self.root.batches))

    @cached_property
    def _resources(self) -> list[str]:
        return list(dict.fromkeys(name for each in self._pod_sets for name, _ in each.needs))

    @cached_property
    def _lasting_kinds(self) -> Ints:
        columns: list[Any] = [each.nodes for each in self._pod_sets]
        columns += (kept for each in self._pod_sets for kept in each.kept.values())
        parts = {part for batch in self.root.batches for part in batch.part.path}
        for domains in {each.domains for part in parts for each in part.localities}:
            columns.append(domains.places(self.cluster.size))
        return _mixed(columns)


def _filling(rows: RowList, copies: Ints, count: int) -> Iterator[int]:
    """Each node as often as it has room, until there are `count`."""
    each = (repeat(row, copies.item(row)) for row in rows[:count].tolist())
    return islice(chain.from_iterable(each), count)


def _mixed(columns: Sequence[Any]) -> Ints:
    """A hash of each row of the columns."""
    mixed = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        mixed = (mixed + column + 1) * _MIXER
        mixed ^= mixed >> 29
    return mixed
