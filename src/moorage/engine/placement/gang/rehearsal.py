"""What an attempt on a gang would do, with nothing done."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.api.pod_group import PodGroup
from moorage.engine.decisions import Placement
from moorage.engine.framework.plugin import Status
from moorage.engine.placement.gang import sizing
from moorage.engine.placement.gang.attempt import GangAttempt, Setback
from moorage.engine.placement.gang.planner import GangPlanner, Seat
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queue import QueuedPod


class GangRehearsal(GangAttempt):
    """The engine's own attempt, less each step that would outlast it."""

    seats: Sequence[Seat] = ()  # where the members would go, at once or after evictions
    tightest: sizing.PodSet | None = None  # after a setback: the role with the least room
    denial: Status | None = None

    def __init__(
        self,
        state: EngineState,
        gang: QueuedGang,
        group: PodGroup,
        members: list[QueuedPod],
        need: int,
    ) -> None:
        rules = gang.profile.gang_source.gang_rules(gang.key)
        double = replace(gang, rules=rules, victims=set(gang.victims))
        super().__init__(state, double, group, members, need, {})
        self._evicting = False

    def rehearse(self, *, evicting: bool) -> Setback | None:
        """None if it would be placed. Raises `PodError`."""
        self._evicting = evicting
        with self._state.nominations.set_aside(
            e.pod.uid for e in self._members
        ) as self._old_nominations:
            outcome = self._decide(may_hold=False)
        return outcome if isinstance(outcome, Setback) else None

    def _take(self, plan: Plan, seats: list[Seat]) -> list[Placement]:
        self.seats = seats
        return []

    def _explain(
        self, denial: Status | None, planner: GangPlanner, pod_sets: list[sizing.PodSet], room: int
    ) -> Setback:
        self.tightest, self.denial = sizing.tightest(pod_sets), denial
        return super()._explain(denial, planner, pod_sets, room)

    def _preempt(
        self, planner: GangPlanner, pod_sets: list[sizing.PodSet], setback: Setback
    ) -> bool:
        return self._evicting and super()._preempt(planner, pod_sets, setback)

    def _nominate(self, seats: list[Seat]) -> None:
        self.seats = seats

    def _hold(self, *_: object) -> bool:
        return False
