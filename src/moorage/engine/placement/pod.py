"""One attempt to place a single pod."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.decisions import (
    UNSCHEDULABLE,
    Decision,
    NodeAnswer,
    NodeQuestion,
    Placement,
    Rejection,
    VictimQuestion,
)
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import Plugin, PodError, Status
from moorage.engine.framework.post_filter import Candidate, PostFilterResult
from moorage.engine.placement.batching.streak import Streak
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queue import QueuedPod

NO_NODES = "no nodes available to schedule pods"
_FALLBACKS = 3  # candidates kept in case the final check refuses the best


class _Verdict(NamedTuple):
    reason: str
    message: str
    refusers: frozenset[Plugin]
    blamed: frozenset[Plugin] = frozenset()
    cost: float = 0.0  # shared, so that pods of one shape are also retried together


class PodAttempts:
    """Each method may raise `PodError`."""

    def __init__(self, state: EngineState) -> None:
        self._state = state
        self._cluster = state.cluster
        # Pods of one shape fail together, for as long as nothing changes.
        self._verdicts: dict[Shape, _Verdict] = {}
        self._verdicts_version = -1
        self._streak: Streak | None = None

    def attempt(self, entry: QueuedPod) -> Decision:
        state, pod = self._state, entry.pod
        if state.on_attempt:
            state.on_attempt([entry])
        entry.begin_attempt(state.clock())
        streak, self._streak = self._streak, None
        shared = state.nominations.of(pod.uid) is None and pod.uid not in self._cluster.singled_out
        if shared and self._verdicts and (verdict := self._current_verdicts().get(pod.shape)):
            return self._park(entry, verdict)
        denial = entry.profile.admit([pod])
        for_extenders = state.extenders is not None and state.extenders.judge_nodes(pod)
        if streak and not denial and not for_extenders and streak.goes_on(entry):
            state.time("Filter", entry, entry.last_attempt)
            self._streak = streak
            return self._place(entry, streak.row)
        fit = state.fit(entry)
        rows = fit.feasible.nonzero()[0]
        state.time("Filter", entry, entry.last_attempt)  # as upstream, a success even with no node
        if denial or not len(rows):
            return self._reject(entry, fit, denial, shared=shared)
        if for_extenders:
            return NodeQuestion(pod, entry.profile)
        self._streak = streak = Streak.start(state, entry, rows, fit.tried)
        return self._place(entry, streak.row if streak else self._choose(entry, fit, rows))

    def nodes_for(self, entry: QueuedPod, question: NodeQuestion) -> list[str]:
        pod, fit = entry.pod, self._state.fit(entry)
        nodes = fit.feasible
        if question.in_gang:  # other members, or evictions, can open more
            resource_filters = entry.profile.resource_filters
            nodes = fit.without(lambda p: p in resource_filters or p.depends_on_pods(pod))
        rows = nodes.nonzero()[0]
        if len(rows) > 1:
            rows = np.random.default_rng(self._state.random.getrandbits(64)).permutation(rows)
            ranking = entry.profile.totals(pod, rows)
            ranking[rows == self._nominated_row(entry)] = ranking.max() + 1
            rows = rows[np.argsort(-ranking, kind="stable")]
        return [self._cluster.names[row] for row in rows.tolist()]

    def follow_node_answer(
        self, entry: QueuedPod, question: NodeQuestion, answer: NodeAnswer
    ) -> Decision | None:
        """None if the pod must start over."""
        if entry.profile.admit([entry.pod]):
            return None
        names, fit = self._cluster.names, self._state.fit(entry)
        feasible = {names[row] for row in fit.feasible.nonzero()[0].tolist()}
        self._state.extender.apply(answer, fit)
        rows = fit.feasible.nonzero()[0]
        if len(rows):
            bonus = self._state.extender.bonus(answer, rows, entry.profile)
            return self._place(entry, self._choose(entry, fit, rows, bonus))
        if answer.allowed or not feasible.issubset(question.nodes):
            return None  # the cluster has moved on
        return self._reject(entry, fit, None, shared=False)

    def follow_victim_answer(
        self, entry: QueuedPod, question: VictimQuestion, accepted: Sequence[Candidate]
    ) -> Decision | None:
        if self._nodes_with_room(entry) > question.nodes_with_room:
            return None  # room opened meanwhile, so perhaps nobody need go
        verdict = _Verdict(question.reason, question.message, frozenset([self._state.extender]))
        if rejection := self._preempt(entry, question.result, accepted, verdict):
            return rejection
        self._state.tracker.end_nomination(entry.pod.uid)
        ending = "preemption: no candidate that the extenders accept has room."
        return self._park(entry, verdict._replace(message=f"{verdict.message} {ending}"))

    def _choose(self, entry: QueuedPod, fit: Fit, rows: RowList, bonus: Ints | None = None) -> int:
        row = self._nominated_row(entry)
        if row is not None and fit.feasible[row]:
            return row
        return self._state.best_row(entry, rows, bonus)

    def _place(self, entry: QueuedPod, row: int) -> Placement:
        state = self._state
        started = state.clock()
        with Plan(self._cluster) as plan:
            pre_bind_writes = plan.place(entry.pod, row, entry.profile)
            plan.commit()
        state.time("Reserve", entry, started)
        return state.assume(entry, row, pre_bind_writes)

    def _reject(
        self, entry: QueuedPod, fit: Fit, denial: Status | None, *, shared: bool
    ) -> Decision:
        state, pod, profile = self._state, entry.pod, entry.profile
        if not fit.tried.any() and not denial:
            state.tracker.end_nomination(pod.uid)  # or autoscalers would think that it has a node
            return self._park(entry, _Verdict(UNSCHEDULABLE, NO_NODES, frozenset()))
        message, blamed = fit.message(), fit.refusers()
        extenders = state.extenders
        reviewed = bool(extenders and (extenders.judge_victims(pod) or extenders.judge_nodes(pod)))
        result = state.post_filter(entry, fit, denial, wants_choice=reviewed)
        worthwhile = (c for c in result.candidates if state.may_trade(profile, [pod], c.victims))
        result = replace(
            result, candidates=tuple(worthwhile if reviewed else islice(worthwhile, _FALLBACKS))
        )
        # Who may be evicted depends on quotas, so they have a say in when to try again.
        refusers = blamed | result.refusers | frozenset([*profile.admits, *profile.victim_guards])
        verdict = _Verdict(UNSCHEDULABLE, f"{message} {result.message}".rstrip(), refusers, blamed)
        if denial and (denial.reason != UNSCHEDULABLE or fit.feasible.any()):
            verdict = _Verdict(denial.reason, denial.message, refusers, frozenset(profile.admits))
        if not result.candidates and not denial and self._nomination_is_void(pod):
            state.tracker.end_nomination(pod.uid)
        if result.post_filter_writes:
            return Rejection(
                pod, profile, *verdict[:2], post_filter_writes=result.post_filter_writes
            )
        if result.candidates and reviewed:
            return VictimQuestion(pod, profile, result, *verdict[:2], self._nodes_with_room(entry))
        if result.candidates:
            if rejection := self._preempt(entry, result, result.candidates, verdict):
                return rejection
            raise PodError("preemption found victims whose eviction would not make room")
        if result.gives_up:
            state.tracker.end_nomination(pod.uid)
        if shared:
            verdict = verdict._replace(cost=state.queue.cost_of(entry))
            self._current_verdicts()[pod.shape] = verdict
        return self._park(entry, verdict)

    def _nomination_is_void(self, pod: PodInfo) -> bool:
        """An earlier leader may have made it for pre-bind work, so that no room is on its way."""
        cluster, node = self._cluster, self._state.nominated_node(pod)
        if not node or not cluster.features.on("NominatedNodeNameForExpectation"):
            return False
        row = cluster.node_row(node)
        return row is None or not any(map(cluster.is_leaving, cluster.pods[row].values()))

    def _preempt(
        self,
        entry: QueuedPod,
        result: PostFilterResult,
        candidates: Sequence[Candidate],
        verdict: _Verdict,
    ) -> Rejection | None:
        current = map(self._as_of_now, candidates)
        chosen = next((c for c in current if self.makes_room(entry, result, c)), None)
        if chosen is None:
            return None
        if self._state.must_await_deletions(entry.pod, chosen.victims):
            return self._park(entry, verdict)
        nomination = self._state.nominations.nomination(
            entry.pod, chosen.node, result.nomination_priority
        )
        victims = self._state.nominate(nomination, chosen.victims, result)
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

    def makes_room(self, entry: QueuedPod, result: PostFilterResult, candidate: Candidate) -> bool:
        """The last word before anything is evicted: really remove the victims, and filter."""
        row = self._cluster.node_row(candidate.node)
        if row is None or not candidate.victims or not result.allows(candidate.victims):
            return False
        with Plan(self._cluster) as plan:
            for victim in candidate.victims:
                plan.remove(victim)
            return self._state.fits_on(entry, row)

    def _park(self, entry: QueuedPod, verdict: _Verdict) -> Rejection:
        nominated = self._state.nominated_node(entry.pod)
        self._state.queue.add_unschedulable(
            entry,
            verdict.refusers,
            blamed=verdict.blamed,
            patient=bool(nominated),
            cost=verdict.cost,
        )
        return Rejection(entry.pod, entry.profile, verdict.reason, verdict.message, nominated)

    def _nominated_row(self, entry: QueuedPod) -> int | None:
        nomination = self._state.nominations.of(entry.pod.uid)
        return self._cluster.node_row(nomination.node) if nomination else None

    def _nodes_with_room(self, entry: QueuedPod) -> int:
        if entry.profile.admit([entry.pod]):
            return 0
        return int(np.count_nonzero(self._state.fit(entry).feasible))

    def _current_verdicts(self) -> dict[Shape, _Verdict]:
        version = (
            self._cluster.version + self._state.nominations.version + self._state.queue.timeouts
        )
        if self._verdicts and version != self._verdicts_version:
            self._verdicts.clear()
        self._verdicts_version = version
        return self._verdicts
