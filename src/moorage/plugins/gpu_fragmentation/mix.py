"""The sizes of the GPU pods that are placed or waiting, as a small sample."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from moorage.api.quantity import INT64_MAX
from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import add_count

SAMPLE_SIZE = 64
_STALE_SHARE = 0.25  # a new sample outdates every cached score, so it waits for this much change

# What a pod asks of GPUs, in any form that sorts. It is false if the pod asks for none.
GpusOf = Callable[[Shape], Any]


class Size(NamedTuple):
    gpus: Any
    cpu: float
    memory: float


Sample = dict[Size, float]  # shares that add up to one, or nothing


def size_of(shape: Shape, gpus_of: GpusOf) -> Size:
    cpu, memory = (float(min(shape.requests.get(name, 0), INT64_MAX)) for name in (CPU, MEMORY))
    return Size(gpus_of(shape), cpu, memory)


def sample_of(counts: Counter[Size]) -> Sample:
    """Evenly spaced picks from the sorted pods, so that many rare sizes are still represented."""
    total, passed, picked, sample = counts.total(), 0, 0, {}
    for size in sorted(counts):
        passed += counts[size]
        if picks := round(passed * SAMPLE_SIZE / total) - picked:
            sample[size] = picks / SAMPLE_SIZE
            picked += picks
    return sample


class Mix:
    def __init__(self, cluster: Cluster, gpus_of: GpusOf) -> None:
        self._cluster = cluster
        self._gpus_of = gpus_of
        self._placed: Counter[Size] = Counter()
        self._sample: Sample = {}
        self._changes = 0  # to placed pods, since the sample was taken
        self._sampled = 0  # how many pods the sample stands for
        self._queued = 0  # how many pods of any kind waited then
        for pods in cluster.pods:
            for pod in pods.values():
                self.count(pod.shape, 1)

    def count(self, shape: Shape, sign: int) -> None:
        if self._gpus_of(shape):
            add_count(self._placed, size_of(shape, self._gpus_of), sign)
            self._changes += 1

    def sample(self) -> Sample:
        """Returns the same object until the sample changes, so callers can compare by identity."""
        queued = len(self._cluster.waiting)
        # Sampling reads the whole queue, so a longer queue must change by more first.
        drift = abs(queued - self._queued) - self._queued * _STALE_SHARE
        if max(self._changes, drift) > self._sampled * _STALE_SHARE:
            counts = self._placed + self._waiting()
            self._sampled, self._changes, self._queued = counts.total(), 0, queued
            if (sample := sample_of(counts)) != self._sample:
                self._sample = sample
        return self._sample

    def _waiting(self) -> Counter[Size]:
        waiting, placed = self._cluster.waiting, self._cluster.pod_rows
        shapes = (entry.pod.shape for uid, entry in waiting.items() if uid not in placed)
        return Counter(size_of(shape, self._gpus_of) for shape in shapes if self._gpus_of(shape))


class Mixes(Index):
    """A mix for each way of asking for GPUs."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._mixes: dict[Hashable, Mix] = {}

    def of(self, way: Hashable, gpus_of: GpusOf) -> Mix:
        if way not in self._mixes:
            self._mixes[way] = Mix(self.cluster, gpus_of)
        return self._mixes[way]

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        for mix in self._mixes.values():
            mix.count(pod.shape, sign)
