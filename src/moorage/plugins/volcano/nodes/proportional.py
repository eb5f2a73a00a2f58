"""Keeps CPU and memory idle beside idle scarce resources, for the pods that will need both."""

from collections.abc import Callable, Iterable, Sequence

from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Filter
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.volcano.framework.hooks import JobPlugin

_UNITS = {CPU: 1000, MEMORY: 10**9}

# For each idle unit of a scarce resource, the amounts that must stay idle beside it.
Reserves = dict[str, dict[str, float]]


def reserves_of(scarce: Iterable[str], ratio: Callable[[str], float]) -> Reserves:
    """`ratio` is asked for keys such as `nvidia.com/gpu.cpu`."""
    return {
        name: {
            resource: unit * (1 if (n := ratio(f"{name}.{resource}")) < 0 else n)
            for resource, unit in _UNITS.items()
        }
        for name in scarce
    }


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
