"""How a pod is told that a job's rules evict it: in Volcano's words."""

from typing import NamedTuple

from moorage.api.pod_group import PodGroup
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import Evict, Rejection
from moorage.engine.engine import Engine
from moorage.plugins.volcano.framework.ledger import Jobs

EVICT = "Evict"


class Eviction(NamedTuple):
    cause: str  # preempt, reclaim, shuffle or evict
    profile: str
    group: PodGroup | None  # the victim's

    @property
    def message(self) -> str:
        return f"Pod is evicted, because of {self.cause}"


def eviction_of(victim: PodInfo, decision: Rejection | Evict, engine: Engine) -> Eviction | None:
    """None unless one of Volcano's actions evicts it."""
    if not decision.action:
        return None
    job = engine.cluster.index(Jobs).of(victim)
    return Eviction(decision.action, decision.profile.name, job.group if job else None)
