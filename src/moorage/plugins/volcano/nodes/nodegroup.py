"""Keeps a queue's pods to the groups of nodes that its `spec.affinity` names."""

from collections.abc import Sequence

import numpy as np

from moorage.api.selectors import Requirement
from moorage.api.volcano import ROOT_QUEUE, QueueAffinity
from moorage.engine.cache.arrays import Floats, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.switches import Switches

GROUP_LABEL = "volcano.sh/nodegroup-name"
_NO_RULES = QueueAffinity()
_OUTSIDE = "node(s) were not in a node group that the pod's queue may use"
_ALL_BARRED = (
    "node(s) were barred to a queue that names no node group "
    "(give it a spec.affinity, or give nodegroup the argument strict: false)"
)


class NodeGroupArgs(TierArgs, frozen=True):
    strict: bool = True
    enable_preferred_order: bool = False


class NodeGroup(JobPlugin, Filter, Score):
    Args = NodeGroupArgs

    def __init__(self, args: NodeGroupArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._strict = args.strict
        self._by_order = args.enable_preferred_order
        self._inherits = switches.hierarchy
        self._verdicts = ClusterCache(cluster.node_log, self._judge)

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        affinity = self._affinity(pod)
        reason = _ALL_BARRED if self._strict and affinity == _NO_RULES else _OUTSIDE
        return [NodeStatus(self._verdicts[affinity][0], reason, unresolvable=True)]

    def score(self, pod: PodInfo, rows: RowList) -> Floats:
        return self._verdicts[self._affinity(pod)][1].take(rows)

    def _affinity(self, pod: PodInfo) -> QueueAffinity:
        job, seen = self.jobs.of(pod), set()
        queue = job.queue if job else None
        while queue and queue.item and queue not in seen:
            spec = queue.item.spec
            if spec.affinity is not None or not self._inherits or queue.name == ROOT_QUEUE:
                return spec.affinity or _NO_RULES
            seen.add(queue)
            queue = self.jobs.queues.get(spec.parent or ROOT_QUEUE)
        return _NO_RULES

    def _judge(self, affinity: QueueAffinity) -> tuple[Mask, Floats]:
        """The refused nodes, and the scores."""
        near, away = affinity.node_group_affinity, affinity.node_group_anti_affinity
        required, preferred, banned, last_resort = map(
            self._in, (near.required, near.preferred, away.required, away.preferred)
        )
        grouped = self.cluster.labels[GROUP_LABEL].accepting(Requirement(GROUP_LABEL, "Exists", ()))
        if near.required or near.preferred:
            allowed = required | preferred
        else:
            allowed = grouped & (affinity != _NO_RULES) | ~grouped & (not self._strict)
        liking = preferred.astype(np.float64)
        for place, name in enumerate(near.preferred if self._by_order else ()):
            self.cluster.time_limit.check()
            liking[self._in((name,))] = 1 - place / len(near.preferred)
        scores = np.where(last_resort, -1, (required + liking / 2) * MAX_SCORE)
        return (banned | ~allowed) & ~last_resort, scores

    def _in(self, groups: tuple[str, ...]) -> Mask:
        return self.cluster.labels[GROUP_LABEL].accepting(Requirement(GROUP_LABEL, "In", groups))
