"""One attempt to place a gang that has enough members."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from moorage.api.disruption import is_being_preempted
from moorage.api.pod_group import PodGroup
from moorage.engine.arrays import Mask
from moorage.engine.attempt import NO_NODES
from moorage.engine.decisions import UNSCHEDULABLE, NodeAnswer, Placement
from moorage.engine.gangs import sizing
from moorage.engine.gangs.holding import nodes_to_hold
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.planner import GangPlanner, Seat
from moorage.engine.gangs.state import Gang
from moorage.engine.holds import Hold, Strength
from moorage.engine.plan import Plan
from moorage.engine.plugin import Denial
from moorage.engine.queue import Entry
from moorage.engine.shape import PodInfo
from moorage.engine.workspace import Workspace


@dataclass
class Setback:
    reason: str
    message: str
    victims: dict[Entry, tuple[PodInfo, ...]] = field(default_factory=dict)
    chores: dict[Entry, tuple[object, ...]] = field(default_factory=dict)
    holding: bool = False  # room is now held for it as it frees up


class GangAttempt:
    def __init__(
        self,
        work: Workspace,
        gang: Gang,
        group: PodGroup,
        members: list[Entry],
        need: int,
        answers: Mapping[str, NodeAnswer],
    ) -> None:
        self._work = work
        self._cluster = work.cluster
        self._gang = gang
        self._group = group
        self._members = members
        self._need = need
        self._answers = answers
        self._half_bound = gang.half_bound_since is not None and not gang.overdue
        self._old_holds: list[Hold] = []
        self._lacking = ""
        self._objection: Denial | None = None

    def run(self, may_hold: bool) -> list[Placement] | Setback:
        """Raises `PodError`."""
        uids = [entry.pod.uid for entry in self._members]
        with self._work.holds.set_aside(uids, restore=False) as self._old_holds:
            try:
                return self._decide(may_hold)
            finally:
                for old in self._old_holds:
                    self._settle(old)

    def _decide(self, may_hold: bool) -> list[Placement] | Setback:
        work, need = self._work, self._need
        roles = sizing.roles_of(work, self._members)
        order = sizing.hardest_first(roles, need)
        quorum = [entry.pod for entry in order[:need]]
        previous = {hold.owner.uid: hold.node for hold in self._old_holds}
        floors = self._cluster.index(Gangs).missing_roles(self._gang.key)
        planner = GangPlanner(work, roles, need, previous, self._answers, floors)
        denial = self._gang.profile.admit(quorum)
        room = sizing.most_that_fit(roles)
        # A nominee need not mind every hold, so it may have more room than was counted.
        if (room >= need or self._was_nominated) and not (denial and len(order) == need):
            with Plan(self._cluster) as plan:
                if (
                    seats := planner.seat(plan, self._domains(roles, now=True))
                ) and self._is_viable():
                    return self._take(plan, seats)
        if denial is None and isinstance(planner.obstacle, Denial):
            denial = planner.obstacle
        denial = denial or self._objection
        setback = self._explain(denial, planner, roles, room)
        if self._awaits_victims(roles):
            self._keep_holds()
            return setback
        self._gang.victims.clear()
        if (denial and denial.hopeless) or not sizing.could_ever_fit(self._cluster, roles, need):
            return setback
        if self._lacking or self._objection:
            return setback
        if not self._preempt(planner, roles, setback) and (may_hold or self._half_bound):
            setback.holding = self._hold(order, roles, previous, quorum)
        return setback

    @property
    def _was_nominated(self) -> bool:
        return any(hold.nominated for hold in self._old_holds)

    def _take(self, plan: Plan, seats: list[Seat]) -> list[Placement]:
        plan.commit()
        self._gang.victims.clear()
        placements = [self._work.reserve(s.entry, s.row, s.preparations) for s in seats]
        for hold in self._old_holds:  # if others stood in for a nominee, it still gets its room
            if hold.nominated and hold.owner.uid not in self._work.tracker.reserved:
                self._work.holds.add(hold)
        return placements

    def _keep_holds(self) -> None:
        for hold in self._old_holds:
            self._work.holds.add(hold)

    def _domains(self, roles: list[sizing.Role], *, now: bool) -> Iterable[Mask]:
        """Those in which it holds room already come first, or that room would never drain."""
        cluster, find = self._cluster, self._gang.rules.domains
        if find is None:
            return [cluster.usable]
        domains = find(sizing.demand_of(cluster, roles, self._need, now=now))
        held = [row for hold in self._old_holds if (row := cluster.node_row(hold.node)) is not None]
        if held and not now:
            domains = sorted(domains, key=lambda nodes: not nodes[held].all())
        return (cluster.usable if nodes.all() else nodes & cluster.usable for nodes in domains)

    def _explain(
        self, denial: Denial | None, planner: GangPlanner, roles: list[sizing.Role], room: int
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
            why = sizing.why_no_more(self._work, roles)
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

    def _awaits_victims(self, roles: list[sizing.Role]) -> bool:
        cluster, gang = self._cluster, self._gang
        gang.victims = {
            uid
            for uid in gang.victims & cluster.evicting
            if not cluster.is_down(cluster.pod_rows[uid])
        }
        held = {h.owner.uid: cluster.node_row(h.node) for h in self._old_holds if h.nominated}
        seats = {uid: row for uid, row in held.items() if row is not None}
        # A plan that has lost a seat is not worth a wait.
        if len(seats) < self._need or not all(self._are_open(role, seats) for role in roles):
            return False
        return bool(gang.victims) or any(
            pod.uid in cluster.evicting or is_being_preempted(pod.pod)
            for row in set(seats.values())
            for pod in cluster.pods[row].values()
        )

    def _are_open(self, role: sizing.Role, seats: Mapping[str, int]) -> bool:
        """Whether the nodes themselves, as by a taint, would still take these members."""
        rows = [seats[e.pod.uid] for e in role.members if e.pod.uid in seats]
        entry = role.members[0]
        return not rows or bool(
            self._work.fit(entry)
            .without(
                lambda p: (
                    bool(p.reads)
                    or p in entry.profile.resource_filters
                    or p.minds_neighbours(entry.pod)
                )
            )[rows]
            .all()
        )

    def _preempt(self, planner: GangPlanner, roles: list[sizing.Role], setback: Setback) -> bool:
        work = self._work
        if work.advisers and any(work.advisers.judge_victims(e.pod) for e in self._members):
            setback.message += " preemption: not for a gang whose victims an extender must review."
            return False
        with Plan(self._cluster) as plan:
            seats = planner.seat(plan, self._domains(roles, now=False), evicting=True)
            works = seats is not None and self._is_viable()
        seats = seats if seats and works else []
        pods, victims = [s.entry.pod for s in seats], [v for s in seats for v in s.victims]
        # With no victims, it only waits for pods to leave a quota. Room freed for it stays its own.
        has_room = bool(seats) and self._was_nominated and bool(self._gang.profile.admit(pods))
        if not (work.may_trade(self._gang.profile, pods, victims) if victims else has_room):
            setback.message += planner.missing_right
            if planner.chores:
                setback.chores = dict([planner.chores])
            return False
        self._nominate(seats)
        setback.victims = {seat.entry: tuple(seat.victims) for seat in seats if seat.victims}
        return True

    def _nominate(self, seats: list[Seat]) -> None:
        victims = [victim for seat in seats for victim in seat.victims]
        if self._work.must_await_deletions(seats[0].entry.pod, victims):
            self._keep_holds()
            for seat in seats:
                seat.victims = []
            return
        levels = [s.remedy.hold_level for s in seats if s.remedy and s.remedy.hold_level]
        # The gang needs all its seats, so each is as safe as the best protected.
        level = max([self._gang.priority(self._cluster), *levels])
        for seat in seats:
            hold = self._work.holds.nomination(seat.entry.pod, self._cluster.names[seat.row], level)
            self._gang.victims.update(victim.uid for victim in seat.victims)
            seat.victims = list(self._work.nominate(hold, seat.victims, seat.remedy))

    def _hold(
        self,
        order: list[Entry],
        roles: list[sizing.Role],
        previous: dict[str, str],
        quorum: list[PodInfo],
    ) -> bool:
        borrows = not self._half_bound and self._gang.profile.is_entitled(quorum) is False
        strength = Strength(self._gang.priority(self._cluster), borrowed=borrows)
        placed = self._cluster.index(Gangs).members(self._gang.key)
        choices = (
            nodes_to_hold(self._work, order, self._need, previous, placed, nodes)
            for nodes in self._domains(roles, now=False)
        )
        with self._work.holds.for_a_gang():
            chosen = next(filter(None, choices), {})
        for entry, node in chosen.items():
            self._work.holds.add(Hold(entry.pod, node, strength))
        return bool(chosen)

    def _settle(self, old: Hold) -> None:
        """Wake other pods only for room that this attempt really gave up."""
        uid = old.owner.uid
        new, placement = self._work.holds.of(uid), self._work.tracker.reserved.get(uid)
        kept = new or placement
        if kept is None or kept.node != old.node or (new and new.strength < old.strength):
            self._work.queue.changes.note_pod(old.owner.shape, self._cluster.rows.get(old.node))
