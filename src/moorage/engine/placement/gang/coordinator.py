"""Takes a gang's members off the queue together when it is their turn, and returns them."""

from collections.abc import Mapping, Sequence
from typing import Any

from moorage.api.meta import Kind
from moorage.api.pod import POD
from moorage.api.pod_group import GroupKey, PodGroup, no_such_group
from moorage.engine.cache.nominations import Nomination, Precedence
from moorage.engine.decisions import (
    Decision,
    GangOverdue,
    GangPlacement,
    GangQuestion,
    GangRejection,
    NodeAnswer,
    NodeQuestion,
)
from moorage.engine.framework.plugin import PodError
from moorage.engine.framework.profile import Profile
from moorage.engine.gangs.index import Gangs
from moorage.engine.placement.gang.attempt import GangAttempt, Setback
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.gang.reports import Reports
from moorage.engine.placement.gang.roster import Roster
from moorage.engine.placement.gang.timers import GangTimers
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queue import QueuedPod

WAITING_FOR_GANG = "WaitingForGang"

_COSTLY_SECONDS = 0.01
_REST_PER_SECOND_SPENT = 10  # so that retrying one gang takes at most a tenth of the time


class GangCoordinator:
    """Members wait in the ordinary queue. Whichever comes up first brings the others."""

    def __init__(self, state: EngineState) -> None:
        self._state = state
        self._queue = state.queue
        self._index = state.cluster.index(Gangs)
        self._timers = GangTimers(state)
        self._reports = Reports(state)
        self._roster = Roster(state, self._ended)
        self._changed: dict[QueuedGang, None] = {}
        self._preemptor_of: dict[str, set[GroupKey]] = {}  # by the UID of a victim that remains
        self._queue.goes_ahead = self._goes_ahead

    def observe(self, kind: Kind[Any], old: Any, new: Any) -> None:
        """Call after the tracker has."""
        keys: list[GroupKey | None] = []
        if kind is POD:
            uid, gang_of = (new or old).metadata.uid, self._state.tracker.shapes.gang_of
            key = new and gang_of(new)
            self._index.runs.observe_pod(uid, new, key)
            self._roster.sort_out(uid)
            if uid in self._preemptor_of and uid not in self._state.cluster.evicting:
                self._victim_gone(uid)
            if self._roster.gangs:
                keys = [old and gang_of(old), key]
        elif kind.model is PodGroup:
            keys = [key := (kind, (new or old).key)]
            self._index.runs.review(key)
        for key in keys:
            if key is not None and (gang := self._roster.gangs.get(key)):
                self._changed[gang] = None
                self._roster.end_if_done(gang)

    def follow(self, profiles: Mapping[str, Profile]) -> None:
        """The profiles were replaced."""
        for gang in self._roster.gangs.values():
            gang.profile, self._changed[gang] = profiles[gang.profile.name], None

    def next_report(self) -> float | None:
        return self._reports.due.first_rank() if self._reports.due else None

    def next_alarm(self) -> float | None:
        return self._timers.alarms.first_rank() if self._timers.alarms else None

    def waits_for_gang(self, entry: QueuedPod) -> bool:
        gang = self._roster.gang_of.get(entry.pod.uid)
        if gang is None:
            return False
        missing = self._index.missing(gang.key)
        # Members whose pre-bind work may yet fail are no company.
        return missing is None or missing > 0 or isinstance(gang.in_flight, GangPlacement)

    def gang(self, key: GroupKey) -> QueuedGang | None:
        """None once it has nothing left to wait for."""
        return self._roster.gangs.get(key)

    def most_waiting(self) -> int:
        return max((len(gang.waiting) for gang in self._roster.gangs.values()), default=1)

    def ungated(self, gang: QueuedGang) -> list[QueuedPod]:
        return [entry for uid, entry in gang.waiting.items() if uid not in self._queue.gated]

    def why_incomplete(self, gang: QueuedGang) -> str:
        """Empty if it has the members for an attempt."""
        group, missing = self._index.group(gang.key), self._index.missing(gang.key)
        if group is None or missing is None:
            return no_such_group(gang.key, self._state.cluster.forbidden)
        if self._roster.ready(gang) >= missing:
            return ""
        ready = len(self.ungated(gang))
        if ready >= missing:
            absent = sorted(self._roster.absent_roles(gang).items())
            roles = " and ".join(f'{count} of the role "{role}"' for role, count in absent)
            return f"gang {gang.name} still needs {roles}"
        wanted, gated = group.spec.min_member, len(gang.waiting) - ready
        has = f"gang {gang.name} has {wanted - missing + ready} of the {wanted} members"
        return f"{has} that it needs" + (f", and {gated} more are gated" if gated else "")

    def urgent_decision(self) -> Decision | None:
        """What goes ahead of the queue: timers."""
        if not self._roster.gangs:
            return None
        while self._changed:
            self._review(self._changed.popitem()[0])
        now, alarms, reports = self._state.clock(), self._timers.alarms, self._reports.due
        while alarms and alarms.first_rank() <= now:
            gang = self._roster.gangs[alarms.pop()]
            if self._timers.awaits_victims(gang):
                continue
            overdue = self._timers.ring(gang)
            if not gang.binding:  # a timeout that was put off would ring again after each attempt
                self._roster.activate(gang)
            if overdue:
                return overdue
        while reports and reports.first_rank() <= now:
            if rejection := self._report_late(self._roster.gangs[reports.pop()]):
                return rejection
        return None

    def attempt(self, popped: QueuedPod) -> Decision | None:
        gang = self._roster.gang_of[popped.pod.uid]
        if gang.in_flight:
            gang.taken.append(popped)
        elif gang.retry_at > self._state.clock():
            self._queue.postpone(popped, gang.retry_at)
        else:
            return self._gather(gang, popped)
        return None

    def placed_alone(self, entry: QueuedPod) -> None:
        self._roster.sort_out(entry.pod.uid)

    def binding_failed(self, entry: QueuedPod, node: str) -> None:
        uid = entry.pod.uid
        gang = self._roster.gang_of.get(uid)
        if gang is None:
            return
        self._changed[gang] = None
        self._roster.sort_out(uid)
        if uid in gang.waiting and self.waits_for_gang(entry):
            gang.told.pop(uid, None)
            gang.retry_at = max(gang.retry_at, entry.retry_at)
            self._timers.half_bound(gang, is_half_bound=True)
            if not gang.overdue:
                precedence = Precedence(self._state.cluster.priority_of(entry.pod))
                self._state.tracker.nominate(Nomination(entry.pod, node, precedence))

    def decision_done(self, decision: GangRejection | GangOverdue, *, failed: bool) -> None:
        gang = self._roster.gangs.get(decision.gang)
        if gang is None:
            return
        if isinstance(decision, GangOverdue):
            self._timers.released(gang, some_stay=failed)
            gang.last_review, self._changed[gang] = None, None
            return
        if gang.in_flight is not decision:  # it was for an earlier gang of this name
            return
        members = self._take_back(gang)
        gang.victims &= self._state.cluster.evicting
        if failed or any(rejection.post_filter_writes for rejection in decision.rejections):
            for entry in members:
                self._queue.back_off(entry)
                gang.retry_at = max(gang.retry_at, entry.retry_at)
        elif gang.victims:
            self._park(gang, members)
        else:
            for entry in members:
                self._queue.requeue(entry)

    def resume(self, question: GangQuestion, answers: Sequence[NodeAnswer]) -> Decision | None:
        gang = self._roster.gangs.get(question.gang)
        if gang is None or gang.in_flight is not question:
            return None
        members = self._take_back(gang)
        asked = {each.pod: answer for each, answer in zip(question.members, answers, strict=True)}
        if any(e.pod not in asked for e in self._for_extenders(members)):
            for entry in members:
                self._queue.requeue(entry)
            return None
        stale = question.version != self._state.cluster.version
        decision = self._decide(gang, members, {pod.uid: answer for pod, answer in asked.items()})
        if stale and members and self._queue.take(members[0]):
            self._queue.back_off(members[0])  # nodes may have opened that nobody was asked about
        return decision

    def question_failed(self, question: GangQuestion, message: str) -> GangRejection | None:
        gang = self._roster.gangs.get(question.gang)
        if gang is None or gang.in_flight is not question:
            return None
        return self._fail(gang, self._take_back(gang), message)

    def _goes_ahead(self, entry: QueuedPod) -> bool:
        key = entry.pod.shape.gang
        return bool(key and entry.profile.gang_source and self._index.is_half_bound(key))

    def _ended(self, gang: QueuedGang) -> None:
        self._changed.pop(gang, None)
        self._timers.half_bound(gang, is_half_bound=False)
        self._timers.unstuck(gang)
        self._reports.due.discard(gang.key)

    def _victim_gone(self, uid: str) -> None:
        """The last may leave from a node that no member is nominated for."""
        for key in self._preemptor_of.pop(uid):
            gang = self._roster.gangs.get(key)
            if gang is not None:
                gang.victims.discard(uid)
                if not gang.victims:
                    self._roster.activate(gang)

    def _review(self, gang: QueuedGang) -> None:
        group, missing = self._index.group(gang.key), self._index.missing(gang.key)
        size = self._index.size(gang.key)
        if isinstance(gang.in_flight, GangPlacement) and not gang.binding:
            for entry in self._take_back(gang):
                self._queue.requeue(entry)
        if size > len(gang.binding):
            self._timers.member_bound(gang)
        if gang.half_bound_since is not None and not gang.binding:
            failing = any(entry.errors for entry in gang.waiting.values())
            if missing is None or missing <= 0 or not (size or failing):
                self._timers.half_bound(gang, is_half_bound=False)
        if not gang.binding and self._index.is_half_bound(gang.key):
            self._index.runs.judge_start(gang.key)
            if self._index.runs.never_started(gang.key):  # even if it now lacks members
                self._timers.half_bound(gang, is_half_bound=True)
        summary = (group and group.spec, missing, self._roster.ready(gang))
        if summary == gang.last_review or gang.in_flight:
            return
        gang.last_review = summary
        if missing is not None and missing <= 0:
            self._disband(gang)
        elif missing is None or self._roster.ready(gang) < missing:
            self._reports.later(gang)
        elif gang.parked or (size and not any(e.errors for e in gang.waiting.values())):
            self._roster.activate(gang)

    def _disband(self, gang: QueuedGang) -> None:
        """Enough members are placed, so each of the others is on its own."""
        if gang.parked:
            gang.parked, gang.reported, gang.told = False, ("", ""), {}
            self._timers.drop_nominations(gang)
            for uid in gang.waiting:
                self._queue.activate(uid)
        self._timers.unstuck(gang)
        self._reports.due.discard(gang.key)

    def _gather(self, gang: QueuedGang, popped: QueuedPod) -> Decision | None:
        missing, members = self._index.missing(gang.key), [popped]
        if missing is not None and self._roster.ready(gang) >= missing:
            members = [e for e in gang.waiting.values() if e is popped or self._queue.take(e)]
        if (
            (for_extenders := self._for_extenders(members))
            and missing is not None
            and len(members) >= missing
        ):
            questions = [
                NodeQuestion(entry.pod, entry.profile, in_gang=True) for entry in for_extenders
            ]
            question = GangQuestion(gang.key, questions, self._state.cluster.version)
            gang.in_flight, gang.taken = question, members
            return question
        return self._decide(gang, members, {})

    def _for_extenders(self, members: list[QueuedPod]) -> list[QueuedPod]:
        extenders = self._state.extenders
        return [entry for entry in members if extenders.judge_nodes(entry.pod)] if extenders else []

    def _decide(
        self, gang: QueuedGang, members: list[QueuedPod], answers: Mapping[str, NodeAnswer]
    ) -> Decision | None:
        group, missing = self._index.group(gang.key), self._index.missing(gang.key)
        complete = not self._roster.absent_roles(gang)
        if group is None or missing is None or not (complete and 0 < missing <= len(members)):
            gang.parked, gang.last_review = True, None
            for entry in members:
                self._queue.add_unschedulable(entry, frozenset())
            if missing is not None and missing <= 0:
                self._disband(gang)
            elif missing is None or self._roster.ready(gang) < missing:
                self._reports.later(gang)  # not if a member is only out, and will be back
            return None
        if self._state.on_attempt:
            self._state.on_attempt(members)
        started = self._state.clock()
        for entry in members:
            entry.begin_attempt(started)
        if self._index.size(gang.key):
            self._timers.half_bound(gang, is_half_bound=True)
        attempt = GangAttempt(self._state, gang, group, members, missing, answers)
        try:
            gang.rules = gang.profile.gang_source.gang_rules(gang.key)
            outcome = self._state.within_limit(
                len(members), attempt.run, self._timers.may_hold(gang)
            )
        except PodError as error:
            return self._fail(gang, members, error)
        gang.last_review = (group.spec, missing, self._roster.ready(gang))
        if isinstance(outcome, Setback):
            return self._set_back(gang, members, outcome, self._state.clock() - started)
        for placement in outcome:
            self._roster.sort_out(placement.pod.uid)
        for entry in members:
            if entry.pod.uid in gang.waiting:
                self._queue.requeue(entry)
        self._disband(gang)
        decision = GangPlacement(outcome)
        if any(placement.pre_bind_writes for placement in outcome):
            gang.in_flight = decision
        return decision

    def _set_back(
        self, gang: QueuedGang, members: list[QueuedPod], setback: Setback, spent: float
    ) -> GangRejection | None:
        self._timers.stuck(gang, holding=setback.holding)
        rejection = self._reports.tell(gang, members, setback)
        if setback.victims or setback.post_filter_writes:
            gang.in_flight, gang.taken, gang.parked = rejection, members, True
        else:
            rest = spent * _REST_PER_SECOND_SPENT if spent > _COSTLY_SECONDS else 0
            self._park(gang, members, rest=max(rest, gang.rules.backoff))
        return rejection

    def _park(self, gang: QueuedGang, members: list[QueuedPod], *, rest: float = 0) -> None:
        gang.parked, patient = True, bool(gang.victims)
        for uid in gang.victims:
            self._preemptor_of.setdefault(uid, set()).add(gang.key)
        refusers = frozenset(gang.profile.plugins)
        if self._for_extenders(members):
            refusers |= {self._state.extender}
        blamed = frozenset([gang.profile.gang_source])
        for entry in members:
            self._queue.add_unschedulable(
                entry, refusers, blamed=blamed, patient=patient, rest=rest
            )

    def _fail(
        self, gang: QueuedGang, members: list[QueuedPod], error: PodError | str
    ) -> GangRejection:
        gang.reported, gang.told = ("", ""), {}
        self._timers.step_down(gang)  # its holds end here, so another gang may have a turn
        rejections = [self._state.fail(entry, error) for entry in members]
        gang.retry_at = max((entry.retry_at for entry in members), default=0.0)
        return GangRejection(gang.key, rejections)

    def _take_back(self, gang: QueuedGang) -> list[QueuedPod]:
        members, gang.taken, gang.in_flight = gang.taken, [], None
        gang.last_review, self._changed[gang] = None, None
        return [entry for entry in members if entry.pod.uid in gang.waiting]

    def _report_late(self, gang: QueuedGang) -> GangRejection | None:
        message = "" if gang.in_flight else self.why_incomplete(gang)
        if not message or self._index.runs.resume(gang.key):
            self._review(gang)
            self._roster.activate(gang)
            return None
        gang.parked = True
        self._timers.unstuck(gang)
        self._timers.drop_nominations(gang, published_too=True)
        return self._reports.tell(gang, self.ungated(gang), Setback(WAITING_FOR_GANG, message))
