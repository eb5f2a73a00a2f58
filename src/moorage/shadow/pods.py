"""Compares what became of one pod: the node that it got, or its refusal."""

import math
from functools import partial

import numpy as np

from moorage.api.pod import Pod
from moorage.engine.cache.arrays import RowList
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.post_filter import Candidate
from moorage.engine.framework.status import UNSCHEDULABLE
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.shadow.opinions import Opinions, keys_of
from moorage.shadow.records import Comparison, Side

_POOL = "nodeSelector"  # the setting, which is no plugin


def compare_binding(opinions: Opinions, entry: QueuedPod, node: str, preempted: bool) -> Comparison:
    """Call this before the engine is shown the binding, or the nomination that announces it.

    A pod that has `preempted` for the node goes there whatever the scores.
    """
    state, pod, profile = opinions.state, entry.pod, entry.profile
    compared = partial(Comparison, "pod", pod.key)
    row = state.cluster.node_row(node)
    if row is None:
        return compared("unknown", Side(node), Side(reason="the node has not been seen"))
    if objection := opinions.objection(entry):
        return compared("wouldRefuse", Side(node), Side(reason=objection))
    fit = state.fit(entry)
    if not fit.feasible[row]:
        rule, why = _objection_to(fit, row)
        if not fit.feasible.any():
            return compared("wouldRefuse", Side(node), Side(reason=fit.message()), (rule,))
        ours = Side(opinions.best_node(entry, fit), reason=why)
        return compared("infeasibleNode", Side(node), ours, (rule,))
    rows = fit.feasible.nonzero()[0]
    if len(rows) == 1 or preempted:
        return compared("agree")
    ranking, theirs = profile.totals(pod, rows), int(np.searchsorted(rows, row))
    chosen = profile.choose(pod, rows, ranking) if profile.choose else None
    best = int(ranking.argmax() if chosen is None else np.searchsorted(rows, chosen))
    # Fractions that are added in another order differ in their last digits.
    ties = chosen is None and math.isclose(ranking[best], ranking[theirs], rel_tol=1e-12)
    if ties or best == theirs:
        return compared("agree")
    return _score_difference(opinions, entry, rows, theirs, best)


def compare_refusal(opinions: Opinions, entry: QueuedPod, told: str) -> Comparison:
    """The incumbent has called the pod unschedulable, in the words `told`."""
    state, key, theirs = opinions.state, entry.pod.key, Side(reason=told)
    fit = state.fit(entry)
    if fit.feasible.any() and not opinions.objection(entry):
        return Comparison("pod", key, "wouldPlace", theirs, Side(opinions.best_node(entry, fit)))
    found = opinions.eviction(entry, state.cluster.usable)
    if isinstance(found, Candidate) and (victims := opinions.staying(found.victims)):
        ours = Side(found.node, victims=keys_of(victims))
        return Comparison("eviction", key, "wouldEvict", theirs, ours)
    return Comparison("pod", key, "agree")


def refusal_of(pod: Pod) -> str | None:
    """The words in which the incumbent has called it unschedulable."""
    said = pod.status.condition("PodScheduled")
    return said.message if said and (said.status, said.reason) == ("False", UNSCHEDULABLE) else None


def _objection_to(fit: Fit, row: int) -> tuple[str, str]:
    if not fit.tried[row]:
        return _POOL, "the node is outside the pool"
    if fit.veto:
        return fit.veto[0].name, fit.veto[1].message
    return next((p.name, refusal.reason) for p, refusal, nodes in fit.reported() if nodes[row])


def _score_difference(
    opinions: Opinions, entry: QueuedPod, rows: RowList, theirs: int, best: int
) -> Comparison:
    """`theirs` and `best` are positions in `rows`."""
    by_plugin: dict[str, list[float]] = {}
    for plugin, scores in entry.profile.weighted_scores(entry.pod, rows):
        pair = np.broadcast_to(scores, len(rows))[[theirs, best]] + by_plugin.get(plugin.name, 0)
        by_plugin[plugin.name] = pair.tolist()

    def side(position: int, column: int) -> Side:
        return Side(
            opinions.state.cluster.names[rows.item(position)],
            score=sum(pair[column] for pair in by_plugin.values()),
            scores={name: pair[column] for name, pair in by_plugin.items() if pair[0] != pair[1]},
        )

    gains = {name: ours - other for name, (other, ours) in by_plugin.items() if ours > other}
    rules = tuple(sorted(gains, key=gains.__getitem__, reverse=True))
    return Comparison("pod", entry.pod.key, "betterNode", side(theirs, 0), side(best, 1), rules)
