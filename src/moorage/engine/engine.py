"""The placement engine: changes go in, decisions come out."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from moorage.api.access import Access
from moorage.api.meta import Kind
from moorage.api.node import NODE
from moorage.api.pod import POD, UNFINISHED
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.volcano import QUEUE
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.time_limit import OutOfTime
from moorage.engine.decisions import (
    Decision,
    Evicting,
    GangPlacement,
    GangQuestion,
    NodeAnswer,
    NodeQuestion,
    Placement,
    Question,
    Rejection,
    ResizePreemption,
    Shuffle,
    VictimQuestion,
)
from moorage.engine.framework.plugin import NoArgs, PodError, TooSlow
from moorage.engine.framework.post_filter import Candidate
from moorage.engine.framework.profile import Profile
from moorage.engine.placement.extenders import ExtenderAnswers
from moorage.engine.placement.gang.coordinator import GangCoordinator
from moorage.engine.placement.pod import PodAttempts
from moorage.engine.placement.resizes import Resizes, resize_rules
from moorage.engine.placement.state import EngineState
from moorage.engine.placement.tracker import Tracker
from moorage.engine.queue.queue import Backoff, QueuedPod, SchedulingQueue
from moorage.engine.queue.throttle import BRIEF_SECONDS
from moorage.plugins.volcano.framework.cycles import Cycles

# Without any other kind, only the pods that need it wait.
ESSENTIAL_KINDS: tuple[Kind[Any], ...] = (NODE, POD, QUEUE, VOLCANO_GROUP)


class Engine:
    """Synchronous: no change may arrive in the middle of a decision, even one that is paused."""

    def __init__(
        self,
        cluster: Cluster,
        profiles: Sequence[Profile],
        *,
        clock: Callable[[], float],
        seed: int | None = None,
        backoff: Backoff | None = None,
        adopt_all: bool = False,
        evict_foreign_pods: bool = False,
    ) -> None:
        """With `adopt_all`, a pod that names no profile is given to the first."""
        self.cluster = cluster
        self.profiles = {profile.name: profile for profile in profiles}
        self.queue = SchedulingQueue(cluster, clock, backoff or Backoff())
        self.nominations = cluster.index(Nominations)
        self._fallback = profiles[0].name if adopt_all else ""
        self.tracker = Tracker(cluster, self.queue, self.profile_for)
        self.state = EngineState(
            cluster,
            self.queue,
            self.nominations,
            self.tracker,
            clock,
            random.Random(seed),
            ExtenderAnswers(NoArgs(), cluster),
            may_evict=lambda name: adopt_all or evict_foreign_pods or name in self.profiles,
            keeps_gangs=any(profile.gang_source for profile in profiles),
        )
        self._attempts = PodAttempts(self.state)
        # Pods of one shape run out of time together, until the first of them is tried again.
        self._too_slow: WeakKeyDictionary[Shape, tuple[float, TooSlow]] = WeakKeyDictionary()
        self._gangs = GangCoordinator(self.state)
        of_jobs = next((profile for profile in profiles if profile.of_jobs), None)
        self.cycles = Cycles(self.state, of_jobs) if of_jobs else None
        self.resizes: Resizes | None = None
        if rules := resize_rules(profiles):
            self.resizes = Resizes(self.state, rules, self.profile_for, backoff or Backoff())

    @property
    def gangs(self) -> GangCoordinator:
        return self._gangs

    def profile_for(self, scheduler_name: str) -> Profile | None:
        return self.profiles.get(scheduler_name) or self.profiles.get(self._fallback)

    def replace_profiles(self, profiles: Sequence[Profile]) -> None:
        """Change the rules of jobs under the same names. Bindings under way keep the old ones."""
        assert not self.cluster.time_limit.is_paused
        self.profiles.update({profile.name: profile for profile in profiles})
        for entry in self.queue.entries.values():
            entry.profile = self.profiles[entry.profile.name]
        self._gangs.follow(self.profiles)
        assert self.cycles is not None
        self.cycles.follow(profiles[0])

    @property
    def kinds(self) -> list[Kind[Any]]:
        """Every kind that `observe` needs to be told about."""
        plugins = [plugin for profile in self.profiles.values() for plugin in profile.plugins]
        return list(dict.fromkeys([NODE, POD, *(kind for p in plugins for kind in p.reads)]))

    def field_selector(self, kind: Kind[Any]) -> str:
        """Which objects of a kind `observe` needs. Only gangs count pods that have finished."""
        return UNFINISHED if kind is POD and not self.state.keeps_gangs else ""

    def observe(self, kind: Kind[Any], old: Any, new: Any) -> None:
        """Take in one change. `old` is None for a new object, `new` for a deleted one."""
        assert not self.cluster.time_limit.is_paused
        self.cluster.step += 1
        self.tracker.observe(kind, old, new)
        if self.state.keeps_gangs:
            self._gangs.observe(kind, old, new)
        if self.cycles is not None and kind is POD:
            self.cycles.observe_pod(old, new)
        if self.resizes:
            self.resizes.observe(kind, old, new)

    def observe_access(self, kind: Kind[Any], access: Access) -> None:
        """While a kind is forbidden, what rests on it waits: see `Profile.forbidden_for`."""
        assert not self.cluster.time_limit.is_paused
        self.cluster.set_access(kind, access)
        self.queue.events.nodes = True  # it wakes every pod
        self.queue.events.kinds.add(kind)
        if self.resizes:
            self.resizes.note_news()

    def note_news(self, kind: Kind[Any]) -> None:
        """Something that plugins read from outside the cluster has changed."""
        self.cluster.note_change()
        self.queue.events.kinds.add(kind)

    def decide(self) -> Decision | None:
        """The next decision, if one is due. Only `state.extenders` lead to questions."""
        self.cluster.step += 1
        if self.cycles is None:
            return self._decide()
        return self.cycles.around(self._decide)

    def _decide(self) -> Decision | None:
        while True:
            if decision := self._gangs.urgent_decision():
                return decision
            if self.resizes and (decision := self.resizes.decide(yields=True)):
                return decision
            entry = self.queue.pop()
            if entry is None:
                return self.resizes.decide(yields=False) if self.resizes else None
            started = self.state.clock()
            is_brief = self.queue.throttle.is_brief
            decision = self._try_briefly(entry) if is_brief else self._attempt(entry)
            placed = len(decision.placements) if isinstance(decision, GangPlacement) else 0
            spent = self.state.clock() - started
            self.queue.throttle.charge(entry.pod.shape.namespace, spent, placed=placed)
            if decision:
                return decision
            self.cluster.time_limit.check()

    def _try_briefly(self, entry: QueuedPod) -> Decision | None:
        """Only free room is at stake, so a pod that fits nowhere waits for its full turn."""
        limit, is_quick = self.cluster.time_limit, False
        limit.start(BRIEF_SECONDS)
        with suppress(OutOfTime, PodError):
            if len(rows := self.state.fit(entry).feasible.nonzero()[0]):
                entry.profile.rank(entry.pod, rows)
                limit.check()
                is_quick = True
        limit.stop()
        if not is_quick:
            self.queue.hold_back(entry, was_tried=True)
            return None
        return self._attempt(entry)

    def _attempt(self, entry: QueuedPod) -> Decision | None:
        if self._gangs.waits_for_gang(entry):
            return self._gangs.attempt(entry)
        return self._guarded(entry, self._attempts.attempt)

    def next_due(self) -> float | None:
        """When `decide` should next be called to act on changes that it has been told about."""
        cycle = None if self.cycles is None else self.cycles.next_due()
        resize = self.resizes.next_round() if self.resizes else None
        return _earliest(self.queue.next_round(), self._gangs.next_report(), cycle, resize)

    def next_alarm(self) -> float | None:
        """The same, or sooner if the mere passing of time calls for something. This may recur."""
        cycle = None if self.cycles is None else self.cycles.next_alarm()
        resize = self.resizes.next_timer() if self.resizes else None
        timers = self.queue.next_timer(), self._gangs.next_alarm(), cycle, resize
        return _earliest(self.next_due(), *timers)

    def next_deadline(self) -> float | None:
        """When time alone may next change a decision. Idle cycles and safety nets do not count."""
        cycle = None if self.cycles is None else self.cycles.next_deadline()
        return _earliest(self.queue.next_deadline(), self._gangs.next_alarm(), cycle)

    def gated(self) -> dict[str, str]:
        """Why each gated pod is not attempted, by `namespace/name`."""
        return {self.queue.entries[uid].pod.key: why for uid, why in self.queue.gated.items()}

    def is_assumed(self, placement: Placement) -> bool:
        """False once the watch has shown the pod bound or gone, or the binding has failed."""
        return self.tracker.assumed.get(placement.pod.uid) is placement

    def binding_failed(self, placement: Placement, message: str) -> Rejection | None:
        """Free the room of a pod that is certainly not bound, unless the watch has settled it."""
        assert not self.cluster.time_limit.is_paused
        if not self.is_assumed(placement):
            return None
        uid = placement.pod.uid
        self.tracker.release(uid)
        entry = self.queue.entries[uid]
        rejection = None
        if entry.pod.shape.terminating:
            self.queue.remove(uid)
        else:
            rejection = self.state.fail(entry, message)
        self._gangs.binding_failed(entry, placement.node)
        return rejection

    def decision_done(
        self,
        decision: Evicting,
        spared: Sequence[PodInfo] = (),
    ) -> None:
        """The evictions and chores have been tried. `spared` victims could not be evicted."""
        assert not self.cluster.time_limit.is_paused
        self.state.deletions_done(decision.victims, spared)
        if self.resizes:
            self.resizes.note_news()  # a resize may have counted on these victims
        if isinstance(decision, Shuffle):
            pass
        elif isinstance(decision, ResizePreemption):
            assert self.resizes is not None
            self.resizes.decision_done(decision, failed=bool(spared))
        elif not isinstance(decision, Rejection):
            self._gangs.decision_done(decision, failed=bool(spared))
        elif (entry := self.queue.entries.get(decision.pod.uid)) is None:
            pass
        elif spared or decision.post_filter_writes:
            self.queue.back_off(entry)
        elif self.tracker.victims_remain(decision.nominated):
            # Room may open elsewhere before they are gone.
            self.queue.add_unschedulable(entry, frozenset(entry.profile.filters), patient=True)
        else:
            self.queue.requeue(entry)

    def nodes_for(self, question: NodeQuestion) -> list[str]:
        """The nodes that are feasible now, best first. Raises `PodError`."""
        entry = self.queue.entries.get(question.pod.uid)
        find = self._attempts.nodes_for
        question.nodes = self.state.within_limit(1, find, entry, question) if entry else []
        return question.nodes

    def answer_nodes(self, question: NodeQuestion, answer: NodeAnswer) -> Decision | None:
        """Go on with a pod, checking everything again. None if it is gone or must start over."""
        return self._resume(
            question, lambda e: self._attempts.follow_node_answer(e, question, answer)
        )

    def answer_victims(
        self, question: VictimQuestion, accepted: Sequence[Candidate]
    ) -> Decision | None:
        """Go on with the candidates that the advisers accept, best first."""
        return self._resume(
            question, lambda e: self._attempts.follow_victim_answer(e, question, accepted)
        )

    def answer_gang(self, question: GangQuestion, answers: Sequence[NodeAnswer]) -> Decision | None:
        """Go on with a gang, given an answer for each of the question's members."""
        return self._gangs.resume(question, answers)

    def question_failed(self, question: Question, message: str) -> Decision | None:
        if isinstance(question, GangQuestion):
            return self._gangs.question_failed(question, message)
        return self._resume(question, lambda entry: self.state.fail(entry, message))

    def _resume(
        self, question: NodeQuestion | VictimQuestion, go_on: Callable[[QueuedPod], Decision | None]
    ) -> Decision | None:
        entry = self.queue.entries.get(question.pod.uid)
        if entry is None:
            return None
        unchanged = entry.pod is question.pod and not self._gangs.waits_for_gang(entry)
        decision = self._guarded(entry, go_on) if unchanged else None
        if decision is None:
            self.queue.requeue(entry)
        return decision

    def _guarded(
        self, entry: QueuedPod, step: Callable[[QueuedPod], Decision | None]
    ) -> Decision | None:
        known = self._too_slow and self._too_slow.get(entry.pod.shape)
        if known and self.state.clock() < known[0]:
            return self.state.fail(entry, known[1])
        try:
            decision = self.state.within_limit(1, step, entry)
        except PodError as error:
            rejection = self.state.fail(entry, error)
            if isinstance(error, TooSlow):
                self._too_slow[entry.pod.shape] = (entry.retry_at, TooSlow(error.seconds))
            return rejection
        if isinstance(decision, Placement):
            self._gangs.placed_alone(entry)
        return decision


def _earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
