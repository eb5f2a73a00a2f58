"""Which rule removed which nodes, how the rest score, and for whom room is held."""

from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from moorage.engine.cache.arrays import Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.nominations import Nomination
from moorage.engine.framework.fit import Fit
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.model import MOST_LISTED, Filtering, Held, Ranked, Removal

_EXAMPLES = 5
_BEST = 5


def filtering(cluster: Cluster, entry: QueuedPod, fit: Fit, chosen: int | None = None) -> Filtering:
    """The `chosen` row is ranked however badly it does."""
    removed = []
    if cluster.node_count > np.count_nonzero(fit.tried):
        outside = np.array([node is not None for node in cluster.nodes]) & ~fit.tried
        reason = "node(s) were outside the scheduler's pool"
        removed.append(_removal(cluster, "scheduler.nodeSelector", reason, outside))
    if fit.veto:
        removed.append(_removal(cluster, fit.veto[0].name, fit.veto[1].message, fit.tried))
    for plugin, refusal, nodes in fit.reported():
        removed.append(_removal(cluster, plugin.name, refusal.reason, nodes))
    rows = fit.feasible.nonzero()[0]
    best = _ranking(cluster, entry, rows, chosen) if len(rows) else []
    return Filtering(entry.pod.key, cluster.node_count, len(rows), removed, best)


def _removal(cluster: Cluster, plugin: str, reason: str, nodes: Mask) -> Removal:
    names = sorted(cluster.names[row] for row in nodes.nonzero()[0].tolist())
    return Removal(plugin, reason, len(names), names[:_EXAMPLES])


def _ranking(cluster: Cluster, entry: QueuedPod, rows: RowList, chosen: int | None) -> list[Ranked]:
    by_plugin: dict[str, np.ndarray] = {}
    total = np.zeros(len(rows))
    for plugin, scores in entry.profile.weighted_scores(entry.pod, rows):
        by_plugin[plugin.name] = by_plugin.get(plugin.name, np.zeros(len(rows))) + scores
        total += scores
    is_chosen = rows == chosen
    shown = [*np.lexsort((~is_chosen, -total))[:_BEST].tolist(), *is_chosen.nonzero()[0].tolist()]
    return [
        Ranked(
            cluster.names[rows.item(index)],
            int(np.count_nonzero(total > total[index])) + 1,
            round(total.item(index), 2),
            {name: round(scores.item(index), 2) for name, scores in by_plugin.items()},
        )
        for index in dict.fromkeys(shown)
    ]


def holds_around(bench: Bench, entry: QueuedPod, own: Collection[str]) -> list[Held]:
    """The room held for the `own` UIDs, then others' on nodes that would otherwise take the pod."""
    holds, pod, profile = bench.state.nominations, entry.pod, entry.profile
    if not holds:
        return []
    ours = filter(None, map(holds.of, own))
    binding = bench.state.nominated_pods.binding(pod, profile)
    open_nodes = profile.fit(pod, bench.cluster.usable)
    theirs = (
        hold
        for row in open_nodes.feasible.nonzero()[0].tolist()
        for hold in holds.on(bench.cluster.names[row])
        if hold.precedence in binding and hold.owner.uid not in own
    )
    return _listed(ours, own=True) + _listed(theirs, own=False)


def _listed(holds: Iterable[Nomination], *, own: bool) -> list[Held]:
    return [
        Held(h.node, h.owner.key, gang[1] if (gang := h.owner.shape.gang) else "", h.published, own)
        for h in islice(holds, MOST_LISTED)
    ]
