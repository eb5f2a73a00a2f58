"""How a job is cut into pods for the nodes at hand."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from moorage.api.node import Node
from moorage.api.pod import Pod
from moorage.api.quantity import round_up
from moorage.api.requests import CPU, MEMORY, Amounts, allocatable_amounts, spec_requests
from moorage.simulate import lifecycle

_DEFAULT_GPU = "nvidia.com/gpu"


class Size(NamedTuple):
    gpus: int
    millicores: int
    memory: int


Parts = list[tuple[Size, int]]  # the sizes of a job's pods, largest first, and how many of each


class Sizes:
    def __init__(self, nodes: Iterable[Node], pods: Iterable[Pod]) -> None:
        nodes = list(nodes)
        offers = {node.key: allocatable_amounts(node.status.allocatable) for node in nodes}
        kinds = Counter(n for o in offers.values() for n in o if o[n] and n.endswith("/gpu"))
        self.gpu = max(kinds, key=kinds.__getitem__, default=_DEFAULT_GPU)
        for pod in filter(lifecycle.belongs_to_its_node, pods):
            if offer := offers.get(lifecycle.node_of(pod)):
                for name, amount in spec_requests(pod.spec).items():
                    offer[name] = max(offer.get(name, 0) - amount, 0)
        self._rooms = Counter(self._size(offers[n.key]) for n in nodes if self._is_open(n))

    def amounts(self, size: Size) -> Amounts:
        return {name: n for name, n in zip((self.gpu, CPU, MEMORY), size, strict=True) if n}

    def split(self, job: Size, nodes: int) -> Parts | None:
        """None if even an empty cluster could not hold the job."""
        rooms = [r for r in self._rooms if all(has or not n for has, n in zip(r, job, strict=True))]
        # The commonest kind of node that can take it says what a whole node is.
        rooms.sort(key=lambda room: (-self._rooms[room], room))
        ways = [_evenly(job, nodes)] if nodes else (_by_whole_nodes(job, room) for room in rooms)
        return next(filter(self._holds, ways), None)

    def _holds(self, parts: Parts) -> bool:
        rooms: Counter[Size] | None = self._rooms
        for size, count in parts:
            rooms = rooms and _left_by(size, count, rooms)
        return bool(rooms)

    def _size(self, offer: Amounts) -> Size:
        return Size(*(offer.get(name, 0) for name in (self.gpu, CPU, MEMORY)))

    def _is_open(self, node: Node) -> bool:
        taints = (each for each in node.spec.taints if each.effect != "PreferNoSchedule")
        return not node.spec.unschedulable and all(each.key == self.gpu for each in taints)


def _left_by(size: Size, count: int, rooms: Counter[Size]) -> Counter[Size] | None:
    """What the nodes have free once these pods fill the smallest. None if some do not fit."""
    left = Counter[Size]()
    for room, nodes in sorted(rooms.items()):
        most = min(has // n for has, n in zip(room, size, strict=True) if n)
        taken = min(count, most * nodes)
        count -= taken
        filled, rest = divmod(taken, most or 1)
        for pods, alike in ((most, filled), (rest, rest > 0), (0, nodes - filled - (rest > 0))):
            left[Size(*(has - n * pods for has, n in zip(room, size, strict=True)))] += alike
    return None if count else +left


def _by_whole_nodes(job: Size, room: Size) -> Parts:
    """Its GPUs, or else its CPUs, fill nodes, and the rest is shared out in proportion."""
    whole_cpus = room.millicores // 1000 * 1000 or room.millicores
    total, whole = (job.gpus, room.gpus) if job.gpus else (job.millicores, whole_cpus)
    full = Size(*(n * min(whole, total) // total for n in job))
    if any(n > has for n, has in zip(full, room, strict=True)):
        return _evenly(job, max(round_up(n, has) for n, has in zip(job, room, strict=True) if n))
    count, rest = divmod(total, whole)
    last = Size(*(n * rest // total for n in job))
    return [(size, n) for size, n in ((full, count), (last, int(rest > 0))) if n]


def _evenly(job: Size, pods: int) -> Parts:
    """Each pod has at least one GPU, or in a job without any, one CPU."""
    total = job.gpus or round_up(job.millicores, 1000)
    pods = min(pods, total)
    each, larger = divmod(total, pods)
    shares = ((each + 1, larger), (each, pods - larger))
    return [(Size(*(n * share // total for n in job)), count) for share, count in shares if count]
