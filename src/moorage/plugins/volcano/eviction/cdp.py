"""Cooldown protection: a pod that has only just started is not preempted."""

from collections.abc import Iterator, Sequence

from moorage.api.duration import seconds
from moorage.api.meta import parse_time
from moorage.api.pod import Pod
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.volcano.framework.alarms import WithAlarms
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import Preemptable
from moorage.plugins.volcano.framework.job import QuotaRequest, Victim
from moorage.plugins.volcano.framework.switches import Switches

COOLDOWN = "volcano.sh/cooldown-time"


class Cdp(WithAlarms, Preemptable):
    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.guards_preempt = switches.preemptable

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterator[Victim]:
        now = self.cluster.now()
        for victim in candidates:
            until = max(self._protected_until(info.pod) for info in victim.pods)
            if until <= now:
                yield victim
            else:
                self.wake_by(request.job, until)

    def _protected_until(self, pod: Pod) -> float:
        text = pod.metadata.labels.get(COOLDOWN) or pod.metadata.annotations.get(COOLDOWN)
        if not text or pod.status.phase != "Running":
            return 0
        scheduled = pod.status.condition("PodScheduled")
        if scheduled is None or scheduled.status != "True" or not scheduled.last_transition_time:
            return 0
        try:
            return parse_time(scheduled.last_transition_time) + seconds(text, COOLDOWN)
        except ValueError as error:
            self.handle.notice(f"pod {pod.key}: {error}; it has no cooldown")
            return 0
