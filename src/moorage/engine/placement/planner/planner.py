"""Plans a gang: first by counting, then greedily, and by backtracking only if that fails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

from moorage.api.amounts import sum_of
from moorage.engine.cache.arrays import Mask
from moorage.engine.decisions import NodeAnswer
from moorage.engine.framework.status import PodError, Status
from moorage.engine.framework.victims import Victims
from moorage.engine.gangs.demand import Demand
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.counting import Counting, EmptyNodes
from moorage.engine.placement.planner.evicting_room import EvictingRoom
from moorage.engine.placement.planner.harm import Cost
from moorage.engine.placement.planner.idle_room import IdleRoom
from moorage.engine.placement.planner.least_harm import LeastHarm
from moorage.engine.placement.planner.packing import share_out
from moorage.engine.placement.planner.parts import Batch, Part, parts_of
from moorage.engine.placement.planner.pod_sets import PodSet, pod_sets_of
from moorage.engine.placement.planner.quorum import Quorum
from moorage.engine.placement.planner.room import Room
from moorage.engine.placement.planner.search import Budget, DeadEnd, Search, domains_for
from moorage.engine.placement.proposal import Seat
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod

# Budgets, in members seated. A step takes about a quarter of a millisecond.
_STEPS = 2000  # to find any arrangement
_STEPS_FOR_A_BETTER_DOMAIN = 100
_STEPS_FOR_LESS_HARM = 300
_FEW_VICTIMS = 64  # among more, or for more members, backtracking seldom finds a cheaper plan
_FEW_MEMBERS = 16
_SEATS_COMPARED = 256  # between domains, besides those of the first plan

_NOBODY: Mapping[str, Any] = {}


class Planner:
    """Serves one attempt, inside `NominatedPods.for_a_gang`. Only `seat` changes the plan."""

    def __init__(
        self,
        state: EngineState,
        plan: Plan,
        demand: Demand,
        members: Sequence[QueuedPod],
        nominated: Mapping[str, int] = _NOBODY,
        answers: Mapping[str, NodeAnswer] = _NOBODY,
        nodes: Mask | None = None,
    ) -> None:
        """`nominated` rows and extenders' `answers` are by UID. Only `nodes` are tried."""
        self._usable = state.cluster.usable if nodes is None else nodes
        self.state = state
        self.answers = answers
        self.pod_sets = pod_sets_of(state, members, self._usable, answers)
        self.root = parts_of(state.cluster, demand, self.pod_sets)
        self.quorum = Quorum(self.root, nominated)
        self.idle = IdleRoom(state, plan, self.root, nominated, answers)
        self.dead_end: DeadEnd | None = None  # the furthest that it got in idle room
        self.gave_up = False  # the budget refused it, and not the cluster
        self._plan = plan
        self._hardest_first()

    @property
    def errors(self) -> list[PodError]:
        """Why some members were passed over."""
        return [each.error for each in self.pod_sets if each.error] + self.idle.errors

    @property
    def has_choice(self) -> bool:
        """Whether other members than the quorum's might pass a quota that refuses those."""
        return self.quorum.has_surplus and len(self.root.batches) > 1

    @property
    def denial(self) -> Status | None:
        """What the quotas last said of a single member."""
        return self.idle.denial

    def smallest_quorum(self) -> list[QueuedPod]:
        self.quorum.choose(self._size, cheapest=self._size)
        members = self.quorum.members
        self._hardest_first()
        return members

    def seat(self) -> list[Seat] | None:
        """In idle room. On success, the plan holds the seats."""
        room, undecided = self.idle, []
        # A profile's quotas have judged only its own members together.
        room.admits_each = self.has_choice or len({each.profile for each in self.pod_sets}) > 1
        quick = Budget(_STEPS_FOR_A_BETTER_DOMAIN)
        for nodes in self._domains(room):
            for search in self._greedy_searches(room, nodes):
                if search.finds(nodes):
                    return list(room.seats)
                ends = filter(None, (self.dead_end, search.dead_end))
                self.dead_end = max(ends, key=lambda end: len(end.seats), default=None)
            if counting := self._might_yield_to_search(room, nodes):
                if Search(room, counting, quick).finds(nodes):
                    return list(room.seats)
                undecided += [(nodes, counting)] if quick.ran_out else []
        budget = Budget(_STEPS)
        for nodes, counting in reversed(undecided):  # the roomiest first
            if Search(room, counting, budget).finds(nodes):
                return list(room.seats)
        self.gave_up |= budget.ran_out
        return None

    def evict(
        self,
        victims: Mapping[PodSet, Victims],
        accepts: Callable[[Sequence[Seat]], bool] = lambda _: True,
        *,
        is_over_quota: bool,
    ) -> list[Seat] | None:
        """The seats, with their victims, of the cheapest plan that is found. See `LeastHarm`."""
        searching = next(iter(victims.values())).searching() if victims else nullcontext()
        with searching, self._keeping_all_reserved_room():
            return self._evict(victims, accepts, is_over_quota)

    @contextmanager
    def _keeping_all_reserved_room(self) -> Iterator[None]:
        state = self.state
        before = {each: each.kept for each in self.pod_sets if state.nominations.has_reservations}
        try:
            with state.nominations.choosing_victims():
                for each in before:
                    each.kept = state.nominated_pods.kept(each.pod, each.profile)
                yield
        finally:
            for each, kept in before.items():
                each.kept = kept

    def _evict(
        self,
        victims: Mapping[PodSet, Victims],
        accepts: Callable[[Sequence[Seat]], bool],
        is_over_quota: bool,
    ) -> list[Seat] | None:
        room = EvictingRoom(self.state, self._plan, self.root, victims)
        room.is_over_quota, harm = is_over_quota, LeastHarm(room, accepts)
        domains: list[Mask] = []
        left, best_nodes, limit = _SEATS_COMPARED, self._usable, self.state.cluster.time_limit
        for nodes in self._domains(room):
            domains.append(nodes)
            before = harm.best
            self._evict_greedily(room, harm, nodes)
            best_nodes = best_nodes if harm.best is before else nodes
            left -= max(self.root.missing, _FEW_MEMBERS // 2) if harm.best else 0
            if (harm.best and (left < 0 or not harm.best.cost.pods)) or limit.is_half_spent:
                break
        if harm.best and self._might_cost_less_again(room, harm):
            self._evict_greedily(room, harm, best_nodes)
        if domains and (budget := self._budget_for_less_harm(room, harm)):
            for nodes in domains:
                self._evict_thoroughly(room, harm, nodes, budget)
        return harm.best.seats if harm.best else None

    @cached_property
    def could_ever_fit(self) -> bool:
        """False if even an empty cluster would be too small."""
        return self.if_empty.could_be_whole(self.root, self._usable)

    @cached_property
    def if_empty(self) -> Counting:
        return Counting(EmptyNodes(self.state.cluster))

    def domains_to_wait_in(self, part: Part, nodes: Mask) -> Iterator[Mask]:
        """Where it would fit once pods have ended, those nearest to having room first."""
        needed = [each for each in part.localities if each.is_required or each in part.hints]
        return domains_for(self.idle, self.if_empty, part, nodes, needed)

    def fail_greedily(self) -> DeadEnd | None:
        """For a message about a gang that counting has refused."""
        search, before = Search(self.idle, Counting(self.idle)), self._plan.checkpoint()
        nodes = next(self.domains_to_wait_in(self.root, self._usable), self._usable)
        if not search.finds(nodes):
            self.dead_end = search.dead_end
        self._plan.roll_back(before)
        return self.dead_end

    def _domains(self, room: Room[Any]) -> Iterator[Mask]:
        root, counting, limit = self.root, Counting(room), self.state.cluster.time_limit
        is_flat = not (root.children or root.roles_missing)
        is_counted = is_flat and any(each.is_required for each in root.localities)  # by domain
        if not (is_counted or counting.could_be_whole(root, self._usable)):
            return
        for nodes in domains_for(room, counting, root, self._usable):
            limit.check()
            if is_flat or nodes is self._usable or counting.could_be_whole(root, nodes):
                yield nodes

    def _greedy_searches(self, room: Room[Any], nodes: Mask) -> Iterator[Search]:
        room.is_tight = False
        yield Search(room, Counting(room))
        if self.root.children and (meant := share_out(self.root, room, nodes)):
            yield Search(room, Counting(room), meant=meant)
        if len(self.root.batches) == 1:
            return
        room.is_tight = True  # scores spread pods, which can leave no room for the next size
        for cheapest in (None, self._size) if self.quorum.has_surplus else (None,):
            self.quorum.choose(lambda batch: -self._size(batch), cheapest=cheapest)
            yield Search(room, Counting(room))
        self._hardest_first()

    def _hardest_first(self) -> None:
        def ease(batch: Batch) -> tuple[float, float]:
            pod_set = batch.pod_set
            room = self.idle.copies(pod_set).sum() / len(pod_set.members)
            return room, -self._size(batch)

        self.quorum.choose(ease)

    def _size(self, batch: Batch) -> float:
        """The largest share of a node that one of its members takes."""
        columns, needs = self.state.cluster.resources, batch.pod_set.needs
        return max((n / columns[name].divisor.max(initial=1) for name, n in needs), default=0)

    def _might_yield_to_search(self, room: Room[Any], nodes: Mask) -> Counting | None:
        """After greedy seating has failed. None if that proves that nothing fits."""
        root, counting = self.root, Counting(room)
        if len(root.batches) == 1 and not root.children and self.pod_sets[0].ties.is_greedy:
            return None
        for pod_set in self.pod_sets:
            ties, size = pod_set.ties, len(pod_set.members)
            others = (
                each.pod.shape for each in self.pod_sets if ties.opens and each is not pod_set
            )
            needs_others = any(pod_set.profile.depends_on_pod(pod_set.pod, each) for each in others)
            is_telling = pod_set.changing and ties.is_greedy and not needs_others and size > 1
            if is_telling and (most := room.most_alone(pod_set, nodes)) < size:
                counting.limits[pod_set] = most
        return counting if counting.could_be_whole(root, nodes) else None

    def _evict_greedily(self, room: EvictingRoom, harm: LeastHarm, nodes: Mask) -> None:
        start, before = self._plan.checkpoint(), harm.best
        for search in self._greedy_searches(room, nodes):
            room.wanted = sum_of(entry.pod.shape.requests for entry in self.quorum.members)
            # Putting victims back may lower the cost, so a greedy plan is not cut short by it.
            room.ceiling = None
            if search.finds(nodes):
                harm.consider()
                self._plan.roll_back(start)
            if harm.best is not before and self.root.missing > _FEW_MEMBERS:
                self._hardest_first()
                return

    def _might_cost_less_again(self, room: EvictingRoom, harm: LeastHarm) -> bool:
        """A priority or a gang that had to be hit anyway may offer room that spares others."""
        assert harm.best is not None
        losses = [each.loss for each in harm.best.evictions if each.loss.cost.pods]
        room.lowest_priority = harm.best.cost.priority
        room.lost_gangs = {loss.whole for loss in losses if loss.whole}
        is_mixed = any(loss.cost.priority < room.lowest_priority for loss in losses)
        return len(losses) > 1 and (is_mixed or bool(room.lost_gangs))

    def _budget_for_less_harm(self, room: EvictingRoom, harm: LeastHarm) -> Budget | None:
        is_small = room.victim_count <= _FEW_VICTIMS and self.root.missing <= _FEW_MEMBERS
        if harm.best is None:
            # Counting cannot see what votes will refuse, so it would prune too little.
            is_promising = is_small and not room.evictions.refusals
            return Budget(_STEPS if is_promising else _STEPS_FOR_A_BETTER_DOMAIN)
        is_alone = self.quorum.size == 1 and not harm.best.is_twofold
        if is_alone or harm.best.cost == Cost() or self.root.missing > _FEW_MEMBERS:
            return None
        if any(each.ties.evictions_raise_most for each in self.pod_sets):
            return None  # each node's price takes a search for devices, and no bound spares any
        return Budget(_STEPS_FOR_LESS_HARM if is_small else self.root.missing * 4)

    def _evict_thoroughly(
        self, room: EvictingRoom, harm: LeastHarm, nodes: Mask, budget: Budget
    ) -> None:
        if budget.ran_out:
            return
        room.ceiling = harm.best.cost if harm.best else None
        room.wanted = sum_of(entry.pod.shape.requests for entry in self.quorum.members)
        room.evictions.asks_anew = True
        for _ in Search(room, Counting(room), budget).arrangements(nodes):
            harm.consider()
