"""Whom a pod counts for. It is the same in all the runs of a comparison."""

from collections.abc import Sequence

from moorage.api.node import NAMESPACE
from moorage.api.pod import Pod
from moorage.api.pod_group import VOLCANO_GROUP, job_of
from moorage.api.volcano import QUEUE, QUEUE_ANNOTATION
from moorage.plugins.queues.settings import QUEUE_LABEL, QueueSettings
from moorage.plugins.queues.tree import Tree
from moorage.simulate.load import Scenario

_NO_QUEUE = "(no queue)"


class Tenants:
    def __init__(self, scenario: Scenario, declared: Sequence[QueueSettings]) -> None:
        volcano = {q.key: max(q.spec.weight, 1) for q in scenario.objects.get(QUEUE, ())}
        self._weights = {queue.name: queue.weight for queue in declared} or volcano
        self._queues = {g.key: g.spec.queue for g in scenario.objects.get(VOLCANO_GROUP, ())}
        self._tree = Tree(declared, {})
        self._labels = {n.key: n.metadata.labels for n in scenario.objects.get(NAMESPACE, ())}
        self._open: dict[str, list[str]] = {}  # by namespace
        self.noun = "queue" if self._weights else "namespace"

    def of(self, pod: Pod) -> str:
        meta = pod.metadata
        if self._tree.queues:
            own, named = self._open_to(meta.namespace), meta.labels.get(QUEUE_LABEL, "")
            return named if named in own else own[0]
        if not self._weights:
            return meta.namespace
        queue = self._queues.get(job_of(meta)[1]) or meta.annotations.get(QUEUE_ANNOTATION)
        return queue or "default"

    def weight(self, tenant: str) -> int:
        return self._weights.get(tenant, 1)

    def _open_to(self, namespace: str) -> list[str]:
        if namespace not in self._open:
            own = self._tree.open_to(namespace, self._labels.get(namespace))
            self._open[namespace] = [queue.name for queue in own] or [_NO_QUEUE]
        return self._open[namespace]
