"""Packs some resources and spreads others, and keeps pods off nodes that have scarce ones."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import msgspec
import numpy as np

from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.plugin import MAX_SCORE, Plugin, Score
from moorage.plugins.volcano.framework.arguments import (
    Each,
    TierArgs,
    Warn,
    Weight,
    argument,
    ignored,
    one_of,
)
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.fullness import fullness, of_nodes
from moorage.plugins.volcano.nodes.proportional import Ratios, WithReserves, reserves_of

_TYPE = "volcano.sh/resource-strategy-scoring-type"
_WEIGHTS = "volcano.sh/resource-strategy-weight"
_LEAST, _MOST = "LeastAllocated", "MostAllocated"
_POD_WEIGHTS = msgspec.json.Decoder(dict[str, Annotated[int, msgspec.Meta(ge=0, lt=2**31)]])


class ResourceStrategy(TierArgs, frozen=True):
    type: Annotated[
        str, msgspec.Meta(examples=[_LEAST, _MOST]), partial(one_of, (_LEAST, _MOST))
    ] = _LEAST
    weight: Weight = 1


class ScarceResourceArgs(TierArgs, frozen=True):
    enable: bool = False
    weight: Weight = 0
    resources: str = ""
    resource_weight: Annotated[dict[str, Weight], Each(1, "resources")] = {}


class ProportionalArgs(TierArgs, frozen=True):
    enable: bool = False
    resources: str = ""
    resource_proportion: Ratios = {}


class ResourceStrategyFitArgs(TierArgs, frozen=True):
    weight: Weight = argument("resourceStrategyFitWeight", 10)
    resources: Annotated[dict[str, ResourceStrategy], Each(ResourceStrategy())] = {}
    sra: ScarceResourceArgs = ScarceResourceArgs()
    proportional: ProportionalArgs = ProportionalArgs()


class ResourceStrategyFit(WithReserves, Score):
    Args = ResourceStrategyFitArgs
    is_by_node = True
    pod_annotations = (_TYPE, _WEIGHTS)

    def __init__(self, args: ResourceStrategyFitArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._weight = args.weight
        self._strategies = _strategies(args.resources, self.warnings.append)
        self._scarce = args.sra.resource_weight
        self._sra_weight = args.sra.weight if args.sra.enable else 0
        proportional = args.proportional
        self.reserves = reserves_of(proportional.resource_proportion) if proportional.enable else {}

    def filters(self) -> Sequence[Plugin]:
        return (self,) if self.reserves else ()

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, 1),) if self._weight or self._sra_weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        parts = [(self._fit(pod, rows), self._weight), (self._lack(rows), self._sra_weight)]
        weighted = [scores * weight for scores, weight in parts if scores is not None and weight]
        return np.sum(weighted, axis=0) if weighted else None

    def _fit(self, pod: PodInfo, rows: RowList) -> Floats | None:
        requests, strategies = pod.shape.requests, pod.shape.derived(_own_strategies)
        if isinstance(strategies, str):
            self.handle.notice(f"pod {pod.key}: its resources are not scored: {strategies}")
            return None
        if strategies is None:
            strategies = {name: found for name in requests if (found := self._strategy_for(name))}
        weights = {name: each.weight for name, each in strategies.items()}
        emptiest = {name for name, each in strategies.items() if each.type == _LEAST}
        return fullness(requests, of_nodes(self.cluster, rows), weights, emptiest)

    def _strategy_for(self, resource: str) -> ResourceStrategy | None:
        if resource in self._strategies:
            return self._strategies[resource]
        patterns = (p for p in self._strategies if p[-1:] == "*" and resource.startswith(p[:-1]))
        return self._strategies.get(max(patterns, key=len, default=resource))

    def _lack(self, rows: RowList) -> Floats | None:
        """By weight, the percentage of the scarce resources that a node does not have."""
        if not self._sra_weight or not (whole := sum(self._scarce.values())):
            return None
        lacking = np.zeros(len(rows))
        for name, weight in self._scarce.items():
            lacking += ~self.cluster.resources[name].offered.take(rows) * weight
        return lacking * MAX_SCORE / whole


def _strategies(listed: dict[str, ResourceStrategy], warn: Warn) -> dict[str, ResourceStrategy]:
    strategies = {}
    for name, entry in listed.items():
        if name == "*" or "*" in name[:-1]:
            fix = 'put one "*" after the start of a name, as in "nvidia.com/*"'
            warn(ignored(f"resources.{name}", fix))
        else:
            strategies[name] = ResourceStrategy(entry.type, entry.weight or 1)
    return strategies if listed else dict.fromkeys((CPU, MEMORY), ResourceStrategy())


def _own_strategies(shape: Shape) -> dict[str, ResourceStrategy] | str | None:
    """What the pod's annotations put in place of the conf's, or else what is wrong with them."""
    if not (kind := shape.annotations.get(_TYPE)):
        return None
    if kind not in (_LEAST, _MOST):
        return f"annotation {_TYPE}: write {_LEAST} or {_MOST}"
    try:
        weights = _POD_WEIGHTS.decode(shape.annotations.get(_WEIGHTS, ""))
    except msgspec.DecodeError:
        return f'annotation {_WEIGHTS}: write weights as JSON, such as {{"cpu": 2, "memory": 1}}'
    return {
        name: ResourceStrategy(kind, weights[name]) for name in shape.requests if name in weights
    }
