"""A node's CPUs, and which of them a container gets. A set of CPUs is the bits of an int."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

from moorage.api.limits import CPUS, NUMA_NODES, over_limit
from moorage.api.numatopology import CpuPlace

Cpus = int

_CPU = r"([0-9]{1,9})"
_RANGE = re.compile(rf"{_CPU}(?:-{_CPU})?")


def parse_cpus(text: str) -> Cpus:
    """Raises `ValueError`."""
    cpus, entries = 0, text.split(",")
    if len(entries) > CPUS:
        raise ValueError(over_limit("it", len(entries), "entries", CPUS, "list each CPU once"))
    for entry in filter(None, map(str.strip, entries)):
        parts = _RANGE.fullmatch(entry)
        if not parts or not (first := int(parts[1])) <= (last := int(parts[2] or first)) < CPUS:
            raise ValueError(f'write CPU numbers below {CPUS} and ranges, such as "0-3,8"')
        cpus |= (2 << last) - (1 << first)
    return cpus


class Machine:
    def __init__(self, places: Sequence[tuple[int, CpuPlace]]) -> None:
        def grouped(key: Callable[[CpuPlace], Hashable]) -> list[Cpus]:
            groups: defaultdict[Hashable, Cpus] = defaultdict(int)
            for cpu, place in places:
                groups[key(place)] |= 1 << cpu
            return [groups[each] for each in sorted(groups)]  # type: ignore[type-var]

        self.cells = grouped(lambda place: place.numa)  # its NUMA nodes
        self.cpus: Cpus = sum(self.cells)
        self._sockets = grouped(lambda place: place.socket)
        self._cores = grouped(lambda place: (place.socket, place.core))

    def width(self, among: Cpus, count: int) -> int | None:
        """The fewest NUMA nodes in which so many of these CPUs lie."""
        sizes = sorted(((cell & among).bit_count() for cell in self.cells), reverse=True)
        return next((n for n in range(len(sizes) + 1) if sum(sizes[:n]) >= count), None)

    def span(self, cpus: Cpus) -> int:
        return sum(bool(cell & cpus) for cell in self.cells)

    def take_aligned(self, among: Cpus, count: int, *, tightly: bool = False) -> Cpus:
        """From the fewest NUMA nodes: the lowest-numbered, or with `tightly` the best-fitting."""
        width = self.width(among, count)
        if width is None:
            return among
        cells = [cell & among for cell in self.cells]
        if tightly:
            cells.sort(key=int.bit_count)
        chosen = 0
        while cells and width:
            last = cells.pop()
            others = sorted(map(int.bit_count, cells), reverse=True)[:width]
            if chosen.bit_count() + sum(others) < count:
                chosen, width = chosen | last, width - 1
        return self.take(chosen, count)

    def take(self, among: Cpus, count: int) -> Cpus:
        """Whole sockets, then whole cores, then single threads, from partly used cores first."""
        left = among

        def take_each(groups: Iterable[Cpus]) -> None:
            nonlocal left, count
            for group in groups:
                if group & left == group and group.bit_count() <= count:
                    left, count = left ^ group, count - group.bit_count()

        take_each(self._sockets)
        take_each(self._cores)
        remains = sorted((core & left for core in self._cores), key=int.bit_count) if count else ()
        take_each(thread for core in remains for thread in _each_of(core))
        return among ^ left


def _each_of(cpus: Cpus) -> Iterable[Cpus]:
    while cpus:
        yield (lowest := cpus & -cpus)
        cpus ^= lowest


@lru_cache(maxsize=64)
def machine_of(detail: tuple[tuple[str, CpuPlace], ...]) -> Machine:
    """Nodes of one build share a machine, and so the results for it. Raises `ValueError`."""
    numbers = {int(cpu) for cpu, _ in detail if re.fullmatch(_CPU, cpu)}
    if not detail or len(numbers) < len(detail) or max(numbers) >= CPUS:
        raise ValueError(f"give each CPU one entry, under its number, which must be below {CPUS}")
    if (cells := len({place.numa for _, place in detail})) > NUMA_NODES:
        raise ValueError(over_limit("it", cells, "NUMA nodes", NUMA_NODES, "check each numa"))
    return Machine([(int(cpu), place) for cpu, place in detail])
