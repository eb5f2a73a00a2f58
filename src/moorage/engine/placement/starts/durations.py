"""Draws run times from those of recent jobs."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from moorage.engine.cache.arrays import Floats


class History:
    """How long the jobs that resemble some job have run, in seconds. It must not be empty."""

    def __init__(self, namespace: str, samples: Sequence[float]) -> None:
        self.namespace = namespace
        self.samples = sorted(samples)
        self.median = self.samples[len(samples) // 2]

    @cached_property
    def mean(self) -> tuple[float, float]:
        """With twice its standard error."""
        count = len(self.samples)
        mean = sum(self.samples) / count
        return mean, 2 * math.dist(self.samples, [mean] * count) / count


class Draws:
    """Each job's run times in all plays are evenly spread over what its history allows.

    One team's jobs are often alike: all fail at once, or all run to the end. So in every other
    play a namespace's jobs are all short or all long, and in the rest each has its own luck.
    """

    def __init__(self, plays: int) -> None:
        self._chances = np.arange(1, plays + 1) / (plays + 1)
        self._dice = np.random.default_rng(0)
        self._of_namespace: dict[str, Floats] = {}

    def one(self, history: History, play: int) -> float:
        """For a job that comes in one play alone."""
        chance = self._dice.random() if play % 2 else self._shared(history.namespace).item(play)
        return history.samples[int(chance * len(history.samples))]

    def runs(self, histories: Sequence[History | None], ages: Floats, limits: Floats) -> Floats:
        """Whole run times, by play and job. They are infinite for a job with no history.

        The n samples that are longer than a job's age leave n + 1 gaps up to its limit, and it is
        as likely to end in any. So few samples give a wide range.
        """
        bounds, starts, shared = list[float](), list[int](), []
        numbers, of_job, outlived = dict[History | None, int](), [], []
        for history, age in zip(histories, ages.tolist(), strict=True):
            samples = history.samples if history else []
            if (number := numbers.setdefault(history, len(starts))) == len(starts):
                starts.append(len(bounds))
                bounds += [0.0, *samples, math.inf]
                shared.append(self._shared(history.namespace if history else ""))
            of_job.append(number)
            outlived.append(bisect_right(samples, age))
        if not of_job:
            return np.zeros((len(self._chances), 0))
        first = np.take(starts, of_job) + outlived
        gaps = np.take([*starts[1:], len(bounds)], of_job) - 1 - first
        chances = np.array(shared).T.take(of_job, axis=1)
        chances[1::2] = self._dice.permuted(chances[1::2], axis=0)
        gap = (chances * gaps).astype(np.intp)
        within, table = chances * gaps - gap, np.array(bounds)
        low = np.maximum(table.take(first + gap), ages)
        high = np.minimum(table.take(first + gap + 1), limits)
        # Past the last sample, and with no limit, half of the jobs last as long again.
        high = np.where(high < math.inf, high, low + low / (1 - within))
        runs: Floats = np.maximum(np.minimum(low + within * (high - low), limits), ages)
        runs[:, np.equal(of_job, numbers.get(None, -1))] = math.inf
        return runs

    def _shared(self, namespace: str) -> Floats:
        if namespace not in self._of_namespace:
            self._of_namespace[namespace] = self._dice.permutation(self._chances)
        return self._of_namespace[namespace]
