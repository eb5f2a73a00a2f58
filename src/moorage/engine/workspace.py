"""The state that every kind of attempt works on, and the steps that they share."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from moorage.engine.advice import Extender
from moorage.engine.arrays import Ints, RowList, mask_of
from moorage.engine.cluster import Cluster
from moorage.engine.decisions import SCHEDULER_ERROR, UNSCHEDULABLE, Advisers, Placement, Rejection
from moorage.engine.fit import Fit
from moorage.engine.gangs.index import Gangs
from moorage.engine.holds import Hold, Holds
from moorage.engine.plugin import Denial, PodError, TooSlow
from moorage.engine.profile import Profile, Ranking
from moorage.engine.queue import Entry, Queue
from moorage.engine.remedy import Companions, Failure, Remedy, find_remedy
from moorage.engine.shape import PodInfo
from moorage.engine.time_limit import OutOfTime, seconds_for
from moorage.engine.tracker import Tracker

T = TypeVar("T")


@dataclass(eq=False)
class Workspace:
    cluster: Cluster
    queue: Queue
    holds: Holds
    tracker: Tracker
    clock: Callable[[], float]
    random: random.Random
    extender: Extender
    may_evict: Callable[[str], bool]  # by the victim's scheduler name
    keeps_gangs: bool
    advisers: Advisers | None = None
    # Told each stage's name, outcome, profile and duration.
    time_stage: Callable[[str, str, str, float], None] | None = None
    on_attempt: Callable[[Sequence[Entry]], None] | None = None  # told before one starts
    post_filters: int = 0  # how often that stage has run
    deleting: set[str] = field(default_factory=set)  # victims whose deletion may yet be given up
    awaiting_deletions: dict[str, None] = field(
        default_factory=dict
    )  # pods that would need their room

    def fit(self, entry: Entry) -> Fit:
        return self.holds.fit(entry.pod, entry.profile, self.cluster.usable)

    def fits_on(self, entry: Entry, row: int) -> bool:
        """Whether the pod could go on this node once the pods that are leaving a quota have."""
        pod, profile = entry.pod, entry.profile
        fit = self.holds.fit(pod, profile, mask_of(row, self.cluster.size) & self.cluster.usable)
        return bool(fit.feasible[row]) and not profile.admit([pod], once_leavers_go=True)

    def best_row(self, entry: Entry, rows: RowList, bonus: Ints | None = None) -> int:
        if len(rows) == 1:
            return rows.item(0)
        ranking = self.rank(entry, rows)
        if bonus is not None:
            ranking.total += bonus
        choose = entry.profile.choose
        if choose and (row := choose(entry.pod, rows, ranking.total)) is not None:
            return row
        ties = ranking.best()
        return rows.item(ties.item(self.random.randrange(len(ties))))

    def rank(self, entry: Entry, rows: RowList) -> Ranking:
        started = self.clock()
        ranking = entry.profile.rank(entry.pod, rows)
        self.time("Score", entry, started)
        return ranking

    def remedy(
        self,
        entry: Entry,
        fit: Fit,
        denial: Denial | None,
        *,
        wants_choice: bool = False,
        companions: Companions | None = None,
    ) -> Remedy:
        started = self.clock()
        rules = (self.may_evict, self.keeps_gangs, wants_choice)
        failure = Failure(fit, entry.profile, self.holds, self.random, *rules, denial, companions)
        remedy = find_remedy(entry.pod, failure)
        self.post_filters += bool(entry.profile.post_filters)
        self.time("PostFilter", entry, started, found=bool(remedy.candidates))
        return remedy

    def may_trade(
        self, profile: Profile, pods: Sequence[PodInfo], victims: Sequence[PodInfo]
    ) -> bool:
        """False if a waiting pod could then evict these pods in turn, so that nothing is gained."""
        for plugin in profile.admits:
            for rival in plugin.rivals(pods, victims, self._waiting()):
                with suppress(PodError):
                    fit = self.fit(self.queue.entries[rival.uid])
                    if (fit.feasible | fit.resolvable()).any():
                        return False
        return True

    def _waiting(self) -> Iterator[list[PodInfo]]:
        """What would be placed together: a pod of each shape, and what each gang is missing."""
        gangs, alike = self.cluster.index(Gangs), dict[Hashable, list[PodInfo]]()
        for uid, entry in self.queue.entries.items():
            if uid not in self.tracker.reserved and uid not in self.queue.gated:
                shape = entry.pod.shape
                key = shape.gang if entry.profile.gang_source else None
                is_single = key is None or (gangs.missing(key) or 0) <= 0
                alike.setdefault(shape if is_single else key, []).append(entry.pod)
        for group, pods in alike.items():
            need = (gangs.missing(group) or 0) if isinstance(group, tuple) else 1
            if len(pods) >= need:
                yield pods[:need]

    def must_await_deletions(self, pod: PodInfo, victims: Iterable[PodInfo]) -> bool:
        """Whether an earlier decision may yet spare any. If so, `pod` is woken after that one."""
        must = any(victim.uid in self.deleting for victim in victims)
        if must:
            self.awaiting_deletions[pod.uid] = None
        return must

    def evict(self, victims: Iterable[PodInfo]) -> tuple[PodInfo, ...]:
        """Gives those that no earlier decision has evicted. They are now the caller's to delete."""
        victims = self.cluster.set_evicting(victims, evicting=True)
        self.deleting.update(victim.uid for victim in victims)
        return victims

    def deletions_done(self, victims: Iterable[PodInfo], spared: Iterable[PodInfo]) -> None:
        self.deleting.difference_update(victim.uid for victim in victims)
        self.tracker.spare(spared)
        woken, self.awaiting_deletions = self.awaiting_deletions, {}
        for uid in woken:
            if uid in self.queue.entries:
                self.queue.hurry(uid)

    def reserve(self, entry: Entry, row: int, preparations: tuple[object, ...]) -> Placement:
        """Record a placement that a plan has committed."""
        history = (entry.attempts, entry.first_attempt, entry.last_attempt)
        node = self.cluster.names[row]
        placement = Placement(entry.pod, entry.profile, node, preparations, *history)
        self.tracker.reserve(placement)
        return placement

    def nominate(
        self, hold: Hold, victims: Sequence[PodInfo], remedy: Remedy | None
    ) -> tuple[PodInfo, ...]:
        """Commit to evictions, and give the victims that no earlier decision is evicting.

        Weaker holds on the node start over.
        """
        for other in self.holds.on(hold.node):
            if not self.holds.binds(other.strength, hold.owner):
                self.tracker.end_hold(other.owner.uid)
                self.queue.hurry(other.owner.uid)
        self.tracker.hold(hold)
        victims = self.evict(victims)
        if remedy and remedy.on_eviction:
            remedy.on_eviction(victims)
        return victims

    def nominated_node(self, pod: PodInfo) -> str:
        hold = self.holds.of(pod.uid)
        return hold.node if hold and hold.nominated else ""

    def within_limit(self, pods: int, step: Callable[..., T], *args: Any) -> T:
        """Call `step`, for a decision about this many pods. Raises `TooSlow` past its time."""
        limit, seconds = self.cluster.time_limit, seconds_for(pods, self.cluster.node_count)
        limit.start(seconds)
        try:
            return step(*args)
        except OutOfTime:
            raise TooSlow(limit.ran_for) from None
        finally:
            limit.stop()

    def fail(self, entry: Entry, error: PodError | str) -> Rejection:
        self.tracker.end_hold(entry.pod.uid)
        self.queue.back_off(entry, cost=error.seconds if isinstance(error, TooSlow) else 0)
        return Rejection(entry.pod, entry.profile, SCHEDULER_ERROR, str(error))

    def time(self, stage: str, entry: Entry, started: float, *, found: bool = True) -> None:
        if self.time_stage:
            status = "Success" if found else UNSCHEDULABLE
            self.time_stage(stage, status, entry.profile.name, self.clock() - started)
