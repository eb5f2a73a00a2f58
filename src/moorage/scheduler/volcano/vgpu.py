"""Finds out which nodes' vGPU device plugins are alive, and reports how full their cards are."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from moorage.api.gpu_cards import DELETED, HANDSHAKE, REQUESTING, has_live_plugin, shakes_hands
from moorage.api.node import NODE, Node
from moorage.engine import Cluster
from moorage.plugins.volcano.devices.deviceshare.cards import IDLE, Load
from moorage.plugins.volcano.devices.deviceshare.virtual import VirtualCards
from moorage.runtime.controller import Controller, Requeue
from moorage.runtime.manager import Manager
from moorage.scheduler.volcano.node_lock import annotate_node

ANSWER_SECONDS = 60.0
_TIME = "%Y.%m.%d %H:%M:%S"
_GAUGES = {
    "shared_number": "Containers that share the card.",
    "allocated_memory": "The card's memory that they have.",
    "allocated_cores": "The percentage of its cores that they have.",
    "memory_limit": "All of the card's memory.",
}
_POD_GAUGES = {
    "memory_allocation_for_a_certain_pod": "The card's memory that the pod has.",
    "core_allocation_for_a_certain_pod": "The percentage of its cores that the pod has.",
}


def next_handshake(handshake: str, now: float) -> str | float:
    """What to write on a node that has not been given up on, or else the seconds to wait."""
    stamp = datetime.fromtimestamp(now, UTC).strftime(_TIME)
    try:
        asked = datetime.strptime(handshake, REQUESTING + _TIME).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return REQUESTING + stamp  # anything else is an answer
    if asked > now + ANSWER_SECONDS:  # written in another time zone
        return REQUESTING + stamp
    return DELETED + stamp if now >= asked + ANSWER_SECONDS else asked + ANSWER_SECONDS - now


def _if_shaking(node: Node) -> tuple[str, ...]:
    return (node.key,) if shakes_hands(node) else ()


class Handshakes:
    def __init__(self, manager: Manager) -> None:
        self._client = manager.client
        controller: Controller[str] = Controller(manager, "vgpu-handshake", self._shake, workers=4)
        self._nodes = controller.watch(NODE, _if_shaking).store

    async def _shake(self, name: str) -> Requeue | None:
        node = self._nodes.get(name)
        if node is None or not shakes_hands(node):
            return None
        step = next_handshake(node.metadata.annotations[HANDSHAKE], time.time())
        if not isinstance(step, str):
            return Requeue(step)
        await annotate_node(self._client, node, HANDSHAKE, step)
        return None


class CardGauges(Collector):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[Metric]:
        cards: dict[tuple[str, ...], tuple[int, ...]] = {}
        pods: dict[tuple[str, ...], Load] = {}  # with no label for the namespace, namesakes add up
        # So a cluster with no such cards pays for no ledger.
        if any(node and has_live_plugin(node) for node in self._cluster.nodes):
            ledger = self._cluster.index(VirtualCards)
            for row in ledger.fittings:
                node, room = self._cluster.names[row], ledger.known_room(row)[0]
                cards |= {(c.id, node): (*room.loads.get(c.id, IDLE), c.memory) for c in room.cards}
                for pod in self._cluster.pods[row].values():
                    for piece in chain.from_iterable(ledger.grant_of(pod, row) or ()):
                        labels = (piece.card, node, pod.pod.metadata.name)
                        pods[labels] = pods.get(labels, IDLE).plus(piece)
        yield from _gauges(_GAUGES, ["devID", "NodeName"], cards)
        by_pod = {labels: (load.memory, load.cores) for labels, load in pods.items()}
        yield from _gauges(_POD_GAUGES, ["devID", "NodeName", "podName"], by_pod)


def _gauges(
    texts: Mapping[str, str], labels: list[str], series: Mapping[tuple[str, ...], Sequence[int]]
) -> Iterator[Metric]:
    """Each series has a figure for each gauge."""
    for place, (name, text) in enumerate(texts.items()):
        family = GaugeMetricFamily(f"volcano_vgpu_device_{name}", text, labels=labels)
        for values, figures in series.items():
            family.add_metric(values, figures[place])
        yield family
