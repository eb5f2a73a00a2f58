"""One attempt to place a gang that has enough members: first propose, then commit."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from moorage.api.disruption import is_being_preempted
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.nominations import Nomination, Precedence
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import NodeAnswer, Placement
from moorage.engine.framework.fit import NO_NODES
from moorage.engine.framework.profile import Profile
from moorage.engine.framework.status import UNSCHEDULABLE, Status
from moorage.engine.placement.gang import sizing
from moorage.engine.placement.gang.demands import demand_of
from moorage.engine.placement.gang.holds import nodes_to_hold
from moorage.engine.placement.gang.planner import GangPlanner
from moorage.engine.placement.gang.queued import KeepsRoom, QueuedGang
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.proposal import Proposal, Seat
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod


class GangAttempt:
    """`propose` may raise `PodError`."""

    def __init__(
        self,
        state: EngineState,
        queued: QueuedGang,
        members: list[QueuedPod],
        answers: Mapping[str, NodeAnswer],
        need: int = 0,
    ) -> None:
        """`answers` are the extenders', by UID. `need` is by default what the gang is missing."""
        assert queued.gang.spec is not None
        self.unpublished: list[Nomination] = []  # the room that it proposes to keep as it frees up
        self._state = state
        self._cluster = state.cluster
        self._queued = queued
        self._gang = queued.gang
        self._spec = queued.gang.spec
        self._rules = queued.current_rules()
        self._members = members
        self._need = need or queued.gang.missing or 0
        self._answers = answers
        self._is_half_bound = queued.half_bound_since is not None and not queued.overdue
        self._pod_sets: list[sizing.PodSet] = []
        self._old: list[Nomination] = []  # its members' nominations before this attempt
        self._awaited: set[str] | None = None  # if it keeps those: the victims yet to go
        self._lacking = ""
        self._objection: Status | None = None

    def propose(
        self, plan: Plan, *, evicting: bool = True, keeps_room: KeepsRoom = KeepsRoom.NO
    ) -> Proposal:
        """If it fits, the plan is left with its members seated."""
        uids = [entry.pod.uid for entry in self._members]
        with self._state.nominations.set_aside(uids) as self._old:
            return self._propose(plan, evicting=evicting, keeps_room=keeps_room)

    def commit(self, plan: Plan, proposal: Proposal) -> list[Placement]:
        """Afterwards each seat has only the victims that no earlier decision is evicting."""
        state, placements = self._state, []
        self._queued.victims = self._awaited or set()
        if self._awaited is not None:
            return []
        if proposal.seats and state.must_await_deletions(self._members[0].pod, proposal.victims):
            proposal.seats = ()
            return []
        for old in self._old:
            # If others stood in for a nominated member, it still gets the room that it freed.
            if not (proposal.fits and old.published):
                state.nominations.drop(old.owner.uid)
        if proposal.fits:
            plan.commit()
            placements = [state.assume(s.entry, s.row, s.pre_bind_writes) for s in proposal.seats]
        else:
            self._nominate(proposal.seats)
        for nomination in self.unpublished:
            state.nominations.add(nomination)
        for old in self._old:
            self._note_if_given_up(old)
        return placements

    def _propose(self, plan: Plan, *, evicting: bool, keeps_room: KeepsRoom) -> Proposal:
        state, need = self._state, self._need
        self._pod_sets = pod_sets = sizing.pod_sets_of(state, self._members)
        order = sizing.hardest_first(pod_sets, need)
        previous = {old.owner.uid: old.node for old in self._old}
        floors = self._gang.missing_by_part
        planner = GangPlanner(state, pod_sets, need, previous, self._answers, floors)
        denial = _denial_of(order[:need])
        room = sizing.most_that_fit(pod_sets)
        # A nominated member may use some room that is kept for others, which `room` leaves out.
        if (room >= need or self._was_nominated) and not (denial and len(order) == need):
            seats = planner.seat(plan, self._domains(now=True))
            if seats and self._is_viable():
                return Proposal(seats)
            plan.roll_back()
        if denial is None and isinstance(planner.obstacle, Status):
            denial = planner.obstacle
        denial = denial or self._objection
        proposal = Proposal((), *self._explain(denial, planner, room), denial)
        proposal.tightest = sizing.tightest(pod_sets).members
        if (awaited := self._victims_to_await()) is not None:
            self._awaited = awaited
            return proposal
        is_refused = bool(denial and denial.unresolvable)
        proposal.could_ever_fit = not is_refused and sizing.could_ever_fit(
            self._cluster, pod_sets, need
        )
        if self._lacking or self._objection or not proposal.could_ever_fit:
            return proposal
        if evicting and self._spec.may_preempt:
            self._add_evictions(planner, proposal)
        if not proposal.seats and keeps_room is not KeepsRoom.NO:
            self.unpublished = self._room_to_keep(order, previous, keeps_room)
        return proposal

    @property
    def _was_nominated(self) -> bool:
        return any(old.published for old in self._old)

    def _domains(self, *, now: bool) -> Iterable[Mask]:
        """Those in which it keeps room already come first, or that room would never drain."""
        cluster, pods = self._cluster, [entry.pod for entry in self._members]
        locality = demand_of(self._gang, pods, self._queued.profile).locality
        if locality is None:
            return [cluster.usable]
        room = sum(locality.domains.sums(each.copies) for each in self._pod_sets)
        order = np.lexsort((room, locality.domains.tiers))
        order = order[locality.allowed.take(order)].tolist()
        domains = [cluster.mask(locality.domains.rows_of(each)) for each in order]
        if not locality.is_required:
            domains = [*(domains if now else ()), cluster.usable]
        kept = [row for old in self._old if (row := cluster.node_row(old.node)) is not None]
        if kept and not now:
            domains = sorted(domains, key=lambda nodes: not nodes[kept].all())
        return (cluster.usable if nodes.all() else nodes & cluster.usable for nodes in domains)

    def _explain(self, denial: Status | None, planner: GangPlanner, room: int) -> tuple[str, str]:
        """The reason and the message for a gang that does not fit now."""
        subject, topology = f"gang {self._gang.name}", self._queued.profile.topology
        if denial and (denial.reason != UNSCHEDULABLE or room >= self._need):
            return denial.reason, f"{subject}: {denial.message}"
        if self._lacking:
            return UNSCHEDULABLE, f"{subject}: {self._lacking}"
        if not self._cluster.usable.any():
            why = NO_NODES
        elif planner.most_seated >= 0:
            room, why = planner.most_seated, str(planner.obstacle)
        elif room >= self._need and topology and topology.locality(self._members[0].pod):
            together = f"needs {self._need} pod(s) placed together in one network domain"
            return UNSCHEDULABLE, f"{subject} {together}, and none has room for them"
        else:
            why = sizing.why_no_more(self._state, self._pod_sets)
        more = " more" if self._gang.size else ""
        need = f"needs {self._need}{more} pod(s) placed together, and there is room for {room}"
        return UNSCHEDULABLE, f"{subject} {need}: {why}"

    def _is_viable(self) -> bool:
        """Call with the seats in the plan. A gang that has begun need not find `min_resources`."""
        self._objection = self._rules.permit()
        has_begun = self._gang.size > self._need or self._gang.succeeded.total()
        if self._objection is None and self._spec.min_resources and not has_begun:
            placed = self._gang.members.values()
            self._lacking = sizing.lacking_resources(
                self._cluster, self._spec.min_resources, placed
            )
        return not (self._objection or self._lacking)

    def _victims_to_await(self) -> set[str] | None:
        """None unless an earlier preemption is still under way, and would still seat the gang."""
        cluster = self._cluster
        nominated = {
            old.owner.uid: cluster.node_row(old.node) for old in self._old if old.published
        }
        seats = {uid: row for uid, row in nominated.items() if row is not None}
        if len(seats) < self._need or not all(self._are_open(s, seats) for s in self._pod_sets):
            return None
        victims = self._queued.victims & cluster.evicting
        victims = {uid for uid in victims if not cluster.is_down(cluster.pod_rows[uid])}
        is_under_way = victims or any(
            pod.uid in cluster.evicting or is_being_preempted(pod.pod)
            for row in set(seats.values())
            for pod in cluster.pods[row].values()
        )
        return victims if is_under_way else None

    def _are_open(self, pod_set: sizing.PodSet, seats: Mapping[str, int]) -> bool:
        """Whether the nodes themselves would still take these members, and have no new taint."""
        rows = [seats[e.pod.uid] for e in pod_set.members if e.pod.uid in seats]
        if not rows:
            return True
        entry = pod_set.members[0]
        by_room = entry.profile.resource_filters
        nodes = self._state.fit(entry).without(
            lambda p: bool(p.reads) or p in by_room or p.depends_on_pods(entry.pod)
        )
        return bool(nodes[rows].all())

    def _add_evictions(self, planner: GangPlanner, proposal: Proposal) -> None:
        state, profile = self._state, self._queued.profile
        if state.extenders and any(state.extenders.judge_victims(e.pod) for e in self._members):
            proposal.message += " preemption: not for a gang whose victims an extender must review."
            return
        with Plan(self._cluster) as plan:
            seats = planner.seat(plan, self._domains(now=False), evicting=True)
            seats = seats if seats and self._is_viable() else []
        pods, victims = [s.entry.pod for s in seats], [v for s in seats for v in s.victims]
        # With no victims, it only waits for pods to leave its quota, and keeps the room it freed.
        has_room = bool(seats) and self._was_nominated and bool(_denial_of(s.entry for s in seats))
        if state.may_trade(profile, pods, victims) if victims else has_room:
            proposal.seats = seats
        else:
            proposal.message += planner.missing_right
            proposal.post_filter_writes = planner.post_filter_writes

    def _room_to_keep(
        self, order: list[QueuedPod], previous: Mapping[str, str], keeps_room: KeepsRoom
    ) -> list[Nomination]:
        quorum, queued = [entry.pod for entry in order[: self._need]], self._queued
        borrows = not self._is_half_bound and queued.profile.is_entitled(quorum) is False
        is_early = keeps_room is KeepsRoom.FROM_BORROWERS
        if is_early and borrows:
            return []
        precedence = Precedence(queued.priority(self._cluster), only_borrowers=borrows or is_early)
        placed = list(self._gang.members.values())
        choices = (
            nodes_to_hold(self._state, order, self._need, previous, placed, nodes)
            for nodes in self._domains(now=False)
        )
        with self._state.nominated_pods.for_a_gang():
            chosen = next(filter(None, choices), {})
        return [Nomination(entry.pod, node, precedence) for entry, node in chosen.items()]

    def _nominate(self, seats: Sequence[Seat]) -> None:
        state, names = self._state, self._cluster.names
        asked = filter(None, (seat.result.nomination_priority for seat in seats if seat.result))
        # The gang needs all its seats, so each is as safe as the best protected.
        priority = max([self._queued.priority(self._cluster), *asked])
        for seat in seats:
            nomination = state.nominations.published(seat.entry.pod, names[seat.row], priority)
            self._queued.victims.update(victim.uid for victim in seat.victims)
            seat.victims = state.nominate(nomination, seat.victims, seat.result)

    def _note_if_given_up(self, old: Nomination) -> None:
        """Wake other pods only for room that this attempt really gave up."""
        uid = old.owner.uid
        new, placement = self._state.nominations.of(uid), self._state.tracker.assumed.get(uid)
        kept = new or placement
        if kept is None or kept.node != old.node or (new and new.precedence < old.precedence):
            self._state.queue.events.note_pod(old.owner.shape, self._cluster.rows.get(old.node))


def _denial_of(members: Iterable[QueuedPod]) -> Status | None:
    """Members may name different schedulers, and a profile can only judge its own pods."""
    by_profile: dict[Profile, list[PodInfo]] = {}
    for entry in members:
        by_profile.setdefault(entry.profile, []).append(entry.pod)
    return next(filter(None, (profile.admit(pods) for profile, pods in by_profile.items())), None)
