"""Higher priorities are attempted first."""

from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import QueueSort


class PrioritySort(QueueSort):
    def sort_key(self, pod: PodInfo) -> int:
        return -pod.shape.priority
