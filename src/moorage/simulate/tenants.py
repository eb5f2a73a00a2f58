"""Whom a pod counts for. This follows from the input alone, so configurations can be compared."""

from moorage.api.pod import Pod
from moorage.api.pod_group import VOLCANO_GROUP, job_of
from moorage.api.volcano import QUEUE, QUEUE_ANNOTATION
from moorage.simulate.load import Scenario


class Tenants:
    def __init__(self, scenario: Scenario) -> None:
        self._weights = {q.key: max(q.spec.weight, 1) for q in scenario.objects.get(QUEUE, ())}
        self._queues = {g.key: g.spec.queue for g in scenario.objects.get(VOLCANO_GROUP, ())}
        self.noun = "queue" if self._weights else "namespace"

    def of(self, pod: Pod) -> str:
        meta = pod.metadata
        if not self._weights:
            return meta.namespace
        named = self._queues.get(job_of(meta)[1]) or meta.annotations.get(QUEUE_ANNOTATION)
        return named or "default"

    def weight(self, tenant: str) -> int:
        return self._weights.get(tenant, 1)
