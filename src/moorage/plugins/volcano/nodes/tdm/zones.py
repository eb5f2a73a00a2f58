"""Revocable zones: their hours, and the pods that must leave them."""

import math
import re
from typing import NamedTuple

from moorage.api.node import Node
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.framework.job import job_key, may_be_victim

ZONE = "volcano.sh/revocable-zone"  # a label of nodes, and an annotation of pods

_TIME = r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*"


class Window(NamedTuple):
    """In minutes after midnight. One that ends when it starts never closes."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str, key: str) -> "Window":
        parts = re.fullmatch(f"{_TIME}-{_TIME}", text)
        if parts is None:
            raise ValueError(f'{key}: "{text}" is not a span of the day; write it like 22:00-06:30')
        return cls(int(parts[1]) * 60 + int(parts[2]), int(parts[3]) * 60 + int(parts[4]))

    def has(self, minute: int) -> bool:
        if self.start < self.end:
            return self.start <= minute < self.end
        return minute >= self.start or minute < self.end


class Guests(Index):
    """Jobs' preemptable pods on the nodes of each zone."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_zone: dict[str, dict[str, PodInfo]] = {}
        self.zone_of: dict[int, str] = {}  # by row
        self.last_swept = -math.inf

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if zone := node.metadata.labels.get(ZONE):
            self.zone_of[row] = zone
            for pod in self.cluster.pods[row].values():
                self.account_pod(pod, row, sign)
            if sign < 0:
                del self.zone_of[row]

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        zone, shape = self.zone_of.get(row), pod.shape
        if zone is None or shape.terminating or not (job_key(shape) and may_be_victim(shape)):
            return
        guests = self.by_zone.setdefault(zone, {})
        if sign > 0:
            guests[pod.uid] = pod
        else:
            del guests[pod.uid]
        if not guests:
            del self.by_zone[zone]
