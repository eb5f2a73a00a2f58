"""The check that a kubelet makes before it runs a pod: is there room on this node?"""

from collections import Counter
from dataclasses import dataclass

from moorage.api.node import Node
from moorage.api.pod import Pod
from moorage.api.requests import BASIC_RESOURCES, PODS, allocatable_amounts, pod_requests
from moorage.api.versions import OLDEST, Features

_FEATURES = Features.of(OLDEST)  # no newer control plane is at hand


@dataclass(frozen=True)
class Rejection:
    reason: str
    message: str


class NodeLedger:
    """What the admitted pods of each node have asked for."""

    def __init__(self) -> None:
        self._used: dict[str, Counter[str]] = {}
        self._admitted: dict[str, tuple[str, dict[str, int]]] = {}

    def rejection(self, pod: Pod, node: Node) -> Rejection | None:
        wanted = _needs(pod)
        capacity = allocatable_amounts(node.status.allocatable)
        used = self._used.get(node.metadata.name, Counter())
        for resource in (PODS, *BASIC_RESOURCES, *sorted(wanted)):
            amount, limit = wanted.get(resource, 0), capacity.get(resource, 0)
            if amount and used[resource] + amount > limit:
                return Rejection(
                    f"OutOf{resource}",
                    f"Pod was rejected: Node didn't have enough resource: {resource}, "
                    f"requested: {amount}, used: {used[resource]}, capacity: {limit}",
                )
        return None

    def resize_obstacle(self, resized: Pod, node: Node) -> Rejection | None:
        """For an admitted pod. Only what grows needs room."""
        _, held = self._admitted[resized.metadata.uid]
        capacity = allocatable_amounts(node.status.allocatable)
        used = self._used[resized.spec.node_name]
        growing = {name: size for name, size in _needs(resized).items() if size > held.get(name, 0)}
        for resource, amount in growing.items():
            if amount > capacity.get(resource, 0):
                return Rejection("Infeasible", f"Node didn't have enough capacity: {resource}")
        for resource, amount in growing.items():
            if used[resource] - held.get(resource, 0) + amount > capacity[resource]:
                return Rejection("Deferred", f"Node didn't have enough resource: {resource}")
        return None

    def admit(self, pod: Pod) -> None:
        """Count a pod, in place of any earlier version of it."""
        needs = _needs(pod)
        self.release(pod)
        self._admitted[pod.metadata.uid] = (pod.spec.node_name, needs)
        self._used.setdefault(pod.spec.node_name, Counter()).update(needs)

    def release(self, pod: Pod) -> None:
        if admitted := self._admitted.pop(pod.metadata.uid, None):
            node_name, needs = admitted
            self._used[node_name].subtract(needs)
            if not self._used[node_name][PODS]:
                del self._used[node_name]


def _needs(pod: Pod) -> dict[str, int]:
    claimed = pod.status.extended_resource_claim_status
    by_devices = {each.resource_name for each in claimed.request_mappings} if claimed else set()
    requests = pod_requests(pod, _FEATURES)
    return {name: n for name, n in requests.items() if name not in by_devices} | {PODS: 1}
