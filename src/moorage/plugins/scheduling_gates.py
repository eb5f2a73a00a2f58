"""A pod with scheduling gates is not attempted."""

from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import PreEnqueue


class SchedulingGates(PreEnqueue):
    def gate(self, pod: PodInfo) -> str | None:
        gates = pod.shape.spec.scheduling_gates
        if not gates:
            return None
        return f"waiting for scheduling gates: [{' '.join(gate.name for gate in gates)}]"
