"""How a job is cut into pods for the nodes at hand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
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
        rooms = Counter(self._size(offers[n.key]) for n in nodes if self._is_open(n))
        self._rooms = sorted(rooms.items(), reverse=True)
        self._by_gpus = _models(rooms, lambda room: room.gpus)
        self._by_cpus = _models(rooms, lambda room: room.millicores)

    def amounts(self, size: Size) -> Amounts:
        return {name: n for name, n in zip((self.gpu, CPU, MEMORY), size, strict=True) if n}

    def split(self, job: Size, nodes: int) -> Parts | None:
        """None if even an empty cluster could not hold the job."""
        models = self._by_gpus if job.gpus else self._by_cpus
        fit = (m for m in models if all(has or not n for has, n in zip(m, job, strict=True)))
        ways = [_evenly(job, nodes)] if nodes else (_by_whole_nodes(job, room) for room in fit)
        return next(filter(self._holds, ways), None)

    def _holds(self, parts: Parts) -> bool:
        left = dict(parts)
        for room, nodes in self._rooms:
            for _ in range(nodes):
                if not _fill(room, left):
                    break
                if not any(left.values()):
                    return True
        return False

    def _size(self, offer: Amounts) -> Size:
        return Size(*(offer.get(name, 0) for name in (self.gpu, CPU, MEMORY)))

    def _is_open(self, node: Node) -> bool:
        taints = (each for each in node.spec.taints if each.effect != "PreferNoSchedule")
        return not node.spec.unschedulable and all(each.key == self.gpu for each in taints)


def _models(rooms: Counter[Size], lead: Callable[[Size], int]) -> list[Size]:
    """What a whole node may be, commonest first. Nodes of a kind differ a little in the rest."""
    kinds: dict[int, list[Size]] = defaultdict(list)
    for room in sorted(rooms):
        kinds[lead(room)].append(room)
    in_order = sorted(kinds.values(), key=lambda kind: -sum(rooms[room] for room in kind))
    return [room for kind in in_order for room in dict.fromkeys([kind[-1], kind[0]])]


def _fill(room: Size, left: dict[Size, int]) -> bool:
    """Take from `left` the pods that fit on one such node. False if none does."""
    free = room
    for size, count in left.items():
        taken = min(count, *(has // n for has, n in zip(free, size, strict=True) if n))
        free = Size(*(has - n * taken for has, n in zip(free, size, strict=True)))
        left[size] -= taken
    return free != room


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
