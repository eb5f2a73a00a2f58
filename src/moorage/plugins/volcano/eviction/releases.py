"""The room that nodes will have once their terminating pods are gone."""

from moorage.api.amounts import add_to, sum_of
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import ResourceFilter


class Releases:
    def __init__(self, cluster: Cluster, fit: ResourceFilter) -> None:
        self._fit = fit
        self._cluster = cluster
        self._nominations = cluster.index(Nominations)
        self._version: object = None
        self._coming: dict[int, list[tuple[int, Amounts]]] = {}  # by priority, with each row
        self._answers: dict[object, bool] = {}

    def suffice(self, pod: PodInfo, events: ClusterEvents) -> bool:
        """Whether the pod would fit on a node that changed, after those nominated to it."""
        cluster, priority = self._cluster, self._cluster.priority_of(pod)
        if self._version != (version := (events, cluster.version, self._nominations.version)):
            self._version, self._coming, self._answers = version, {}, {}
        if priority not in self._coming:
            rows = ((row, self._released_on(row, priority)) for row in events.freed)
            self._coming[priority] = [(row, more) for row, more in rows if more is not None]
        if not self._coming[priority]:
            return False
        needs = tuple(self._fit.needs(pod))
        if (priority, needs) not in self._answers:
            self._answers[priority, needs] = any(
                all(cluster.resources[r].free.item(row) + more.get(r, 0) >= n for r, n in needs)
                for row, more in self._coming[priority]
            )
        return self._answers[priority, needs]

    def _released_on(self, row: int, priority: int) -> Amounts | None:
        shapes = (pod.shape for pod in self._cluster.pods[row].values())
        more = sum_of(shape.requests for shape in shapes if shape.terminating)
        if not more:
            return None
        for nomination in self._nominations.on(self._cluster.names[row]):
            if (
                nomination.precedence.priority >= priority
                and not nomination.precedence.only_borrowers
            ):
                add_to(more, nomination.owner.shape.requests, -1)
        return more
