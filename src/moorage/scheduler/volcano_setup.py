"""Starts what runs beside a scheduler that has Volcano's profiles."""

from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.runtime.manager import Manager
from moorage.scheduler.scheduler import Scheduler
from moorage.scheduler.volcano.built_in_queues import BuiltInQueues
from moorage.scheduler.volcano.group_status import GroupStatus
from moorage.scheduler.volcano.metrics import VolcanoMetrics
from moorage.scheduler.volcano.numatopologies import NumatopologySweeper
from moorage.scheduler.volcano.queue_status import QueueAllocated
from moorage.scheduler.volcano.vgpu import CardGauges, Handshakes


def add_volcano_components(manager: Manager, scheduler: Scheduler, default_queue: str) -> None:
    cycles = cycles_of(scheduler.engine)
    assert cycles is not None
    metrics = VolcanoMetrics(manager, cycles)
    scheduler.reporter.on_bound.append(metrics.bound)
    scheduler.reporter.on_rejected.append(metrics.rejected)
    scheduler.metrics.on_stage = metrics.stage
    GroupStatus(manager, cycles.jobs, scheduler.is_binding)
    QueueAllocated(manager, cycles.jobs, scheduler.is_binding)
    BuiltInQueues(manager, default_queue)
    # For GPU cards and CPUs, whatever the conf says, since the next may turn those plugins on.
    Handshakes(manager)
    NumatopologySweeper(manager)
    manager.registry.register(CardGauges(scheduler.engine.cluster))
