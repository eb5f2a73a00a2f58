"""Which rule removed which nodes, how the rest score, and which pods are nominated for them."""

from collections.abc import Collection
from itertools import chain, islice

import numpy as np

from moorage.engine import Cluster, Fit, Mask, PodInfo
from moorage.engine.engine import Engine
from moorage.explain.model import MOST_LISTED, Filtering, Held, Ranked, Removal
from moorage.explain.starts import moment

_EXAMPLES = 5
_BEST = 5


def filtering(engine: Engine, pod: PodInfo, fit: Fit, chosen: int | None = None) -> Filtering:
    """The `chosen` row is ranked however badly it does."""
    cluster, removed = engine.cluster, []
    if cluster.node_count > np.count_nonzero(fit.tried):
        outside = np.array([node is not None for node in cluster.nodes]) & ~fit.tried
        reason = "node(s) were outside the scheduler's pool"
        removed.append(_removal(cluster, "scheduler.nodeSelector", reason, outside))
    if fit.pod_status:
        removed.append(
            _removal(cluster, fit.pod_status[0].name, fit.pod_status[1].message, fit.tried)
        )
    for plugin, refusal, nodes in fit.reported():
        removed.append(_removal(cluster, plugin.name, refusal.reason, nodes))
    feasible = int(np.count_nonzero(fit.feasible))
    best = _ranking(engine, pod, fit, chosen) if feasible else []
    return Filtering(pod.key, cluster.node_count, feasible, removed, best)


def _removal(cluster: Cluster, plugin: str, reason: str, nodes: Mask) -> Removal:
    names = sorted(cluster.names[row] for row in nodes.nonzero()[0].tolist())
    return Removal(plugin, reason, len(names), names[:_EXAMPLES])


def _ranking(engine: Engine, pod: PodInfo, fit: Fit, chosen: int | None) -> list[Ranked]:
    cluster, rows = engine.cluster, fit.feasible.nonzero()[0]
    by_plugin, total, _ = engine.view.scores(pod, rows)
    is_chosen = rows == chosen
    shown = [*np.lexsort((~is_chosen, -total))[:_BEST].tolist(), *is_chosen.nonzero()[0].tolist()]
    return [
        Ranked(
            cluster.names[rows.item(index)],
            int(np.count_nonzero(total > total[index])) + 1,
            round(float(total[index]), 2),
            {name: round(float(scores[index]), 2) for name, scores in by_plugin.items()},
        )
        for index in dict.fromkeys(shown)
    ]


def nominations_around(engine: Engine, pod: PodInfo, own: Collection[str]) -> list[Held]:
    """The `own` UIDs' nominations, then others' on nodes that would otherwise take the pod."""
    ours = filter(None, map(engine.view.nomination_of, own))
    theirs = (each for each in engine.view.nominations_against(pod) if each.owner.uid not in own)
    listed = []
    for each in chain(islice(ours, MOST_LISTED), islice(theirs, MOST_LISTED)):
        owner = each.owner
        gang = owner.shape.gang[1] if owner.shape.gang else ""
        is_moving = engine.view.pending(owner.uid) is None
        held = Held(each.node, owner.key, gang, each.published, owner.uid in own, is_moving)
        if window := each.precedence.window:
            held.reserved_until = moment(engine, window.start)
        listed.append(held)
    return listed
