"""The timers of waiting gangs: which one may hold room, and when a half-bound one is overdue.

A gang holds room through unpublished nominations, so that small pods cannot take each gap as it
opens. A gang is half-bound when some of its members are on nodes, but fewer than its minimum.
"""

import math

from moorage.api.workloads import is_made_again
from moorage.engine.cache.shape import GangKey, PodInfo
from moorage.engine.decisions import Cause, Evict
from moorage.engine.placement.gang.queued import KeepsRoom, QueuedGang
from moorage.engine.placement.state import EngineState
from moorage.heap import KeyedHeap

_RECHECK_SECONDS = 1.0
_MOST_DOUBLINGS = 5  # of an early hold
_LONGEST_TIMEOUT = 900.0  # that a PodGroup may ask for; kube-scheduler's limit on a Permit wait


class GangTimers:
    def __init__(self, state: EngineState) -> None:
        self.alarms: KeyedHeap[GangKey] = KeyedHeap()
        self._state = state
        # Only one gang holds room at a time, or each could keep what the other needs.
        self._holder: QueuedGang | None = None
        self._next_in_line: dict[QueuedGang, None] = {}

    def keeps_room(self, queued: QueuedGang) -> KeepsRoom:
        """Call this once, before each attempt."""
        departures = self._state.tracker.departures
        if queued.stuck_since is not None and departures != queued.departures:
            has_run_out = queued.room_freed_at is not None and not self._end_of_early_hold(queued)
            queued.early_holds += has_run_out and queued.rules.share_is_contested
            queued.room_freed_at = self._state.clock()
        queued.departures = departures
        if self._has_turn(queued) or (queued.half_bound_since is not None and not queued.overdue):
            return KeepsRoom.YES
        end = self._end_of_early_hold(queued)
        return KeepsRoom.NO if end is None else KeepsRoom.FROM_BORROWERS

    def _end_of_early_hold(self, queued: QueuedGang) -> float | None:
        """A gang within its share holds room from borrowers before it starves, if pods keep ending.

        Borrowers would otherwise take that share again bit by bit. Where no pod ends, the room
        would only idle, so the hold runs out. Each one that does doubles the next, in case the
        pods merely run for long.
        """
        rules = queued.rules
        if not (rules.share_is_contested and rules.starvation) or queued.room_freed_at is None:
            return None
        length = (rules.longest_hold or math.inf) * 2 ** min(queued.early_holds, _MOST_DOUBLINGS)
        end = queued.room_freed_at + length
        return end if end > self._state.clock() else None

    def _has_turn(self, queued: QueuedGang) -> bool:
        wait = queued.rules.starvation
        since = queued.stuck_since
        starving = wait and since is not None and self._state.clock() >= since + wait
        if not starving and not queued.rules.holds_at_once:
            return False
        holder = self._holder
        if holder in (None, queued) or self._seniority(queued) < self._seniority(holder):
            return True
        self._next_in_line[queued] = None
        return False

    def stuck(self, queued: QueuedGang, *, holding: bool) -> None:
        """An attempt failed for want of room."""
        now = self._state.clock()
        if queued.stuck_since is None:
            queued.stuck_since = now
        if holding and (queued.half_bound_since is None or queued.overdue):
            if (rival := self._holder) is not None and rival is not queued:
                self._let_go(rival)
                rival.holding_since, self._next_in_line[rival] = None, None
            self._holder = queued
            queued.holding_since = now if queued.holding_since is None else queued.holding_since
        else:
            self.step_down(queued)
        self._set_alarm(queued)

    def unstuck(self, queued: QueuedGang) -> None:
        """It was placed, or no longer has enough members to be."""
        queued.stuck_since = queued.room_freed_at = None
        queued.early_holds = 0
        self._next_in_line.pop(queued, None)
        self.step_down(queued)
        self._set_alarm(queued)

    def half_bound(self, queued: QueuedGang, *, is_half_bound: bool) -> None:
        if is_half_bound != (queued.half_bound_since is not None):
            queued.half_bound_since = self._state.clock() if is_half_bound else None
            queued.overdue = queued.overdue_with_none_bound = False
            queued.next_release = None
            self._set_alarm(queued)

    def member_bound(self, queued: QueuedGang) -> None:
        """Time spent failing with nobody bound does not use up the timeout."""
        if queued.overdue_with_none_bound:
            self.half_bound(queued, is_half_bound=False)
            self.half_bound(queued, is_half_bound=True)

    def awaits_victims(self, queued: QueuedGang) -> bool:
        """Whether it has preempted. Its alarm is then ignored, and set by its next attempt."""
        is_nominated = self._state.nominations.is_nominated
        waiting = queued.waiting.items()
        return not queued.in_flight and any(
            is_nominated(uid) and not e.errors for uid, e in waiting
        )

    def ring(self, queued: QueuedGang) -> Evict | None:
        """Its alarm is due. Gives the release of its bound members, if it is overdue."""
        now, overdue = self._state.clock(), None
        deadline = self._deadline(queued)
        if deadline is not None and now >= deadline:
            if queued.binding or queued.in_flight:  # it may be about to complete
                self.alarms.push(queued.key, now + _RECHECK_SECONDS)
                return None
            overdue = self._give_up(queued)
        elif (end := self._end_of_hold(queued)) is not None and now >= end:
            self._let_go(queued)
            self.step_down(queued)
            queued.stuck_since = now  # other starving gangs go first
        self._set_alarm(queued)
        return overdue

    def drop_nominations(self, queued: QueuedGang, *, published_too: bool = False) -> None:
        for uid in queued.waiting:
            nomination = self._state.nominations.of(uid)
            if nomination and (published_too or not nomination.published):
                self._state.tracker.end_nomination(uid)

    def _let_go(self, queued: QueuedGang) -> None:
        """Its turn is over. What it may still hold from borrowers must not be free for a moment."""
        if self._end_of_early_hold(queued) is None:
            self.drop_nominations(queued)
        else:
            self.alarms.push(queued.key, self._state.clock())  # that attempt replaces them

    def _give_up(self, queued: QueuedGang) -> Evict | None:
        queued.overdue, queued.next_release = True, None
        self.drop_nominations(queued)
        if queued.stuck_since is not None:  # the pods that it held back get their turn first
            queued.stuck_since = self._state.clock()
        gang, bound = queued.gang, list(queued.gang.members.values())
        if gang.spec is None or not bound:
            queued.overdue_with_none_bound = True
            return None
        has = f"only {len(bound)} of the {gang.spec.min_count} members"
        if lacking := +gang.missing_subgroups:
            wanted = sum(gang.spec.min_subgroups.values())
            has = f"only {wanted - lacking.total()} of the {wanted} whole subgroups"
        message = (
            f"{has} that {gang.title} needs are bound, "
            f"and the rest could not be placed within {self._timeout(queued):g}s"
        )
        released = self._state.evict(self._releasable(queued, bound))
        return Evict(
            Cause.HALF_BOUND,
            queued.profile,
            released,
            message,
            queued.rules.release_action,
            gang.key,
            gang.group,
            only_if_made_again=bool(released) and queued.rules.release_half_bound is None,
        )

    def released(self, queued: QueuedGang, *, some_stay: bool) -> None:
        """Its bound members were evicted, or that was tried.

        The wait for the next time doubles, since a cause such as a webhook may never go away.
        """
        wait = min(self._timeout(queued) * 2.0 ** min(queued.releases, 32), _LONGEST_TIMEOUT)
        later, is_first = self._state.clock() + wait, not queued.releases
        queued.releases += 1
        if some_stay:
            queued.next_release = later
            self._set_alarm(queued)
            return
        queued.gang.run.note_release()
        if not queued.gang.size:
            self.half_bound(queued, is_half_bound=False)
            queued.retry_at = queued.retry_at if is_first else later

    def _releasable(self, queued: QueuedGang, bound: list[PodInfo]) -> list[PodInfo]:
        ours = [pod for pod in bound if self._state.may_evict(pod.shape.spec.scheduler_name)]
        if queued.rules.release_half_bound is not None:
            return ours if queued.rules.release_half_bound and ours == bound else []
        has_done_no_work = queued.gang.run.never_started
        return [pod for pod in ours if has_done_no_work and is_made_again(pod.pod.metadata)]

    def step_down(self, queued: QueuedGang) -> None:
        queued.holding_since = None
        if self._holder is queued:
            self._holder = None
            for other in sorted(self._next_in_line, key=self._seniority):
                self.alarms.push(other.key, self._state.clock())
            self._next_in_line.clear()

    def _seniority(self, queued: QueuedGang) -> tuple[int, float, str]:
        group = queued.gang.group
        created = group.metadata.creation_timestamp if group else ""
        since = self._state.clock() if queued.stuck_since is None else queued.stuck_since
        return -queued.priority(self._state.cluster), since, created

    def _timeout(self, queued: QueuedGang) -> float:
        spec = queued.gang.spec
        own = (spec.timeout if spec else 0) or queued.rules.timeout
        return min(own, max(_LONGEST_TIMEOUT, queued.rules.timeout))

    def _deadline(self, queued: QueuedGang) -> float | None:
        if queued.half_bound_since is None or queued.overdue:
            return queued.next_release
        return queued.half_bound_since + self._timeout(queued)

    def _end_of_hold(self, queued: QueuedGang) -> float | None:
        if queued.holding_since is None or not queued.rules.longest_hold:
            return None
        return queued.holding_since + queued.rules.longest_hold

    def _set_alarm(self, queued: QueuedGang) -> None:
        times = [self._deadline(queued), self._end_of_hold(queued), self._end_of_early_hold(queued)]
        if queued.stuck_since is not None and queued.rules.starvation:
            starving_at = queued.stuck_since + queued.rules.starvation
            times.append(starving_at if starving_at > self._state.clock() else None)
        due = [time for time in times if time is not None and time < math.inf]
        if due:
            self.alarms.push(queued.key, min(due))
        else:
            self.alarms.discard(queued.key)
