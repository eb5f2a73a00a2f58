"""The clocks of gangs: which one may hold room, and when a half-bound one is overdue."""

from moorage.api.pod_group import GroupKey
from moorage.api.workloads import is_made_again
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import GangOverdue
from moorage.engine.gangs.index import Gangs
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.state import EngineState
from moorage.heap import KeyedHeap

_RECHECK_SECONDS = 1.0
_LONGEST_TIMEOUT = 900.0  # that a PodGroup may ask for; kube-scheduler's limit on a Permit wait


class GangTimers:
    def __init__(self, state: EngineState) -> None:
        self.alarms: KeyedHeap[GroupKey] = KeyedHeap()
        self._state = state
        self._index = state.cluster.index(Gangs)
        self._holder: QueuedGang | None = (
            None  # one at a time, or each could keep what the other needs
        )
        self._next_in_line: dict[QueuedGang, None] = {}

    def may_hold(self, gang: QueuedGang) -> bool:
        wait = gang.rules.starvation
        since = gang.stuck_since
        starving = wait and since is not None and self._state.clock() >= since + wait
        if not starving and not gang.rules.holds_at_once:
            return False
        if self._holder in (None, gang) or self._seniority(gang) < self._seniority(self._holder):
            return True
        self._next_in_line[gang] = None
        return False

    def stuck(self, gang: QueuedGang, *, holding: bool) -> None:
        """An attempt failed for want of room."""
        now = self._state.clock()
        if gang.stuck_since is None:
            gang.stuck_since = now
        if holding and (gang.half_bound_since is None or gang.overdue):
            if (rival := self._holder) is not None and rival is not gang:
                self.drop_nominations(rival)
                rival.holding_since, self._next_in_line[rival] = None, None
            self._holder = gang
            gang.holding_since = now if gang.holding_since is None else gang.holding_since
        else:
            self.step_down(gang)
        self._set_alarm(gang)

    def unstuck(self, gang: QueuedGang) -> None:
        """It was placed, or no longer has enough members to be."""
        gang.stuck_since = None
        self._next_in_line.pop(gang, None)
        self.step_down(gang)
        self._set_alarm(gang)

    def half_bound(self, gang: QueuedGang, *, is_half_bound: bool) -> None:
        if is_half_bound != (gang.half_bound_since is not None):
            gang.half_bound_since, gang.overdue = (
                self._state.clock() if is_half_bound else None,
                False,
            )
            gang.overdue_with_none_bound, gang.next_release = False, None
            self._set_alarm(gang)

    def member_bound(self, gang: QueuedGang) -> None:
        """Time spent failing with nobody bound does not use up the timeout."""
        if gang.overdue_with_none_bound:
            self.half_bound(gang, is_half_bound=False)
            self.half_bound(gang, is_half_bound=True)

    def awaits_victims(self, gang: QueuedGang) -> bool:
        """Then it will complete, and its next attempt sets its alarm again if it does not."""
        is_nominated = self._state.nominations.is_nominated
        waiting = gang.waiting.items()
        return not gang.in_flight and any(is_nominated(uid) and not e.errors for uid, e in waiting)

    def ring(self, gang: QueuedGang) -> GangOverdue | None:
        now, overdue = self._state.clock(), None
        deadline = self._deadline(gang)
        if deadline is not None and now >= deadline:
            if gang.binding or gang.in_flight:  # it may be about to complete
                self.alarms.push(gang.key, now + _RECHECK_SECONDS)
                return None
            overdue = self._give_up(gang)
        elif (end := self._end_of_hold(gang)) is not None and now >= end:
            self.drop_nominations(gang)
            self.step_down(gang)
            gang.stuck_since = now  # to the back of the line
        self._set_alarm(gang)
        return overdue

    def drop_nominations(self, gang: QueuedGang, *, published_too: bool = False) -> None:
        for uid in gang.waiting:
            nomination = self._state.nominations.of(uid)
            if nomination and (published_too or not nomination.published):
                self._state.tracker.end_nomination(uid)

    def _give_up(self, gang: QueuedGang) -> GangOverdue | None:
        gang.overdue, gang.next_release = True, None
        self.drop_nominations(gang)
        if gang.stuck_since is not None:  # the pods that it held back get their turn first
            gang.stuck_since = self._state.clock()
        group, bound = self._index.group(gang.key), self._index.members(gang.key)
        if group is None or not bound:
            gang.overdue_with_none_bound = True
            return None
        message = (
            f"only {len(bound)} of the {group.spec.min_member} members that gang {gang.name} needs "
            f"are bound, and the rest could not be placed within {self._timeout(gang):g}s"
        )
        released = self._state.evict(self._releasable(gang, bound))
        if not released:
            return GangOverdue(gang.key, group, gang.profile, message, ())
        is_default = gang.rules.release_half_bound is None
        return GangOverdue(gang.key, group, gang.profile, message, released, is_default)

    def released(self, gang: QueuedGang, *, some_stay: bool) -> None:
        """What stopped it twice, such as a webhook, would do so for ever, so each wait doubles."""
        wait = min(self._timeout(gang) * 2.0 ** min(gang.releases, 32), _LONGEST_TIMEOUT)
        later, is_first = self._state.clock() + wait, not gang.releases
        gang.releases += 1
        if some_stay:
            gang.next_release = later
            self._set_alarm(gang)
            return
        self._index.runs.note_release(gang.key)
        if not self._index.size(gang.key):
            self.half_bound(gang, is_half_bound=False)
            gang.retry_at = gang.retry_at if is_first else later

    def _releasable(self, gang: QueuedGang, bound: list[PodInfo]) -> list[PodInfo]:
        ours = [pod for pod in bound if self._state.may_evict(pod.shape.spec.scheduler_name)]
        if gang.rules.release_half_bound is not None:
            return ours if gang.rules.release_half_bound and ours == bound else []
        has_done_no_work = self._index.runs.never_started(gang.key)
        return [pod for pod in ours if has_done_no_work and is_made_again(pod.pod.metadata)]

    def step_down(self, gang: QueuedGang) -> None:
        gang.holding_since = None
        if self._holder is gang:
            self._holder = None
            for other in sorted(self._next_in_line, key=self._seniority):
                self.alarms.push(other.key, self._state.clock())
            self._next_in_line.clear()

    def _seniority(self, gang: QueuedGang) -> tuple[int, float, str]:
        group = self._index.group(gang.key)
        created = group.metadata.creation_timestamp if group else ""
        since = self._state.clock() if gang.stuck_since is None else gang.stuck_since
        return -gang.priority(self._state.cluster), since, created

    def _timeout(self, gang: QueuedGang) -> float:
        group = self._index.group(gang.key)
        own = max(group.spec.schedule_timeout_seconds if group else 0, 0) or gang.rules.timeout
        return min(own, max(_LONGEST_TIMEOUT, gang.rules.timeout))

    def _deadline(self, gang: QueuedGang) -> float | None:
        if gang.half_bound_since is None or gang.overdue:
            return gang.next_release
        return gang.half_bound_since + self._timeout(gang)

    def _end_of_hold(self, gang: QueuedGang) -> float | None:
        if gang.holding_since is None or not gang.rules.longest_hold:
            return None
        return gang.holding_since + gang.rules.longest_hold

    def _set_alarm(self, gang: QueuedGang) -> None:
        times = [self._deadline(gang), self._end_of_hold(gang)]
        if gang.stuck_since is not None and gang.rules.starvation:
            starving_at = gang.stuck_since + gang.rules.starvation
            times.append(starving_at if starving_at > self._state.clock() else None)
        due = [time for time in times if time is not None]
        if due:
            self.alarms.push(gang.key, min(due))
        else:
            self.alarms.discard(gang.key)
