"""How much of a node's free GPUs the mix of pods is likely to use. All amounts are in cards."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.arrays import Floats, Ints, RowList, Rows
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.row_caches import RowCache
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE
from moorage.plugins.gpu_fragmentation.mix import GpusOf, Mixes, Sample, Size, size_of

TIE_BREAK = 1e-4  # the cost of a card left free, so that among equals the fullest wins
_UNITS = 10**6  # costs are whole numbers, so that rounding errors break no ties
_HALF_SCORE_AT = _UNITS // 10


class Spare(NamedTuple):
    """What some nodes' cards have left. The last two have a column for each size, or just one."""

    free: Floats
    worth: Floats  # how much of it pods would fill, given enough CPU and memory
    cards: Floats  # that have room for the size's piece of a card
    pieces: Floats  # how many such pieces that room amounts to


class Stranding(ABC):
    """The cached score. Subclasses know the cards."""

    def __init__(self, cluster: Cluster, way: Hashable, gpus_of: GpusOf) -> None:
        self.cluster = cluster
        self.sample: Sample = {}
        self._gpus_of = gpus_of
        self._mix = cluster.index(Mixes).of(way, gpus_of)

    @abstractmethod
    def cards_in(self, gpus: Any) -> int:
        """How many cards a pod spans."""

    @abstractmethod
    def has_spare(self, rows: RowList) -> Any:
        """For each row, whether any of its cards has room."""

    @abstractmethod
    def spare(self, rows: RowList, gpus: Any) -> Spare:
        """What would be left after a pod that asks for these, if any."""

    def catch_up(self) -> None:
        """While there is no GPU pod at all, the last sample stays."""
        if (sample := self._mix.sample()) is not self.sample and sample:
            self.adopt(sample)

    def adopt(self, sample: Sample) -> None:
        self.sample = sample
        self.shares = np.array(list(sample.values()))
        self._spans = np.array([float(self.cards_in(size.gpus)) for size in sample])
        self._needs = np.array([(size.cpu, size.memory) for size in sample]).T
        self._stranded: RowCache[Size | None] = RowCache(self.cluster.row_log, self._stranded_after)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        """100 where the pod would add the least stranded capacity, and less everywhere else."""
        self.catch_up()
        if not self.sample:
            return None
        costs = self._stranded[size_of(pod.shape, self._gpus_of)].take(rows)
        costs -= self._stranded[None].take(rows)
        scores: Ints = MAX_SCORE * _HALF_SCORE_AT // (_HALF_SCORE_AT + costs - costs.min())
        return scores

    def _stranded_after(self, size: Size | None, rows: Rows) -> Any:
        """What is stranded with a pod of this size added to each node, or with none."""
        chosen = np.atleast_1d(np.arange(self.cluster.size)[rows])
        stranded = np.zeros(len(chosen), np.int64)
        live = self.has_spare(chosen).nonzero()[0]
        if len(live):
            spare = self.spare(chosen[live], size and size.gpus)
            cards = spare.free - spare.worth * self._reach(spare, self._fed(chosen[live], size))
            stranded[live] = np.rint((cards + TIE_BREAK * spare.free if size else cards) * _UNITS)
        return stranded[0] if isinstance(rows, int) else stranded

    def _fed(self, rows: RowList, size: Size | None) -> Floats:
        """For each size in the mix, how many such pods the nodes have CPU and memory for."""
        fed = np.full((len(rows), len(self.shares)), np.inf)
        taken = (size.cpu, size.memory) if size else (0.0, 0.0)
        for name, amount, needs in zip((CPU, MEMORY), taken, self._needs, strict=True):
            left = np.maximum(self.cluster.resources[name].free[rows, None] - amount, 0)
            with np.errstate(divide="ignore", invalid="ignore"):  # a need of zero sets no limit
                np.fmin(fed, left / needs, out=fed)
        return fed

    def _reach(self, spare: Spare, fed: Floats) -> Floats:
        """How well each node can host the pods that some card of it has room for, from 0 to 1."""
        fits = (fed >= 1) & (spare.cards >= self._spans)
        # A size earns half of its share if one pod fits, and all if enough fit to fill the cards.
        filled = np.minimum(fed * self._spans / np.maximum(spare.pieces, 1), 1)
        hosted = (fits * (1 + filled)) @ self.shares / 2
        concerned = ((spare.cards > 0) * self.shares).sum(axis=1)
        reach: Floats = hosted / np.where(concerned > 0, concerned, 1)
        return reach
