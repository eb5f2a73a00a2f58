"""A Queue's limits on claimed devices are not counted, so a pod that could pass one must wait."""

from collections.abc import Sequence

from moorage.api.limits import brief
from moorage.engine.framework.status import Status
from moorage.plugins.volcano.framework.job import WAITING_FOR_QUEUE, JobQueue, QuotaRequest


def uncounted_limit(
    request: QuotaRequest, path: Sequence[JobQueue], *, capacities: bool
) -> Status | None:
    """A count is `deviceclass/CLASS`, and a capacity `DIMENSION.deviceclass/CLASS`."""
    if not any(pod.shape.spec.resource_claims for pod in request.pods):
        return None
    for queue in path:
        for key in queue.limit:
            if key.startswith("deviceclass/") or (capacities and ".deviceclass/" in key):
                message = (
                    f"Queue {queue.name} limits {brief(key)}, which this version of moorage cannot "
                    "count, so pods with device claims wait; remove it from spec.capability"
                )
                return Status(WAITING_FOR_QUEUE, message, unresolvable=True)
    return None
