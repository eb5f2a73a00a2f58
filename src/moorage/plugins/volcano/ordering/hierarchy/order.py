"""Which branch goes next. When one job changes, only the branches above it are recomputed.

Children that still want more are scaled down to the smallest share among them, so that one child's
large share does not starve its sibling (Bhattacharya et al., Hierarchical Scheduling, 2013).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.api.amounts import add_to, beyond, dominant_share
from moorage.api.requests import Amounts
from moorage.heap import KeyedHeap
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.ordering.hierarchy.tree import Branch, Paths

_FINE = 2**40  # directions are whole numbers of these parts, so that their sums never drift
_DIGITS = 9


class _Usage(NamedTuple):
    saturated: bool  # it wants no more, or only what has run out
    parts: Mapping[str, float]  # of the cluster, by resource

    @property
    def share(self) -> float:
        return max(self.parts.values(), default=0.0)


class _Record(NamedTuple):
    queue: JobQueue
    allocated: Amounts
    lacks: frozenset[str]
    share: float
    direction: Amounts  # its parts of the cluster, scaled so that the largest is whole


@dataclass
class _Unsatisfied:
    """A queue's jobs that lack the same resources, and so are saturated together."""

    jobs: int = 0
    allocated: Amounts = field(default_factory=dict)
    direction: Amounts = field(default_factory=dict)
    shares: KeyedHeap[Job] = field(default_factory=KeyedHeap)  # those above zero


class Order:
    def __init__(self) -> None:
        self._paths: Paths = {}
        self._total: Amounts = {}
        self._records: dict[Job, _Record] = {}
        self._wanting: dict[Job, None] = {}
        self._unsatisfied: dict[JobQueue, dict[frozenset[str], _Unsatisfied]] = {}
        self._allocated: Amounts = {}
        self._exhausted: set[str] = set()
        self._usages: dict[Branch, _Usage] = {}
        self._keys: dict[Branch, tuple[bool, float]] = {}  # updated with `_usages`
        self._changed = False

    def job_changed(self, job: Job) -> None:
        if old := self._records.pop(job, None):
            self._count(job, old, -1)
        if job.queue is not None and (job.requested or job.allocated):
            self._records[job] = self._record(job, job.queue)
            self._count(job, self._records[job], 1)

    def key(self, queue: JobQueue, paths: Paths, total: Amounts) -> tuple[tuple[bool, float], ...]:
        """From the top down: the unsaturated first, then the lowest share for its weight."""
        if self._changed or total is not self._total or paths is not self._paths:
            self._refresh(paths, total)
        return tuple([self._keys[branch] for branch in paths.get(queue, ())])

    def _refresh(self, paths: Paths, total: Amounts) -> None:
        if total is not self._total:
            self._total = total
            for job in list(self._wanting):
                self.job_changed(job)
            self._usages.clear()
        exhausted = {name for name, n in total.items() if self._allocated.get(name, 0) >= n}
        if paths is not self._paths or exhausted != self._exhausted:
            self._paths, self._exhausted, self._keys = paths, exhausted, {}
            self._usages.clear()
        for path in paths.values():
            if path[0] not in self._usages:
                self._usage(path[0])
        self._changed = False

    def _record(self, job: Job, queue: JobQueue) -> _Record:
        lacks = frozenset(beyond(job.requested, job.allocated))
        share = dominant_share(job.allocated, self._total) if lacks else 0.0
        parts = self._parts(job.allocated) if share else {}
        direction = {name: round(part / share * _FINE) for name, part in parts.items()}
        return _Record(queue, dict(job.allocated), lacks, share, direction)

    def _count(self, job: Job, record: _Record, sign: int) -> None:
        self._changed = True
        add_to(self._allocated, record.allocated, sign)
        for branch in self._paths.get(record.queue, ()):
            self._usages.pop(branch, None)
        if not record.lacks:
            return
        groups = self._unsatisfied.setdefault(record.queue, {})
        group = groups.setdefault(record.lacks, _Unsatisfied())
        group.jobs += sign
        add_to(group.allocated, record.allocated, sign)
        add_to(group.direction, record.direction, sign)
        if sign > 0:
            self._wanting[job] = None
            if record.share:
                group.shares.push(job, record.share)
            return
        del self._wanting[job]
        if record.share:
            group.shares.discard(job)
        if not group.jobs:
            del groups[record.lacks]
        if not groups:
            del self._unsatisfied[record.queue]

    def _usage(self, branch: Branch) -> _Usage:
        if branch not in self._usages:
            made = self._of_parent(branch) if branch.children else self._of_queue(branch.queues[0])
            self._usages[branch] = made
            self._keys[branch] = (made.saturated, round(made.share / branch.weight, _DIGITS))
        return self._usages[branch]

    def _of_queue(self, queue: JobQueue) -> _Usage:
        groups = self._unsatisfied.get(queue, {})
        unsatisfied = [
            group for lacks, group in groups.items() if lacks.isdisjoint(self._exhausted)
        ]
        least = min(
            (group.shares.first_rank() for group in unsatisfied if group.shares), default=0.0
        )
        settled = dict(queue.allocated)
        for group in unsatisfied:
            add_to(settled, group.allocated, -1)
        scaled = [(group.direction, least / _FINE) for group in unsatisfied]
        return _Usage(not unsatisfied, _blend([(self._parts(settled), 1.0), *scaled]))

    def _of_parent(self, branch: Branch) -> _Usage:
        children = [(child.weight, self._usage(child)) for child in branch.children]
        holding = [(weight, each) for weight, each in children if each.share]
        least = min((each.share / w for w, each in holding if not each.saturated), default=0.0)
        scaled = [(s.parts, 1.0 if s.saturated else least * w / s.share) for w, s in holding]
        return _Usage(all(each.saturated for _, each in children), _blend(scaled))

    def _parts(self, amounts: Amounts) -> dict[str, float]:
        return {name: n / self._total[name] for name, n in amounts.items() if name in self._total}


def _blend(scaled: Iterable[tuple[Mapping[str, float], float]]) -> dict[str, float]:
    total: dict[str, float] = {}
    for parts, factor in scaled:
        for name, part in parts.items():
            total[name] = total.get(name, 0.0) + part * factor
    return total
