"""A history as columns of numbers."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from moorage.api.node import Node
from moorage.api.requests import CPU, MEMORY, PODS, allocatable_amounts, is_extended
from moorage.simulate.history import Absence, Stay
from moorage.simulate.measures.job_times import is_gpu
from moorage.simulate.tenants import Tenants

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Stays:
    """The history as columns. A time that never came is infinite."""

    def __init__(
        self, history: Sequence[Stay], nodes: Sequence[Node], in_use: Mask, tenants: Tenants
    ) -> None:
        self._node_rows = rows = {node.key: row for row, node in enumerate(nodes)}
        stays = [stay for stay in history if not stay.node or stay.node in rows]
        offers = [allocatable_amounts(node.status.allocatable) for node in nodes]
        extended = {name for offer in offers for name in offer if offer[name] and is_extended(name)}
        self.resources = names = [CPU, MEMORY, *sorted(extended), PODS]
        self.allocatable = _matrix([[o.get(n, 0) for n in names] for o in offers], len(names))
        self.sizes = np.array([[s.requests.get(n, 0) for s in stays] for n in names], np.float64).T
        self.in_use = in_use
        self.capacity = self.allocatable[in_use].sum(axis=0)
        owners = [tenants.of(stay.pod) for stay in stays]
        self.tenants = sorted(set(owners))
        self.weights = np.array([tenants.weight(name) for name in self.tenants], np.float64)
        numbers = {name: number for number, name in enumerate(self.tenants)}
        self.owners = np.array([numbers[owner] for owner in owners], np.int64)
        self.rows = np.array([rows.get(stay.node, -1) for stay in stays], np.int64)
        times = [
            [np.inf if t is None else t for t in (s.arrived, s.started, s.ended)] for s in stays
        ]
        self.arrived, self.started, self.ended = _matrix(times, 3).T
        self.is_lost = np.array([stay.is_lost for stay in stays], np.bool_)
        once = list({stay.pod.key: index for index, stay in enumerate(stays)}.values())
        self.gpu_mixes = dict(self._gpu_mixes(self.sizes[once]))

    @property
    def per_unit(self) -> Floats:
        shares: Floats = 1 / np.where(self.capacity > 0, self.capacity, np.inf)
        return shares

    def offered(self, absences: Iterable[Absence], seconds: float, steps: int) -> Floats:
        """The mean capacity in each step. A node counts for as long as it was there."""
        edges = np.linspace(0, seconds, steps + 1)
        offered = np.tile(self.allocatable[self.in_use].sum(axis=0), (steps, 1))
        for node, since, until in absences:
            if self.in_use[row := self._node_rows[node]]:
                parts = np.diff(np.clip(edges, since, until)) / edges[1]
                offered -= np.outer(parts, self.allocatable[row])
        return offered.round(6)

    def times(self) -> Floats:
        """Of all the arrivals, then of the starts, then of the ends."""
        return np.concatenate([self.arrived, self.started, self.ended])

    def requested_at(self, time: float) -> Floats:
        has_ended = np.isfinite(self.ended) & (self.ended <= time)
        return self._by_node(1.0 * ((self.started <= time) & ~has_ended))

    def mean_requested(self, seconds: float) -> Floats:
        return self._by_node(self._part_run(seconds))

    def share_lost(self, seconds: float) -> Floats:
        """By resource, the part of the cluster that went to pods that left before their end."""
        amounts = self._by_node(self._part_run(seconds) * self.is_lost)[self.in_use].sum(axis=0)
        shares: Floats = amounts / np.maximum(self.capacity, 1)
        return shares

    def by_resource(self, shares: Floats) -> dict[str, float]:
        return {
            name: round(max(float(share), 0.0), 4)
            for name, share, size in zip(self.resources, shares, self.capacity, strict=True)
            if size and name != PODS
        }

    def _part_run(self, seconds: float) -> Floats:
        ran: Floats = np.minimum(self.ended, seconds) - np.minimum(self.started, seconds)
        return ran / seconds

    def _by_node(self, weights: Floats) -> Floats:
        total, placed = np.zeros_like(self.allocatable), self.rows >= 0
        np.add.at(total, self.rows[placed], (self.sizes * weights[:, np.newaxis])[placed])
        return total

    def _gpu_mixes(self, sizes: Floats) -> Iterator[tuple[int, tuple[Floats, Floats]]]:
        """For each kind of GPU: the sizes of the pods that ask for it, and how common each is."""
        for column, name in enumerate(self.resources):
            if is_gpu(name) and sizes[:, column].any():
                distinct, counts = np.unique(
                    sizes[sizes[:, column] > 0], axis=0, return_counts=True
                )
                yield column, (distinct, counts / counts.sum())


def _matrix(rows: Sequence[Sequence[float]], width: int) -> Floats:
    return np.array(rows, np.float64).reshape(len(rows), width)
