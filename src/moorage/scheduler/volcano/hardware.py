"""What the plugins for GPU cards and CPUs need running beside the scheduler."""

from moorage.engine.cache.cluster import Cluster
from moorage.runtime.manager import Manager
from moorage.scheduler.volcano.numatopologies import NumatopologySweeper
from moorage.scheduler.volcano.vgpu import CardGauges, Handshakes


def add_hardware_upkeep(manager: Manager, cluster: Cluster) -> None:
    """Whatever the conf, since the next one may turn those plugins on."""
    Handshakes(manager)
    NumatopologySweeper(manager)
    manager.registry.register(CardGauges(cluster))
