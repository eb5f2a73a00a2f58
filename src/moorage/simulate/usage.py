"""How full each node is."""

from collections import Counter
from dataclasses import dataclass, field

from moorage.api.requests import PODS, Amounts, allocatable_amounts, pod_requests
from moorage.simulate.outcome import Outcome


@dataclass
class Usage:
    name: str
    allocatable: Counter[str] = field(default_factory=Counter)
    requested: Counter[str] = field(default_factory=Counter)

    @property
    def fullness(self) -> float:
        """The share that is taken of its scarcest resource."""
        shares = (self.requested[name] / size for name, size in self.allocatable.items() if size)
        return max(shares, default=0.0)


def node_usage(outcome: Outcome) -> list[Usage]:
    usage = {
        node.key: Usage(node.key, Counter(allocatable_amounts(node.status.allocatable)))
        for node in outcome.nodes
    }
    absent = ({eviction.pod for eviction in outcome.evictions} - outcome.returned) | outcome.gone
    by_spec: dict[int, Amounts] = {}  # replicas share one spec; a pod with a status has its own
    for key, pod in outcome.pods.items():
        node = usage.get(outcome.placements.get(key) or pod.spec.node_name)
        if node is not None and key not in absent:
            if id(pod.spec) not in by_spec:
                by_spec[id(pod.spec)] = pod_requests(pod, outcome.features) | {PODS: 1}
            node.requested.update(by_spec[id(pod.spec)])
    return list(usage.values())


def total(usage: list[Usage]) -> Usage:
    whole = Usage("all")
    for node in usage:
        whole.allocatable.update(node.allocatable)
        whole.requested.update(node.requested)
    return whole
