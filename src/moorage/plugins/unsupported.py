"""Never guess: a pod with a constraint that moorage cannot evaluate waits, and is told so."""

from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import BatchablePlugin, PreFilter
from moorage.engine.framework.status import Status, unresolvable


class Unsupported(BatchablePlugin, PreFilter):
    """Part of every profile."""

    def pre_filter(self, pod: PodInfo) -> Status | None:
        if pod.shape.excess:
            return unresolvable(f"the pod is too large to schedule: {pod.shape.excess}")
        spec = pod.shape.spec
        if spec.workload_ref is not None:
            return _cannot_evaluate("spec.workloadRef")
        if spec.scheduling_group is not None:
            return _cannot_evaluate("spec.schedulingGroup")
        return None


def _cannot_evaluate(what: str) -> Status:
    return unresolvable(f"this version of moorage cannot evaluate the pod's {what}")
