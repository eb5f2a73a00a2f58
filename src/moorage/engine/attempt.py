"""One attempt to place a single pod."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, RowList
from moorage.engine.decisions import (
    UNSCHEDULABLE,
    Decision,
    NodeAnswer,
    NodeQuestion,
    Placement,
    Rejection,
    VictimQuestion,
)
from moorage.engine.fit import Fit
from moorage.engine.plan import Plan
from moorage.engine.plugin import Denial, Plugin, PodError
from moorage.engine.queue import Entry
from moorage.engine.remedy import Candidate, Remedy
from moorage.engine.shape import PodInfo, Shape
from moorage.engine.streak import Streak
from moorage.engine.workspace import Workspace

NO_NODES = "no nodes available to schedule pods"
_FALLBACKS = 3  # candidates kept in case the final check refuses the best


class _Verdict(NamedTuple):
    reason: str
    message: str
    refusers: frozenset[Plugin]
    blamed: frozenset[Plugin] = frozenset()
    cost: float = 0.0  # shared, so that pods of one shape are also retried together


class Attempts:
    """Each method may raise `PodError`."""

    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._cluster = work.cluster
        # Pods of one shape fail together, for as long as nothing changes.
        self._verdicts: dict[Shape, _Verdict] = {}
        self._verdicts_version = -1
        self._streak: Streak | None = None

    def attempt(self, entry: Entry) -> Decision:
        work, pod = self._work, entry.pod
        if work.on_attempt:
            work.on_attempt([entry])
        entry.begin_attempt(work.clock())
        streak, self._streak = self._streak, None
        shared = work.holds.of(pod.uid) is None and pod.uid not in self._cluster.singled_out
        if shared and self._verdicts and (verdict := self._current_verdicts().get(pod.shape)):
            return self._park(entry, verdict)
        denial = entry.profile.admit([pod])
        advised = work.advisers is not None and work.advisers.judge_nodes(pod)
        if streak and not denial and not advised and streak.goes_on(entry):
            work.time("Filter", entry, entry.last_attempt)
            self._streak = streak
            return self._place(entry, streak.row)
        fit = work.fit(entry)
        rows = fit.feasible.nonzero()[0]
        work.time("Filter", entry, entry.last_attempt)  # as upstream, a success even with no node
        if denial or not len(rows):
            return self._reject(entry, fit, denial, shared=shared)
        if advised:
            return NodeQuestion(pod, entry.profile)
        self._streak = streak = Streak.start(work, entry, rows, fit.tried)
        return self._place(entry, streak.row if streak else self._choose(entry, fit, rows))

    def nodes_for(self, entry: Entry, question: NodeQuestion) -> list[str]:
        pod, fit = entry.pod, self._work.fit(entry)
        nodes = fit.feasible
        if question.in_gang:  # other members, or evictions, can open more
            resource_filters = entry.profile.resource_filters
            nodes = fit.without(lambda p: p in resource_filters or p.minds_neighbours(pod))
        rows = nodes.nonzero()[0]
        if len(rows) > 1:
            rows = np.random.default_rng(self._work.random.getrandbits(64)).permutation(rows)
            ranking = entry.profile.totals(pod, rows)
            ranking[rows == self._nominated_row(entry)] = ranking.max() + 1
            rows = rows[np.argsort(-ranking, kind="stable")]
        return [self._cluster.names[row] for row in rows.tolist()]

    def follow_advice(
        self, entry: Entry, question: NodeQuestion, answer: NodeAnswer
    ) -> Decision | None:
        """None if the pod must start over."""
        if entry.profile.admit([entry.pod]):
            return None
        names, fit = self._cluster.names, self._work.fit(entry)
        feasible = {names[row] for row in fit.feasible.nonzero()[0].tolist()}
        self._work.extender.apply(answer, fit)
        rows = fit.feasible.nonzero()[0]
        if len(rows):
            bonus = self._work.extender.bonus(answer, rows, entry.profile)
            return self._place(entry, self._choose(entry, fit, rows, bonus))
        if answer.allowed or not feasible.issubset(question.nodes):
            return None  # the cluster has moved on
        return self._reject(entry, fit, None, shared=False)

    def follow_choice(
        self, entry: Entry, question: VictimQuestion, accepted: Sequence[Candidate]
    ) -> Decision | None:
        if self._nodes_with_room(entry) > question.nodes_with_room:
            return None  # room opened meanwhile, so perhaps nobody need go
        verdict = _Verdict(question.reason, question.message, frozenset([self._work.extender]))
        if rejection := self._preempt(entry, question.remedy, accepted, verdict):
            return rejection
        self._work.tracker.end_hold(entry.pod.uid)
        ending = "preemption: no candidate that the extenders accept has room."
        return self._park(entry, verdict._replace(message=f"{verdict.message} {ending}"))

    def _choose(self, entry: Entry, fit: Fit, rows: RowList, bonus: Ints | None = None) -> int:
        row = self._nominated_row(entry)
        if row is not None and fit.feasible[row]:
            return row
        return self._work.best_row(entry, rows, bonus)

    def _place(self, entry: Entry, row: int) -> Placement:
        work = self._work
        started = work.clock()
        with Plan(self._cluster) as plan:
            preparations = plan.place(entry.pod, row, entry.profile)
            plan.commit()
        work.time("Reserve", entry, started)
        return work.reserve(entry, row, preparations)

    def _reject(self, entry: Entry, fit: Fit, denial: Denial | None, *, shared: bool) -> Decision:
        work, pod, profile = self._work, entry.pod, entry.profile
        if not fit.tried.any() and not denial:
            work.tracker.end_hold(pod.uid)  # or autoscalers would think that it has a node
            return self._park(entry, _Verdict(UNSCHEDULABLE, NO_NODES, frozenset()))
        message, blamed = fit.message(), fit.refusers()
        advisers = work.advisers
        reviewed = bool(advisers and (advisers.judge_victims(pod) or advisers.judge_nodes(pod)))
        remedy = work.remedy(entry, fit, denial, wants_choice=reviewed)
        worthwhile = (c for c in remedy.candidates if work.may_trade(profile, [pod], c.victims))
        remedy = replace(
            remedy, candidates=tuple(worthwhile if reviewed else islice(worthwhile, _FALLBACKS))
        )
        # Who may be evicted depends on quotas, so they have a say in when to try again.
        refusers = blamed | remedy.refusers | frozenset([*profile.admits, *profile.victim_guards])
        verdict = _Verdict(UNSCHEDULABLE, f"{message} {remedy.message}".rstrip(), refusers, blamed)
        if denial and (denial.reason != UNSCHEDULABLE or fit.feasible.any()):
            verdict = _Verdict(denial.reason, denial.message, refusers, frozenset(profile.admits))
        if not remedy.candidates and not denial and self._nomination_is_void(pod):
            work.tracker.end_hold(pod.uid)
        if remedy.chores:
            return Rejection(pod, profile, *verdict[:2], chores=remedy.chores)
        if remedy.candidates and reviewed:
            return VictimQuestion(pod, profile, remedy, *verdict[:2], self._nodes_with_room(entry))
        if remedy.candidates:
            if rejection := self._preempt(entry, remedy, remedy.candidates, verdict):
                return rejection
            raise PodError("preemption found victims whose eviction would not make room")
        if remedy.gives_up:
            work.tracker.end_hold(pod.uid)
        if shared:
            verdict = verdict._replace(cost=work.queue.cost_of(entry))
            self._current_verdicts()[pod.shape] = verdict
        return self._park(entry, verdict)

    def _nomination_is_void(self, pod: PodInfo) -> bool:
        """An earlier leader may have made it for pre-bind work, so that no room is on its way."""
        cluster, node = self._cluster, self._work.nominated_node(pod)
        if not node or not cluster.features.on("NominatedNodeNameForExpectation"):
            return False
        row = cluster.node_row(node)
        return row is None or not any(map(cluster.is_leaving, cluster.pods[row].values()))

    def _preempt(
        self, entry: Entry, remedy: Remedy, candidates: Sequence[Candidate], verdict: _Verdict
    ) -> Rejection | None:
        current = map(self._as_of_now, candidates)
        chosen = next((c for c in current if self.makes_room(entry, remedy, c)), None)
        if chosen is None:
            return None
        if self._work.must_await_deletions(entry.pod, chosen.victims):
            return self._park(entry, verdict)
        hold = self._work.holds.nomination(entry.pod, chosen.node, remedy.hold_level)
        victims = self._work.nominate(hold, chosen.victims, remedy)
        if not victims:
            return self._park(entry, verdict)
        message = verdict.message
        if self._cluster.features.on("PreemptionNamesNode") and not entry.profile.of_jobs:
            message += (
                f" preemption: found a potential placement for pod on node {chosen.node}, "
                f"preempting {len(victims)} victims"
            )
        return Rejection(entry.pod, entry.profile, verdict.reason, message, chosen.node, victims)

    def _as_of_now(self, candidate: Candidate) -> Candidate:
        """Victims may have changed or gone while advisers were asked."""
        victims = (self._cluster.placed(victim.uid) for victim in candidate.victims)
        return replace(candidate, victims=tuple(filter(None, victims)))

    def makes_room(self, entry: Entry, remedy: Remedy, candidate: Candidate) -> bool:
        """The last word before anything is evicted: really remove the victims, and filter."""
        row = self._cluster.node_row(candidate.node)
        if row is None or not candidate.victims or not remedy.allows(candidate.victims):
            return False
        with Plan(self._cluster) as plan:
            for victim in candidate.victims:
                plan.remove(victim)
            return self._work.fits_on(entry, row)

    def _park(self, entry: Entry, verdict: _Verdict) -> Rejection:
        nominated = self._work.nominated_node(entry.pod)
        self._work.queue.park(
            entry,
            verdict.refusers,
            blamed=verdict.blamed,
            patient=bool(nominated),
            cost=verdict.cost,
        )
        return Rejection(entry.pod, entry.profile, verdict.reason, verdict.message, nominated)

    def _nominated_row(self, entry: Entry) -> int | None:
        hold = self._work.holds.of(entry.pod.uid)
        return self._cluster.node_row(hold.node) if hold else None

    def _nodes_with_room(self, entry: Entry) -> int:
        if entry.profile.admit([entry.pod]):
            return 0
        return int(np.count_nonzero(self._work.fit(entry).feasible))

    def _current_verdicts(self) -> dict[Shape, _Verdict]:
        version = self._cluster.version + self._work.holds.version + self._work.queue.timeouts
        if self._verdicts and version != self._verdicts_version:
            self._verdicts.clear()
        self._verdicts_version = version
        return self._verdicts
