"""One attempt to place a gang that has enough members."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from moorage.api.disruption import is_being_preempted
from moorage.api.pod_group import PodGroup
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.nominations import Nomination, Precedence
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import UNSCHEDULABLE, NodeAnswer, Placement
from moorage.engine.framework.plugin import Status
from moorage.engine.gangs.index import Gangs
from moorage.engine.placement.gang import sizing
from moorage.engine.placement.gang.planner import GangPlanner, Seat
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.gang.waiting_room import nodes_to_hold
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.pod import NO_NODES
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queue import QueuedPod


@dataclass
class Setback:
    reason: str
    message: str
    victims: dict[QueuedPod, tuple[PodInfo, ...]] = field(default_factory=dict)
    post_filter_writes: dict[QueuedPod, tuple[object, ...]] = field(default_factory=dict)
    holding: bool = False  # room is now held for it as it frees up


class GangAttempt:
    def __init__(
        self,
        state: EngineState,
        gang: QueuedGang,
        group: PodGroup,
        members: list[QueuedPod],
        need: int,
        answers: Mapping[str, NodeAnswer],
    ) -> None:
        self._state = state
        self._cluster = state.cluster
        self._gang = gang
        self._group = group
        self._members = members
        self._need = need
        self._answers = answers
        self._half_bound = gang.half_bound_since is not None and not gang.overdue
        self._old_nominations: list[Nomination] = []
        self._lacking = ""
        self._objection: Status | None = None

    def run(self, may_hold: bool) -> list[Placement] | Setback:
        """Raises `PodError`."""
        uids = [entry.pod.uid for entry in self._members]
        with self._state.nominations.set_aside(uids, restore=False) as self._old_nominations:
            try:
                return self._decide(may_hold)
            finally:
                for old in self._old_nominations:
                    self._settle(old)

    def _decide(self, may_hold: bool) -> list[Placement] | Setback:
        state, need = self._state, self._need
        pod_sets = sizing.pod_sets_of(state, self._members)
        order = sizing.hardest_first(pod_sets, need)
        quorum = [entry.pod for entry in order[:need]]
        previous = {nomination.owner.uid: nomination.node for nomination in self._old_nominations}
        floors = self._cluster.index(Gangs).missing_roles(self._gang.key)
        planner = GangPlanner(state, pod_sets, need, previous, self._answers, floors)
        denial = self._gang.profile.admit(quorum)
        room = sizing.most_that_fit(pod_sets)
        # A nominee need not mind every hold, so it may have more room than was counted.
        if (room >= need or self._was_nominated) and not (denial and len(order) == need):
            with Plan(self._cluster) as plan:
                if (
                    seats := planner.seat(plan, self._domains(pod_sets, now=True))
                ) and self._is_viable():
                    return self._take(plan, seats)
        if denial is None and isinstance(planner.obstacle, Status):
            denial = planner.obstacle
        denial = denial or self._objection
        setback = self._explain(denial, planner, pod_sets, room)
        if self._awaits_victims(pod_sets):
            self._keep_nominations()
            return setback
        self._gang.victims.clear()
        if (denial and denial.unresolvable) or not sizing.could_ever_fit(
            self._cluster, pod_sets, need
        ):
            return setback
        if self._lacking or self._objection:
            return setback
        if not self._preempt(planner, pod_sets, setback) and (may_hold or self._half_bound):
            setback.holding = self._hold(order, pod_sets, previous, quorum)
        return setback

    @property
    def _was_nominated(self) -> bool:
        return any(nomination.published for nomination in self._old_nominations)

    def _take(self, plan: Plan, seats: list[Seat]) -> list[Placement]:
        plan.commit()
        self._gang.victims.clear()
        placements = [self._state.assume(s.entry, s.row, s.pre_bind_writes) for s in seats]
        for (
            nomination
        ) in self._old_nominations:  # if others stood in for a nominee, it still gets its room
            if nomination.published and nomination.owner.uid not in self._state.tracker.assumed:
                self._state.nominations.add(nomination)
        return placements

    def _keep_nominations(self) -> None:
        for nomination in self._old_nominations:
            self._state.nominations.add(nomination)

    def _domains(self, pod_sets: list[sizing.PodSet], *, now: bool) -> Iterable[Mask]:
        """Those in which it holds room already come first, or that room would never drain."""
        cluster, find = self._cluster, self._gang.rules.domains
        if find is None:
            return [cluster.usable]
        domains = find(sizing.demand_of(cluster, pod_sets, self._need, now=now))
        held = [
            row
            for nomination in self._old_nominations
            if (row := cluster.node_row(nomination.node)) is not None
        ]
        if held and not now:
            domains = sorted(domains, key=lambda nodes: not nodes[held].all())
        return (cluster.usable if nodes.all() else nodes & cluster.usable for nodes in domains)

    def _explain(
        self, denial: Status | None, planner: GangPlanner, pod_sets: list[sizing.PodSet], room: int
    ) -> Setback:
        subject = f"gang {self._gang.name}"
        if denial and (denial.reason != UNSCHEDULABLE or room >= self._need):
            return Setback(denial.reason, f"{subject}: {denial.message}")
        if self._lacking:
            return Setback(UNSCHEDULABLE, f"{subject}: {self._lacking}")
        if not self._cluster.usable.any():
            why = NO_NODES
        elif planner.most_seated >= 0:
            room, why = planner.most_seated, str(planner.obstacle)
        elif room >= self._need and self._gang.rules.domains:
            together = f"needs {self._need} pod(s) placed together in one network domain"
            return Setback(UNSCHEDULABLE, f"{subject} {together}, and none has room for them")
        else:
            why = sizing.why_no_more(self._state, pod_sets)
        more = " more" if self._cluster.index(Gangs).size(self._gang.key) else ""
        need = f"needs {self._need}{more} pod(s) placed together, and there is room for {room}"
        return Setback(UNSCHEDULABLE, f"{subject} {need}: {why}")

    def _is_viable(self) -> bool:
        """Call with the seats in the plan."""
        self._objection = self._gang.rules.objection()
        return self._objection is None and self._has_min_resources()

    def _has_min_resources(self) -> bool:
        """A gang that has begun must finish regardless."""
        if not self._group.spec.min_resources or not self._gang.rules.needs_min_resources:
            return True
        placed = self._cluster.index(Gangs).members(self._gang.key)
        begun = len(placed) > self._need
        self._lacking = (
            "" if begun else sizing.lacking_resources(self._cluster, self._group, placed)
        )
        return not self._lacking

    def _awaits_victims(self, pod_sets: list[sizing.PodSet]) -> bool:
        cluster, gang = self._cluster, self._gang
        gang.victims = {
            uid
            for uid in gang.victims & cluster.evicting
            if not cluster.is_down(cluster.pod_rows[uid])
        }
        held = {h.owner.uid: cluster.node_row(h.node) for h in self._old_nominations if h.published}
        seats = {uid: row for uid, row in held.items() if row is not None}
        # A plan that has lost a seat is not worth a wait.
        if len(seats) < self._need or not all(
            self._are_open(pod_set, seats) for pod_set in pod_sets
        ):
            return False
        return bool(gang.victims) or any(
            pod.uid in cluster.evicting or is_being_preempted(pod.pod)
            for row in set(seats.values())
            for pod in cluster.pods[row].values()
        )

    def _are_open(self, pod_set: sizing.PodSet, seats: Mapping[str, int]) -> bool:
        """Whether the nodes themselves, as by a taint, would still take these members."""
        rows = [seats[e.pod.uid] for e in pod_set.members if e.pod.uid in seats]
        entry = pod_set.members[0]
        return not rows or bool(
            self._state.fit(entry)
            .without(
                lambda p: (
                    bool(p.reads)
                    or p in entry.profile.resource_filters
                    or p.depends_on_pods(entry.pod)
                )
            )[rows]
            .all()
        )

    def _preempt(
        self, planner: GangPlanner, pod_sets: list[sizing.PodSet], setback: Setback
    ) -> bool:
        state = self._state
        if state.extenders and any(state.extenders.judge_victims(e.pod) for e in self._members):
            setback.message += " preemption: not for a gang whose victims an extender must review."
            return False
        with Plan(self._cluster) as plan:
            seats = planner.seat(plan, self._domains(pod_sets, now=False), evicting=True)
            works = seats is not None and self._is_viable()
        seats = seats if seats and works else []
        pods, victims = [s.entry.pod for s in seats], [v for s in seats for v in s.victims]
        # With no victims, it only waits for pods to leave a quota. Room freed for it stays its own.
        has_room = bool(seats) and self._was_nominated and bool(self._gang.profile.admit(pods))
        if not (state.may_trade(self._gang.profile, pods, victims) if victims else has_room):
            setback.message += planner.missing_right
            if planner.post_filter_writes:
                setback.post_filter_writes = dict([planner.post_filter_writes])
            return False
        self._nominate(seats)
        setback.victims = {seat.entry: tuple(seat.victims) for seat in seats if seat.victims}
        return True

    def _nominate(self, seats: list[Seat]) -> None:
        victims = [victim for seat in seats for victim in seat.victims]
        if self._state.must_await_deletions(seats[0].entry.pod, victims):
            self._keep_nominations()
            for seat in seats:
                seat.victims = []
            return
        levels = [
            s.result.nomination_priority for s in seats if s.result and s.result.nomination_priority
        ]
        # The gang needs all its seats, so each is as safe as the best protected.
        level = max([self._gang.priority(self._cluster), *levels])
        for seat in seats:
            nomination = self._state.nominations.nomination(
                seat.entry.pod, self._cluster.names[seat.row], level
            )
            self._gang.victims.update(victim.uid for victim in seat.victims)
            seat.victims = list(self._state.nominate(nomination, seat.victims, seat.result))

    def _hold(
        self,
        order: list[QueuedPod],
        pod_sets: list[sizing.PodSet],
        previous: dict[str, str],
        quorum: list[PodInfo],
    ) -> bool:
        borrows = not self._half_bound and self._gang.profile.is_entitled(quorum) is False
        precedence = Precedence(self._gang.priority(self._cluster), borrowed=borrows)
        placed = self._cluster.index(Gangs).members(self._gang.key)
        choices = (
            nodes_to_hold(self._state, order, self._need, previous, placed, nodes)
            for nodes in self._domains(pod_sets, now=False)
        )
        with self._state.nominations.for_a_gang():
            chosen = next(filter(None, choices), {})
        for entry, node in chosen.items():
            self._state.nominations.add(Nomination(entry.pod, node, precedence))
        return bool(chosen)

    def _settle(self, old: Nomination) -> None:
        """Wake other pods only for room that this attempt really gave up."""
        uid = old.owner.uid
        new, placement = self._state.nominations.of(uid), self._state.tracker.assumed.get(uid)
        kept = new or placement
        if kept is None or kept.node != old.node or (new and new.precedence < old.precedence):
            self._state.queue.events.note_pod(old.owner.shape, self._cluster.rows.get(old.node))
