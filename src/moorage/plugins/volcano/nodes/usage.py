"""Keeps pods off nodes that are really busy, whatever their pods have requested."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from moorage.api.meta import Settings
from moorage.engine.cache.arrays import Floats, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import Argument, TierArgs, argument, whole_number
from moorage.plugins.volcano.framework.hooks import CycleStart
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.node_usage import MAX_AGE, UsageReader, is_percentage


class UsageThresholds(Settings, frozen=True):
    cpu: float = 80.0
    mem: float = 80.0


def _thresholds(given: Any, field: Argument) -> UsageThresholds:
    keys, limits = UsageThresholds.__struct_fields__, {}
    if not isinstance(given, dict):
        field.warn("thresholds is ignored; write it like {cpu: 80, mem: 80}")
        given = {}
    for key, value in given.items():
        if key not in keys:
            field.warn(f"thresholds.{key} is unknown and ignored; {suggest(str(key), keys)}")
        elif is_percentage(value):
            limits[key] = value
        else:
            field.warn(f"thresholds.{key} is ignored; write a number from 0 to 100 with no quotes")
    return UsageThresholds(**limits)


def _weight(value: Any, field: Argument) -> Any:
    if (weight := whole_number(value, field)) >= 0:
        return weight
    field.warn(f"{field.key} is negative, so {field.default} is used")
    return field.default


class UsageArgs(TierArgs, frozen=True):
    weight: Annotated[int, _weight] = argument("usage.weight", 5)
    cpu_weight: Annotated[int, _weight] = argument("cpu.weight", 1)
    memory_weight: Annotated[int, _weight] = argument("memory.weight", 1)
    thresholds: Annotated[UsageThresholds, _thresholds] = UsageThresholds()


class Usage(UsageReader, CycleStart, Filter, Score):
    Args = UsageArgs

    def __init__(self, args: UsageArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._weight = args.weight
        self._cpu_weight = args.cpu_weight
        self._memory_weight = args.memory_weight
        self._most_cpu, self._most_memory = args.thresholds.cpu, args.thresholds.mem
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
