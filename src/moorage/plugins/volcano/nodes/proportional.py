"""Keeps CPU and memory idle beside idle scarce resources, for the pods that will need both."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Filter
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.volcano.framework.arguments import Each, names
from moorage.plugins.volcano.framework.hooks import JobPlugin

_UNITS = {CPU: 1000, MEMORY: 10**9}

# For each idle unit of a scarce resource, the amounts that must stay idle beside it.
Reserves = dict[str, dict[str, float]]


def _ratio_keys(scarce: str) -> list[str]:
    return [f"{name}.{resource}" for name in names(scarce) for resource in _UNITS]


# By keys such as `nvidia.com/gpu.cpu`, for each name in the argument `resources`.
Ratios = Annotated[dict[str, float], Each(1.0, "resources", _ratio_keys)]


def reserves_of(ratios: Mapping[str, float]) -> Reserves:
    reserves: Reserves = {}
    for key, ratio in ratios.items():
        scarce, _, resource = key.rpartition(".")
        reserves.setdefault(scarce, {})[resource] = _UNITS[resource] * (1 if ratio < 0 else ratio)
    return reserves


class WithReserves(JobPlugin, Filter):
    reserves: Reserves

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        requests, columns = pod.shape.requests, self.cluster.resources
        if not requests.keys().isdisjoint(self.reserves):
            return ()
        return [
            NodeStatus(
                columns[scarce].offered
                & (columns[scarce].free > 0)
                & (
                    columns[name].left_after(requests[name], slice(None)) < columns[scarce].free * n
                ),
                f"node(s) must keep {name} for their idle {scarce}",
            )
            for scarce, reserve in self.reserves.items()
            for name, n in reserve.items()
            if name in requests
        ]

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        # A new pod can help too, by taking the scarce resource.
        return events.shapes is None or bool(events.shapes)
