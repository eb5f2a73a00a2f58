"""A host port serves one pod at a time."""

from collections.abc import Sequence

import numpy as np

from moorage.engine.arrays import Mask
from moorage.engine.cluster import Cluster, Index
from moorage.engine.plugin import NoArgs, Plugin, Refusal
from moorage.engine.shape import PodInfo, Shape
from moorage.engine.tally import Tallies

_EVERY_ADDRESS = "0.0.0.0"

_Port = tuple[str, int]  # protocol and number


def _host_ports(shape: Shape) -> list[tuple[_Port, str]]:
    spec = shape.spec
    return [
        ((port.protocol or "TCP", port.host_port), port.host_ip or _EVERY_ADDRESS)
        for container in (*spec.containers, *(c for c in spec.init_containers if c.is_sidecar))
        for port in container.ports
        if port.host_port > 0
    ]


class _PortsInUse(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.addresses: dict[_Port, Tallies[str]] = {}

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        for port, address in pod.shape.derived(_host_ports):
            self.addresses.setdefault(port, Tallies()).add(address, row, sign)
            if not self.addresses[port]:
                del self.addresses[port]


class NodePorts(Plugin):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._in_use = cluster.index(_PortsInUse).addresses

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        wanted = pod.shape.derived(_host_ports)
        if not wanted:
            return ()
        taken = np.zeros(self.cluster.size, np.bool_)
        for port, address in wanted:
            for other_address, nodes in self._in_use.get(port, Tallies()).items():
                if address == other_address or _EVERY_ADDRESS in (address, other_address):
                    taken[nodes.rows] = True
        return [Refusal(taken, "node(s) didn't have free ports for the requested pod ports")]

    def is_steady(self, pod: PodInfo) -> bool:
        return not pod.shape.derived(_host_ports)

    def minds_neighbours(self, pod: PodInfo) -> bool:
        return bool(pod.shape.derived(_host_ports))

    def sees(self, pod: PodInfo, other: Shape) -> bool:
        theirs = other.derived(_host_ports)
        return any(a == b for a, _ in pod.shape.derived(_host_ports) for b, _ in theirs)
