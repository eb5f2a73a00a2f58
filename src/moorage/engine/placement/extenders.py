"""Applies the extenders' answer about a pod to the nodes that fit it now."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moorage.engine.cache.arrays import RowList, mask_of
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import NodeAnswer
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import NoArgs, Plugin
from moorage.engine.framework.status import NodeStatus

_NO_REASON = "node(s) were refused by an extender"


class ExtenderAnswers(Plugin):
    """Stands for the extenders among the plugins that refused a pod."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(NoArgs(), cluster)
        self.name = "Extender"

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        return True  # what they look at is unknown

    def scores(self, answer: NodeAnswer, rows: RowList) -> NDArray[Any]:
        return np.array([answer.scores.get(self.cluster.names[row], 0) for row in rows.tolist()])

    def apply(self, answer: NodeAnswer, fit: Fit) -> None:
        cluster = self.cluster
        refused: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for row in fit.feasible.nonzero()[0].tolist():
            name = cluster.names[row]
            if name not in answer.allowed:
                refused[answer.refused.get(name) or _NO_REASON, name in answer.unresolvable].append(
                    row
                )
        refusals = [
            NodeStatus(mask_of(rows, cluster.size), reason, unresolvable)
            for (reason, unresolvable), rows in refused.items()
        ]
        fit.refuse(self, refusals)
