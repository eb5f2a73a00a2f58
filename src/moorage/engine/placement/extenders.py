"""Folding an outside answer into a fresh fit."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moorage.engine.cache.arrays import RowList, mask_of
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import NodeAnswer
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import NodeStatus, Plugin
from moorage.engine.framework.profile import Profile

_NO_REASON = "node(s) were refused by an extender"


class ExtenderAnswers(Plugin):
    """Stands for the advisers among a pod's refusers."""

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        return True  # what they look at is unknown

    def bonus(self, answer: NodeAnswer, rows: RowList, profile: Profile) -> NDArray[Any]:
        scores = [answer.scores.get(self.cluster.names[row], 0) for row in rows.tolist()]
        return np.array(scores, np.float64 if profile.of_jobs else np.int64)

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
