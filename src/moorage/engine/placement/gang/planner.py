"""Finds a seat, which is a node and any victims, for enough members of a gang in one plan."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import Any

import numpy as np

from moorage.engine.cache.arrays import Mask, RowList, mask_of
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.decisions import NodeAnswer
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.post_filter import RemainingMembers
from moorage.engine.framework.status import Status
from moorage.engine.placement.batching.streak import Streak
from moorage.engine.placement.gang.sizing import PodSet, hardest_first, smallest_quorum
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.proposal import Seat
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod

_MOST_DOMAINS_TRIED = 32
_MOST_RETRIES = 3


class _MemberOrder:
    """Members in the order in which they will be tried, with the sum of any stretch's requests."""

    def __init__(self, members: Sequence[QueuedPod], memory: dict[Hashable, Any]) -> None:
        self._pods = pods = [entry.pod for entry in members]
        self._memory = memory
        self._sums = {
            name: [0, *accumulate(pod.shape.requests.get(name, 0) for pod in pods)]
            for name in dict.fromkeys(name for pod in pods for name in pod.shape.requests)
        }

    def rejoin(self, entry: QueuedPod) -> None:
        """It was passed over, and may yet be placed in room that a later member's victims free."""
        self._pods.append(entry.pod)
        for name, sums in self._sums.items():
            sums.append(sums[-1] + entry.pod.shape.requests.get(name, 0))

    def between(self, start: int, end: int) -> RemainingMembers:
        end = min(end, len(self._pods))
        requests = {name: n for name, sums in self._sums.items() if (n := sums[end] - sums[start])}
        return RemainingMembers(self._pods[start:end], requests, self._memory)


