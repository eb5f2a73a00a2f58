"""The pods that run with no queue, so that declaring queues strands nothing a cluster needs."""

from collections.abc import Set

from moorage.api.requests import PODS, is_extended
from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.shape import Shape
from moorage.plugins.queues.settings import QUEUE_LABEL, SYSTEM_NAMESPACE


def is_critical(shape: Shape) -> bool:
    """Anyone may name a system priority class, so that alone gets no GPU."""
    has_class = shape.priority > HIGHEST_USER_PRIORITY
    return shape.namespace == SYSTEM_NAMESPACE or (has_class and not _needs_devices(shape))


def needs_no_queue(shape: Shape, governed: Set[str]) -> bool:
    """`governed` are the resources that quotas name."""
    if QUEUE_LABEL in shape.labels:
        return False
    is_daemon = shape.controller is not None and shape.controller.kind == "DaemonSet"
    # Where moorage is the default scheduler it gets every add-on, and no team is owed their room.
    is_unshared = shape.spec.scheduler_name == "default-scheduler" and governed.isdisjoint(
        shape.requests.keys() - {PODS}
    )
    return is_critical(shape) or ((is_daemon or is_unshared) and not _needs_devices(shape))


def _needs_devices(shape: Shape) -> bool:
    return bool(shape.spec.resource_claims) or any(map(is_extended, shape.requests))
