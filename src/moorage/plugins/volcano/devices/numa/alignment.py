"""What a pod wants of a kubelet's CPU manager, and whether its topology policy would admit that."""

from functools import lru_cache
from typing import NamedTuple

from moorage.api.numatopology import BEST_EFFORT, POLICY_ANNOTATION, SINGLE_NUMA_NODE
from moorage.api.pod import Container, PodSpec
from moorage.api.quantity import milli_value, nanos
from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.shape import Shape
from moorage.plugins.volcano.devices.numa.machine import Cpus, Machine


class CpuWant(NamedTuple):
    counts: tuple[int, ...]  # for each container that gets CPUs to itself
    policy: str = ""  # that the node must have


def cpu_want(shape: Shape) -> CpuWant | None:
    spec = shape.spec
    if not is_guaranteed(spec):
        return None
    lasting = [*(each for each in spec.init_containers if each.is_sidecar), *spec.containers]
    counts = tuple(n // 1000 for n in map(_guaranteed_cpu, lasting) if n % 1000 == 0)
    policy = shape.annotations.get(POLICY_ANNOTATION, "none")
    want = CpuWant(counts, "" if policy == "none" else policy)
    return want if any(want) else None


def is_guaranteed(spec: PodSpec) -> bool:
    """Only such a pod gets CPUs and memory to itself."""
    return all(map(_guaranteed_cpu, (*spec.init_containers, *spec.containers)))


def _guaranteed_cpu(container: Container) -> int:
    """In millicores; 0 if the container keeps its pod out of the Guaranteed class."""
    if container.resources is None or not (limits := container.resources.limits):
        return 0
    for name in (CPU, MEMORY):
        limit = limits.get(name, 0)
        if not 0 < nanos(limit) == nanos(container.resources.requests.get(name, limit)):
            return 0
    return milli_value(limits[CPU])


class CpuRoom(NamedTuple):
    machine: Machine
    policy: str
    free: Cpus

    def suits(self, want: CpuWant) -> bool:
        return want.policy in ("", self.policy)

    def grant(self, want: CpuWant) -> Cpus | None:
        return _admit(self, want.counts) if self.free and self.suits(want) else None

    def less(self, grant: Cpus) -> "CpuRoom":
        return CpuRoom(self.machine, self.policy, self.free & ~grant)


@lru_cache(maxsize=4096)
def _admit(room: CpuRoom, counts: tuple[int, ...]) -> Cpus | None:
    machine, free = room.machine, room.free
    for count in counts:
        width = machine.width(free, count)
        if width is None or (width > 1 and room.policy == SINGLE_NUMA_NODE):
            return None
        if room.policy != BEST_EFFORT and width != machine.width(machine.cpus, count):
            return None
        free ^= machine.take_aligned(free, count)
    return room.free ^ free


def cells_used(room: CpuRoom, grant: Cpus) -> int:
    return room.machine.span(grant)