class GangPlanner:
    """Serves one attempt. The gang's own nominations must have been set aside."""

    def __init__(
        self,
        state: EngineState,
        pod_sets: Sequence[PodSet],
        need: int,
        preferred: Mapping[str, str],
        answers: Mapping[str, NodeAnswer],
        floors: Mapping[str, int],
    ) -> None:
        """`preferred` nodes and extenders' `answers` are by UID. `floors` are minimums by part."""
        self.most_seated = -1
        self.obstacle: Status | str = ""  # what stopped the try that got furthest
        self.missing_right = ""  # see `PostFilterResult`
        self.post_filter_writes: dict[QueuedPod, tuple[object, ...]] = {}
        self._state = state
        self._cluster = state.cluster
        self._pod_sets = pod_sets
        self._need = need
        self._preferred = preferred
        self._answers = answers
        self._floors = floors
        self._within = state.cluster.usable
        self._homes: dict[str, str] = {}  # each victim's node, by UID
        self._streak: Streak | None = None
        # Pod sets do not show how hard a device claim is, so one that failed goes first next time.
        self._order: list[QueuedPod] = []
        self._outdone: QueuedPod | None = None

    def seat(
        self, plan: Plan, domains: Iterable[Mask], *, evicting: bool = False
    ) -> list[Seat] | None:
        """On success the plan holds the seats, all in one domain, and has removed their victims."""
        with self._state.nominated_pods.for_a_gang():
            for self._within in domains:
                if seats := self._seat(plan, evicting):
                    return seats
        return None

    def _seat(self, plan: Plan, evicting: bool) -> list[Seat] | None:
        for order, tightly in self._strategies():
            if self._preferred:
                order.sort(key=lambda entry: entry.pod.uid not in self._preferred)
            nodes = self._within
            for _ in range(_MOST_DOMAINS_TRIED):
                seats = self._fill(plan, order, nodes, tightly, evicting)
                if len(seats) == self._need and (not evicting or self._reprieve(plan, seats)):
                    return seats
                plan.roll_back()
                domain = self._domain_chosen(seats)
                if domain is None:
                    break
                nodes = nodes & ~domain
        return None

    def _strategies(self) -> Iterator[tuple[list[QueuedPod], bool]]:
        """Orders to try, each with whether to pack tightly instead of by score."""
        pod_sets, need = self._pod_sets, self._need
        yield hardest_first(pod_sets, need), False
        if len(pod_sets) > 1:  # scores spread pods, which can leave no room for the next size
            yield hardest_first(pod_sets, need, by_size=True), True
            if sum(len(each.members) for each in pod_sets) > need:
                yield smallest_quorum(pod_sets, need), True
        for _ in range(_MOST_RETRIES):
            if self._outdone is None:
                return
            claims = _claims_of(self._outdone)
            yield sorted(self._order, key=lambda entry: _claims_of(entry) != claims), True

    def _fill(
        self, plan: Plan, order: list[QueuedPod], nodes: Mask, tightly: bool, evicting: bool
    ) -> list[Seat]:
        seats: list[Seat] = []
        floors, self._streak = Counter(self._floors), None
        memory: dict[Hashable, Any] = {}
        self._order, self._outdone = order, None
        while order:  # again while it helps: a member may need one that came after it
            left: list[QueuedPod] = []
            stuck: set[Shape] = set()
            members = _MemberOrder(order if evicting else [], memory)
            for position, entry in enumerate(order):
                self._cluster.time_limit.check()
                role = entry.pod.shape.part if floors else ""
                spoken_for = floors and not floors[role] and floors.total() >= self._left(seats)
                if spoken_for or entry.pod.shape in stuck:
                    left.append(entry)
                    members.rejoin(entry)
                    continue
                seat = self._follow_streak(entry)
                if seat is None:
                    fit, denial = self._judge(entry, nodes, evicting)
                    seat = None if denial else self._choose(entry, fit, tightly, evicting)
                    if seat is None and evicting:
                        others = members.between(position + 1, position + self._left(seats))
                        seat = self._evict_for(plan, entry, fit, denial, others)
                    if seat is None:
                        self._note_obstacle(len(seats), denial or fit, nodes, evicting)
                        if seats and _claims_of(entry) != _claims_of(seats[0].entry):
                            self._outdone = self._outdone or entry
                        stuck.add(entry.pod.shape)
                        left.append(entry)
                        members.rejoin(entry)
                        continue
                seat.pre_bind_writes = plan.place(entry.pod, seat.row, entry.profile)
                seats.append(seat)
                if floors:
                    floors -= Counter([role])
                if len(seats) == self._need:
                    return seats
            if len(left) == len(order):
                break
            order = left
        return seats

    def _left(self, seats: list[Seat]) -> int:
        return self._need - len(seats)

    def _follow_streak(self, entry: QueuedPod) -> Seat | None:
        if self._streak and not entry.profile.admit([entry.pod]) and self._streak.goes_on(entry):
            return Seat(entry, self._streak.row)
        self._streak = None
        return None

    def _judge(self, entry: QueuedPod, nodes: Mask, evicting: bool) -> tuple[Fit, Status | None]:
        pod, profile = entry.pod, entry.profile
        cluster, answer = self._cluster, self._answers.get(pod.uid)
        nodes = nodes if _has_required_affinity(pod) else self._within
        if answer and evicting:  # nobody goes from a node that an extender would refuse anyway
            allowed = [cluster.rows[name] for name in answer.allowed if name in cluster.rows]
            nodes = nodes & mask_of(allowed, cluster.size)
        fit = self._state.nominated_pods.fit(pod, profile, nodes)
        if answer:
            self._state.extender.apply(answer, fit)
        return fit, profile.admit([pod], without_terminating=evicting)

    def _choose(self, entry: QueuedPod, fit: Fit, tightly: bool, evicting: bool) -> Seat | None:
        row = self._cluster.node_row(self._preferred.get(entry.pod.uid, ""))
        if row is not None and fit.feasible[row]:
            return Seat(entry, row)
        rows = fit.feasible.nonzero()[0]
        if not len(rows):
            return None
        if tightly:
            return Seat(entry, self._fullest(entry, rows))
        if not (evicting or self._preferred or self._answers):
            self._streak = Streak.start(self._state, entry, rows, fit.tried)
            if self._streak:
                return Seat(entry, self._streak.row)
        return Seat(entry, self._state.best_row(entry, rows, self._answers.get(entry.pod.uid)))

    def _fullest(self, entry: QueuedPod, rows: RowList) -> int:
        left = np.zeros(len(rows))
        for resource, request in entry.profile.needs(entry.pod):
            column = self._cluster.resources[resource]
            left += column.left_after(request, rows) / column.divisor.max()
        return rows.item(int(left.argmin()))

    def _evict_for(
        self,
        plan: Plan,
        entry: QueuedPod,
        fit: Fit,
        denial: Status | None,
        others: RemainingMembers,
    ) -> Seat | None:
        cluster = self._cluster
        result = self._state.post_filter(entry, fit, denial, remaining_members=others)
        self.missing_right = result.missing_right or self.missing_right
        if result.post_filter_writes:
            self.post_filter_writes = {entry: result.post_filter_writes}
        if not result.candidates:
            return None
        candidate, before = result.candidates[0], plan.checkpoint()
        if result.on_eviction:
            plan.on_roll_back(result.on_eviction(candidate.victims))
        for victim in candidate.victims:
            self._homes[victim.uid] = cluster.names[cluster.pod_rows[victim.uid]]
            plan.remove(victim)
        row = cluster.rows[candidate.node]
        if self._state.fits_on(entry, row):
            return Seat(entry, row, victims=candidate.victims, result=result)
        plan.roll_back(before)
        return None

    def _reprieve(self, plan: Plan, seats: list[Seat]) -> bool:
        """Put back the victims that a later member's victims have made needless.

        False if the gang reclaimed, but with all its members would be past its guaranteed share.
        """
        claimants: list[Seat] = []  # one for each set of resources
        if any(seat.result and seat.result.needs_entitlement for seat in seats):
            claimants += {tuple(seat.entry.pod.shape.requests): seat for seat in seats}.values()
        if not all(map(self._is_entitled, claimants)):
            return False
        by_row: dict[int, list[Seat]] = {}
        for seat in seats:
            by_row.setdefault(seat.row, []).append(seat)

        @cache
        def seeing(shape: Shape) -> list[Seat]:
            return [
                seat for seat in seats if seat.entry.profile.depends_on_pod(seat.entry.pod, shape)
            ]

        spared: set[PodInfo] = set()
        for victims in self._victim_groups(seats):
            self._cluster.time_limit.check()
            rows = {v: self._cluster.rows.get(self._homes[v.uid], -1) for v in victims}
            if any(self._crowds_out(v, seat) for v in victims for seat in by_row.get(rows[v], ())):
                continue
            before = plan.checkpoint()
            for victim in victims:
                plan.add(victim, self._homes[victim.uid])
            affected = chain(
                (seat for row in set(rows.values()) for seat in by_row.get(row, ())),
                seats[-1:],  # for the quota, which all members share
                (seat for shape in {v.shape for v in victims} for seat in seeing(shape)),
            )
            if all(map(self._still_fits, affected)) and all(map(self._is_entitled, claimants)):
                spared.update(victims)
            else:
                plan.roll_back(before)
        for seat in seats:
            seat.victims = [victim for victim in seat.victims if victim not in spared]
        return True

    def _crowds_out(self, victim: PodInfo, seat: Seat) -> bool:
        """Whether the victim would leave the member no room. That spares running the filters."""
        requests, resources = victim.shape.requests, self._cluster.resources
        needs = seat.entry.profile.needs(seat.entry.pod)
        return any(requests.get(name, 0) > resources[name].free.item(seat.row) for name, _ in needs)

    def _victim_groups(self, seats: list[Seat]) -> list[list[PodInfo]]:
        """Most important first. A gang that would go whole can only come back whole."""
        groups: dict[object, list[PodInfo]] = {}
        victims = [v for seat in seats for v in seat.victims if not self._cluster.is_leaving(v)]
        for victim in sorted(victims, key=lambda pod: -pod.shape.priority):
            gang = self._state.gangs.of(victim)
            goes_whole = gang and gang.goes_whole
            groups.setdefault(victim.shape.gang if goes_whole else victim, []).append(victim)
        return list(groups.values())

    def _still_fits(self, seat: Seat) -> bool:
        with Plan(self._cluster) as check:
            check.remove(seat.entry.pod)
            return self._state.fits_on(seat.entry, seat.row)

    def _is_entitled(self, seat: Seat) -> bool:
        with Plan(self._cluster) as check:
            check.remove(seat.entry.pod)
            return bool(seat.entry.profile.is_entitled([seat.entry.pod]))

    def _domain_chosen(self, seats: list[Seat]) -> Mask | None:
        """The domain to which affinity tied the gang. It may be too small, so others are tried."""
        for seat in seats:
            if terms := seat.entry.pod.shape.spec.affinity.pod_affinity.required:
                rows = np.array([seat.row])
                domains = [
                    self._cluster.labels[t.topology_key].sharing_a_domain(rows) for t in terms
                ]
                narrowest: Mask = np.logical_and.reduce(domains)
                return narrowest
        return None

    def _note_obstacle(self, seated: int, cause: Status | Fit, nodes: Mask, evicting: bool) -> None:
        if seated > self.most_seated and not evicting and nodes is self._cluster.usable:
            self.most_seated = seated
            self.obstacle = cause.message() if isinstance(cause, Fit) else cause


def _claims_of(entry: QueuedPod) -> object:
    return entry.pod.shape.spec.resource_claims


def _has_required_affinity(pod: PodInfo) -> bool:
    return bool(pod.shape.spec.affinity.pod_affinity.required)
