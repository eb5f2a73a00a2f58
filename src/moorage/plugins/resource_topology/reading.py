"""Which pods a report includes, which zones they could be in, and so what their removal frees."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from moorage.api.requests import CPU
from moorage.api.resource_topology import NodeResourceTopology
from moorage.engine.cache.arrays import Ints, RowList
from moorage.plugins.resource_topology.want import ZoneWant
from moorage.plugins.resource_topology.zones import read_zones

_MOST_OUTCOMES = 256  # a container that would add more cases is assumed to free nothing
_MOST_CPUS = 10_000  # on a larger node, `_that_add_up` is skipped


class Share(NamedTuple):
    """What a report shows of one pod."""

    want: ZoneWant
    whole: Ints  # by resource
    surely: Ints  # by zone and resource: the parts that only one zone could hold
    in_doubt: list[tuple[Ints, RowList]]  # each other part, and the zones that could hold it


class Reading:
    """One report. Pods are named by UID."""

    def __init__(self, report: NodeResourceTopology) -> None:
        self.report = report
        self.empty, self.left = read_zones(report)
        self.layout = layout = self.left.layout
        self.shown: dict[str, Share] = {}
        self._taken = self.empty.free - self.left.free
        self.ownerless = self._taken.sum(axis=0)  # taken, but matched to no pod yet
        self._unplaced = self._taken.copy()  # taken, but by no pod whose zone is certain
        self._is_cpu = np.array([r == CPU for r in layout.resources], np.int64)
        # A kubelet with no memory manager hands out no memory, so a report may never show any.
        self._is_proof = np.array([r == CPU or "/" in r for r in layout.resources], np.bool_)

    def find(self, uid: str, want: ZoneWant, *, is_running: bool, is_overdue: bool) -> None:
        """Add a pod to `shown` if the report includes it.

        An overdue pod always counts as included, with as much of its request as the report shows.
        """
        whole = self.layout.vector(want.kept)
        proof = whole * self._is_proof
        if not proof.any() and not is_running:
            proof = whole
        is_missing = proof > self.ownerless
        if is_missing.any() and not is_overdue:
            return
        before, surely, in_doubt = self.ownerless.copy(), np.zeros_like(self._taken), []
        for part in self.layout.parts(want):
            amounts = np.minimum(self.layout.vector(part.kept), self.ownerless) * ~is_missing
            self.ownerless -= amounts
            zones = (self._unplaced >= amounts).all(axis=1).nonzero()[0]
            if len(zones) == 1:
                surely[zones] += amounts
                self._unplaced[zones] -= amounts
            elif amounts.any():
                in_doubt.append((amounts, zones))
        self.shown[uid] = Share(want, before - self.ownerless, surely, in_doubt)

    def total(self, pods: Iterable[str]) -> Ints:
        return sum((self.shown[uid].whole for uid in pods), np.zeros_like(self.ownerless))

    def is_in_doubt(self, pods: Iterable[str]) -> bool:
        return any(self.shown[uid].in_doubt for uid in pods)

    def outcomes(self, departed: Collection[str], victims: Collection[str], asked: Ints) -> Ints:
        """What is free without these pods, for each way in which they could lie in the zones.

        `asked` is what must then find room.
        """
        if not departed and not victims:
            return self.left.free[None]
        shown = self.shown
        sure = [*departed, *(uid for uid in victims if not shown[uid].in_doubt)]
        lacking = asked - self.left.free.sum(axis=0) - self.total(sure)
        chosen = self._worth_evicting([v for v in victims if shown[v].in_doubt], asked, lacking)
        shares = [shown[uid] for uid in (*chosen, *sure)]
        freed = np.zeros((1, *self._taken.shape), np.int64)
        rest = Counter(self._cpus(a) for share in shown.values() for a, _ in share.in_doubt)
        for amounts, zones in (part for share in shares for part in share.in_doubt):
            ways = np.tile(freed, (len(zones), 1, 1))
            ways[np.arange(len(ways)), zones.repeat(len(freed))] += amounts
            distinct = {way.tobytes(): way for way in ways[(ways <= self._unplaced).all((1, 2))]}
            if 0 < len(distinct) <= _MOST_OUTCOMES:
                freed = np.array(list(distinct.values()))
                rest[self._cpus(amounts)] -= 1
        if len(freed) > 1:
            freed = self._that_add_up(freed, rest)
        freed = np.maximum(freed, self._beyond_the_rest(departed))
        outcomes: Ints = self.left.free + freed + sum(share.surely for share in shares)
        return outcomes

    def _worth_evicting(self, victims: list[str], asked: Ints, lacking: Ints) -> list[str]:
        """Of victims whose zones are unknown, the ones to count on, largest first.

        It takes one more than the node's totals need and no others, so that not knowing the zones
        costs at most one extra eviction.
        """
        if not victims:
            return []
        sizes, units = np.array([self.shown[uid].whole for uid in victims]), np.maximum(asked, 1)
        is_scarce = asked > self.left.free.min(axis=0)
        in_a_zone = (np.minimum(sizes, asked) * is_scarce / units).sum(axis=1)
        chosen: list[int] = []
        while len(chosen) < len(victims):
            in_total = (np.minimum(sizes, lacking.clip(0)) / units).sum(axis=1)
            in_total[chosen] = -1
            chosen.append(best := int(np.lexsort((in_a_zone, in_total))[-1]))
            if not in_total[best]:
                break
            lacking = lacking - sizes[best]
        return [victims[index] for index in chosen]

    def _cpus(self, amounts: Ints) -> int:
        return int(amounts @ self._is_cpu) // 1000

    def _that_add_up(self, freed: Ints, rest: Counter[int]) -> Ints:
        """Keep the cases in which the remaining containers could account for each zone's CPUs."""
        if self.ownerless @ self._is_cpu or self._cpus(self._taken.sum(axis=0)) > _MOST_CPUS:
            return freed
        sums = 1  # bit n is set if some of those containers have n CPUs in all
        for cpus in rest.elements():
            sums |= sums << cpus
        remaining = ((self._unplaced - freed) @ self._is_cpu // 1000).tolist()
        adds_up = [all(sums >> cpus & 1 for cpus in way) for way in remaining]
        return freed[adds_up] if any(adds_up) else freed

    def _beyond_the_rest(self, departed: Collection[str]) -> Ints:
        """By zone, what departed pods surely freed, since the others could not be using it."""
        beyond: Ints = self._unplaced - self.ownerless
        for uid in self.shown.keys() - departed if departed else ():
            for amounts, zones in self.shown[uid].in_doubt:
                beyond[zones if len(zones) else slice(None)] -= amounts
        return beyond * bool(departed)
