"""Which tasks are on nodes that take no more pods. Their room is outside what queues share."""

from collections.abc import Callable

from moorage.api.amounts import add_to
from moorage.api.requests import Amounts
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.framework.pool import Pool


class Stranded:
    def __init__(
        self,
        pool: Pool,
        is_task: Callable[[PodInfo], bool],
        on_change: Callable[[PodInfo, int], None],
    ) -> None:
        """`on_change` is told of each task that becomes stranded (1), or ceases to be (-1)."""
        self.total: Amounts = {}
        self._pool, self._is_task, self._on_change = pool, is_task, on_change
        self._by_row: dict[int, dict[str, PodInfo]] = {}

    def account_task(self, pod: PodInfo, row: int, sign: int) -> None:
        """One that is not terminating came to a row, or left it."""
        if (not self._pool.is_open(row)) if sign > 0 else pod.uid in self._by_row.get(row, ()):
            self._count(pod, row, sign)

    def review(self, row: int) -> None:
        """The node may have opened or closed."""
        stranded = self._by_row.get(row, {})
        if self._pool.is_open(row):
            for pod in list(stranded.values()):
                self._count(pod, row, -1)
        else:
            for pod in self._pool.cluster.pods[row].values():
                if pod.uid not in stranded and not pod.shape.terminating and self._is_task(pod):
                    self._count(pod, row, 1)

    def _count(self, pod: PodInfo, row: int, sign: int) -> None:
        here = self._by_row.setdefault(row, {})
        if sign > 0:
            here[pod.uid] = pod
        else:
            del here[pod.uid]
            if not here:
                del self._by_row[row]
        add_to(self.total, pod.shape.requests, sign)
        self._on_change(pod, sign)
