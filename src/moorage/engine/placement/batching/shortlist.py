"""Pods of one shape in a row whose rules go by topology. Of nodes that are alike, one is scored."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from moorage.api.node import HOSTNAME_LABEL
from moorage.engine.cache.arrays import Ints, Mask, RowList, gathered, highest
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.labels import MISSING
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import DomainPlugin, Score
from moorage.engine.framework.profile import Profile
from moorage.engine.placement.batching.node_groups import NodeGroups


class Shortlist:
    """Draws the very nodes that full attempts would, so long as nothing else changes.

    Nodes with the same domains and batchable scores, and none of the pods that rules count, differ
    only in their load. So the least loaded speak for the rest, and normalising them is exact.
    """

    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        pod: PodInfo,
        nodes: Mask,
        unbatchable: Sequence[DomainPlugin],
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._needs = profile.needs(pod)
        self._filters = [plugin for plugin in profile.filters if plugin in unbatchable]
        self._open = profile.fit(pod, nodes, without=unbatchable).feasible
        by_load = profile.by_load(pod)
        self._by_load = np.zeros(cluster.size, np.int64) if by_load is None else by_load
        self._scores: list[tuple[Score, int]] = []  # those that may tell the groups apart
        self._groups: NodeGroups | None = None
        if not len(rows := self._open.nonzero()[0]):
            return
        counted = [pair for plugin in unbatchable for pair in plugin.counted(pod)]
        traits: list[Any] = list(self._domains(dict.fromkeys(key for key, _ in counted), rows))
        for plugin, weight in profile.other_scores:
            if plugin in unbatchable:
                self._scores.append((plugin, weight))
            elif isinstance(raw := plugin.score(pod, rows), np.ndarray):
                self._scores.append((plugin, weight))
                traits.append(raw)
        apart = (pods.rows for _, pods in counted)
        self._groups = NodeGroups(rows, traits, apart, gathered(self._by_load, rows))

    def draw(self, pod: PodInfo, random: Random) -> int | None:
        """The best row, or None unless there are several to choose from."""
        fit = Fit(self._open, self._open.copy(), [])
        self._profile.narrow(pod, fit, self._filters)
        if self._groups is None or np.count_nonzero(fit.feasible) < 2:
            return None
        heads = self._groups.heads
        groups = gathered(fit.feasible, heads).nonzero()[0]
        rows = gathered(heads, groups)
        total = gathered(self._by_load, rows)
        for _, scores in self._profile.weighted(self._scores, pod, rows, among=fit.feasible):
            total += scores
        return self._groups.draw(groups[total == highest(total)], random)

    def follow(self, pod: PodInfo, row: int) -> None:
        """The pod was placed on the row that was drawn."""
        self._by_load[row] = self._profile.load_score(pod, row)
        if not self._cluster.resources.have_room(row, self._needs):
            self._open[row] = False

    def _domains(self, keys: Iterable[str], rows: RowList) -> Iterator[Ints]:
        for key in keys:
            column = self._cluster.labels[key]
            ids = gathered(column.ids, rows)
            # A host with none of the counted pods is as good as any other.
            yield (ids != MISSING) * 1 if key == HOSTNAME_LABEL and column.is_unique else ids
