"""What a pod wants aligned, as a whole and container by container."""

from typing import NamedTuple

from moorage.api.pod import Container
from moorage.api.requests import (
    CPU,
    Amounts,
    allocatable_amounts,
    spec_requests,
)
from moorage.engine.cache.shape import Shape
from moorage.plugins.volcano.devices.numa.alignment import is_guaranteed


class Part(NamedTuple):
    """A container, or the whole pod: what must come from one zone."""

    name: str  # for the message, such as "init container"
    asked: Amounts
    kept: Amounts  # the part of it that is exclusive to this pod
    lasts: bool = True  # false for an init container that ends before the next starts


class ZoneWant:
    """Compared by identity: there is one for each shape."""

    def __init__(self, shape: Shape) -> None:
        spec = shape.spec
        self.is_guaranteed = is_guaranteed(spec)
        self.containers = [
            self._part("sidecar container" if each.is_sidecar else "init container", each)
            for each in spec.init_containers
        ]
        self.containers += [self._part("container", each) for each in spec.containers]
        self.kept: Amounts = {}
        for part in self.containers:
            self.kept |= {name: self.kept.get(name, 0) + n for name, n in part.kept.items()}
        self.pod = Part("pod", self._aligned(spec_requests(spec)), self.kept)

    def _part(self, name: str, container: Container) -> Part:
        requests = container.resources.requests if container.resources else {}
        asked = self._aligned(allocatable_amounts(requests))
        if name == "init container":
            return Part(name, asked, {}, lasts=False)
        # A container that asks for part of a CPU runs on the shared ones.
        return Part(name, asked, {r: n for r, n in asked.items() if r != CPU or n % 1000 == 0})

    def _aligned(self, amounts: Amounts) -> Amounts:
        if self.is_guaranteed:
            return amounts
        return {name: n for name, n in amounts.items() if n and "/" in name}


def zone_want(shape: Shape) -> ZoneWant | None:
    want = ZoneWant(shape)
    return want if want.pod.asked else None
