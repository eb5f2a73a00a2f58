"""Keeps pods off nodes that are really busy, whatever their pods have requested."""

import math
from collections.abc import Sequence

import numpy as np

from moorage.engine.cache.arrays import Floats, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.nodes.node_usage import MAX_AGE, UsageReader, is_percentage

_DEFAULT_THRESHOLDS = {"cpu": 80.0, "mem": 80.0}


class Usage(UsageReader, Filter, Score):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._weight = _weight(args, "usage.weight", 5)
        self._cpu_weight = _weight(args, "cpu.weight", 1)
        self._memory_weight = _weight(args, "memory.weight", 1)
        self._most_cpu, self._most_memory = _thresholds(args)
        self._refused: set[str] = set()
        self._reviewed = -1
        self._next_expiry = math.inf

    def review(self) -> None:
        """Waiting pods are retried only if some node's verdict has changed."""
        now = self.cluster.now()
        if self._reviewed == self.usage.version and now < self._next_expiry:
            return
        refused = {
            name: reading.taken
            for name, reading in self.usage.over(self.window).items()
            if reading.is_fresh(now)
            if reading.cpu > self._most_cpu or reading.memory > self._most_memory
        }
        self._reviewed = self.usage.version
        self._next_expiry = min(refused.values(), default=math.inf) + MAX_AGE
        if refused.keys() != self._refused:
            self._refused = set(refused)
            self.handle.wake()

    def cycle_started(self) -> None:
        self.review()

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not self.usage.over(self.window):
            return ()
        cpu, memory, taken = self.usage.columns()
        fresh = self._fresh(taken)
        limits = (("CPU", cpu, self._most_cpu), ("memory", memory, self._most_memory))
        return [
            NodeStatus(fresh & (used > most), f"node(s) had {name} usage over {most:g}%", True)
            for name, used, most in limits
        ]

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        weights = self._cpu_weight + self._memory_weight
        if not weights or not self.usage.over(self.window):
            return None
        cpu, memory, taken = (column[rows] for column in self.usage.columns())
        used = (cpu * self._cpu_weight + memory * self._memory_weight) / weights
        return np.where(self._fresh(taken), (MAX_SCORE - used) * self._weight, 0.0)

    def _fresh(self, taken: Floats) -> Mask:
        return taken > max(self.cluster.now() - MAX_AGE, 0)


def _weight(args: Arguments, key: str, default: int) -> int:
    if (weight := args.integer(key, default)) >= 0:
        return weight
    args.warn(f"{key} is negative, so {default} is used")
    return default


def _thresholds(args: Arguments) -> tuple[float, float]:
    given, limits = args.get("thresholds", {}), dict(_DEFAULT_THRESHOLDS)
    if not isinstance(given, dict):
        args.warn("thresholds is ignored; write it like {cpu: 80, mem: 80}")
        given = {}
    for key, value in given.items():
        if key not in limits:
            args.warn(f"thresholds.{key} is unknown and ignored; {suggest(str(key), limits)}")
        elif is_percentage(value):
            limits[key] = value
        else:
            args.warn(f"thresholds.{key} is ignored; write a number from 0 to 100 with no quotes")
    return limits["cpu"], limits["mem"]
