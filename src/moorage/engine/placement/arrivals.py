"""The jobs that came lately, which stand for those that are still to come."""

import math
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.node_selection import NodeDemand, node_demand
from moorage.engine.cache.shape import PodInfo
from moorage.engine.placement.run_times import RunTimes

REMEMBERED = 1024


@dataclass(slots=True)
class Arrival:
    """As its first pod describes it."""

    created: str  # from the object, since a new leader sees all waiting pods come at once
    namespace: str
    requests: Amounts
    priority: int
    limit: float
    nodes: NodeDemand
    members: int = 1


class RecentArrivals(Shared):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.jobs: OrderedDict[Hashable, Arrival] = OrderedDict()
        self._run_times = cluster.shared(RunTimes)

    def note(self, pod: PodInfo) -> None:
        shape, created = pod.shape, pod.pod.metadata.creation_timestamp
        if job := self.jobs.get(key := shape.gang or pod.uid):
            job.members += 1
        elif created:
            limit, nodes = self._run_times.limit(shape), node_demand(shape)
            if limit < math.inf or self._run_times.will_end(shape):
                wants = shape.requests, shape.priority, limit, nodes
                self.jobs[key] = Arrival(created, shape.namespace, *wants)
            if len(self.jobs) > REMEMBERED:
                self.jobs.popitem(last=False)
