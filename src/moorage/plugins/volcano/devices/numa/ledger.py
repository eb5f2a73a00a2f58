"""Which pod has which CPUs."""

from collections.abc import Callable
from typing import Any, TypeVar

from moorage.api.numatopology import NUMATOPOLOGY, Numatopology, NumatopologySpec
from moorage.api.quantity import value
from moorage.api.requests import CPU
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.plugins.volcano.devices.node_parts import Given
from moorage.plugins.volcano.devices.numa.alignment import CpuRoom, CpuWant, cpu_want
from moorage.plugins.volcano.devices.numa.machine import Cpus, Machine, machine_of, parse_cpus
from moorage.plugins.volcano.devices.numa.reported import ReportedLedger

T = TypeVar("T")

_NO_MACHINE = Machine([])


def _field(path: str, parse: Callable[[Any], T], text: object) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"spec.{path}: {error}") from None


def _read(spec: NumatopologySpec) -> tuple[CpuRoom, Cpus]:
    """The CPUs that pods may have, and those of them that are taken. Raises `ValueError`."""
    machine = _field("cpuDetail", machine_of, tuple(spec.cpu_detail.items()))
    if CPU not in spec.numares:
        raise ValueError('spec.numares: add "cpu", with the free CPUs as its "allocatable"')
    free = _field("numares.cpu.allocatable", parse_cpus, spec.numares[CPU].allocatable)
    reserved = _field("resReserved.cpu", value, spec.res_reserved.get(CPU, 0))
    usable = machine.cpus ^ machine.take(machine.cpus, max(reserved, 0))
    return CpuRoom(machine, spec.alignment, usable), usable & ~free


class CpuLedger(ReportedLedger[CpuWant, Cpus, CpuRoom]):
    kinds = (NUMATOPOLOGY,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # All by row.
        self._specs: dict[int, NumatopologySpec] = {}
        self._reports: dict[int, Cpus] = {}  # taken CPUs that are not shared out yet
        self._ownerless: dict[int, Cpus] = {}  # those that were left over

    def want_of(self, shape: Shape) -> CpuWant | None:
        return shape.derived(cpu_want)

    def vacant(self, row: int) -> CpuRoom:
        self.settle(row)
        return self.fittings[row].less(self._ownerless[row])

    def follow_report(self, row: int, report: Numatopology | None) -> None:
        name = self.cluster.names[row]
        if report is None or not report.spec.alignment:
            self._specs.pop(row, None)
            self.refit(row, None)
        elif report.spec != self._specs.get(row):
            self._specs[row] = report.spec
            try:
                fitting, self._reports[row] = _read(report.spec)
            except ValueError as error:
                self.handle.notice(
                    f"Numatopology {name}: no pod gets CPUs of its own there: {error}"
                )
                fitting, self._reports[row] = CpuRoom(_NO_MACHINE, report.spec.alignment, 0), 0
            self.refit(row, fitting)
            self.unsettled.add(row)
            self.touch(row)

    def share_out(self, row: int, wants: dict[PodInfo, CpuWant]) -> None:
        counts = {pod: want.counts for pod, want in wants.items()}
        before = {pod: self.grant_of(pod, row) or 0 for pod in wants}
        bound = [pod for pod in wants if pod.pod.spec.node_name]
        bound.sort(key=lambda pod: (pod.pod.status.phase != "Running", -sum(counts[pod])))
        taken = self._reports.pop(row, None)
        if taken is None:  # the last report still stands, less the pods that have left since
            taken = self._ownerless[row]
            for pod in bound:
                taken |= before[pod]
        fitting = self.fittings[row]
        sharing = _Sharing(fitting.machine, counts, before)
        self._ownerless[row] = sharing.share(taken, bound, reported=True)
        unreported = [pod for pod in wants if pod not in sharing.grants]
        sharing.share(fitting.free & ~taken, unreported, reported=False)
        for pod, cpus in sharing.grants.items():
            self.given[pod.uid] = Given(self.cluster.names[row], cpus)


class _Sharing:
    def __init__(
        self, machine: Machine, wants: dict[PodInfo, tuple[int, ...]], before: dict[PodInfo, Cpus]
    ) -> None:
        self.grants: dict[PodInfo, Cpus] = {}
        self._machine = machine
        self._wants = wants
        self._before = before

    def share(self, cpus: Cpus, pods: list[PodInfo], *, reported: bool) -> Cpus:
        """Returns the rest. Pods keep what they had if they can. A report shows only whole pods."""
        for pod in pods:
            had = self._before[pod]
            if had & cpus == had and had.bit_count() == sum(self._wants[pod]):
                self.grants[pod], cpus = had, cpus ^ had
        for pod in pods:
            counts = self._wants[pod]
            if pod in self.grants or (reported and sum(counts) > cpus.bit_count()):
                continue
            at_first = cpus
            for count in counts:
                cpus ^= self._machine.take_aligned(cpus, count, tightly=reported)
            self.grants[pod] = at_first ^ cpus
        return cpus
