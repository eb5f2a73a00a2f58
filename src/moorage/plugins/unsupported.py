"""Never guess: a pod with a constraint that moorage cannot evaluate waits, and is told so."""

from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import BatchablePlugin, Veto


class Unsupported(BatchablePlugin):
    """Part of every profile."""

    def pre_filter(self, pod: PodInfo) -> Veto | None:
        if pod.shape.excess:
            return Veto(f"the pod is too large to schedule: {pod.shape.excess}")
        spec = pod.shape.spec
        if spec.workload_ref is not None:
            return _cannot_evaluate("spec.workloadRef")
        if spec.scheduling_group is not None:
            return _cannot_evaluate("spec.schedulingGroup")
        return None


def _cannot_evaluate(what: str) -> Veto:
    return Veto(f"this version of moorage cannot evaluate the pod's {what}")
