"""Break ties in favour of nodes that are large enough for a pod's limits."""

import numpy as np

from moorage.api.pod import Container
from moorage.api.quantity import INT64_MAX, nanos, scheduling_units
from moorage.api.requests import CPU, MEMORY, Amounts
from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.plugin import Score


class NodeResourceLimits(Score):
    def score(self, pod: PodInfo, rows: RowList) -> Ints | int:
        """1, not 100, where either limit is covered: it is only meant to break ties."""
        limits = pod.shape.derived(_limits)
        if not limits:
            return 0
        covered = np.zeros(len(rows), np.bool_)
        for resource, limit in limits.items():
            covered |= self.cluster.resources[resource].allocatable.take(rows) >= limit
        return covered.astype(np.int64)


def _limits(shape: Shape) -> Amounts:
    limits = {}
    for resource in (CPU, MEMORY):
        running = sum(_limit(container, resource) for container in shape.spec.containers)
        starting = [_limit(container, resource) for container in shape.spec.init_containers]
        if (limit := scheduling_units(resource, max([running, *starting]))) > 0:
            limits[resource] = min(limit, INT64_MAX)
    return limits


def _limit(container: Container, resource: str) -> int:
    limits = container.resources and container.resources.limits
    return nanos(limits[resource]) if limits and resource in limits else 0
