"""What an attempt on a gang would do, with nothing done."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.api.pod_group import PodGroup
from moorage.engine.decisions import Placement
from moorage.engine.gangs import sizing
from moorage.engine.gangs.attempt import GangAttempt, Setback
from moorage.engine.gangs.planner import GangPlanner, Seat
from moorage.engine.gangs.state import Gang
from moorage.engine.plan import Plan
from moorage.engine.plugin import Denial
from moorage.engine.queue import Entry
from moorage.engine.workspace import Workspace


class GangRehearsal(GangAttempt):
    """The engine's own attempt, less each step that would outlast it."""

    seats: Sequence[Seat] = ()  # where the members would go, at once or after evictions
    tightest: sizing.Role | None = None  # after a setback: the role with the least room
    denial: Denial | None = None

    def __init__(
        self, work: Workspace, gang: Gang, group: PodGroup, members: list[Entry], need: int
    ) -> None:
        rules = gang.profile.gang_source.gang_rules(gang.key)
        double = replace(gang, rules=rules, victims=set(gang.victims))
        super().__init__(work, double, group, members, need, {})
        self._evicting = False

    def rehearse(self, *, evicting: bool) -> Setback | None:
        """None if it would be placed. Raises `PodError`."""
        self._evicting = evicting
        with self._work.holds.set_aside(e.pod.uid for e in self._members) as self._old_holds:
            outcome = self._decide(may_hold=False)
        return outcome if isinstance(outcome, Setback) else None

    def _take(self, plan: Plan, seats: list[Seat]) -> list[Placement]:
        self.seats = seats
        return []

    def _explain(
        self, denial: Denial | None, planner: GangPlanner, roles: list[sizing.Role], room: int
    ) -> Setback:
        self.tightest, self.denial = sizing.tightest(roles), denial
        return super()._explain(denial, planner, roles, room)

    def _preempt(self, planner: GangPlanner, roles: list[sizing.Role], setback: Setback) -> bool:
        return self._evicting and super()._preempt(planner, roles, setback)

    def _nominate(self, seats: list[Seat]) -> None:
        self.seats = seats

    def _hold(self, *_: object) -> bool:
        return False
