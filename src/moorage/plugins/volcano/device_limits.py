"""A Queue's limits on claimed devices are not counted, so a pod that could pass one must wait."""

from collections.abc import Sequence

from moorage.api.limits import brief
from moorage.engine.jobs.model import WAITING_FOR_QUEUE, Claim, JobQueue
from moorage.engine.plugin import Denial


def uncounted_limit(claim: Claim, path: Sequence[JobQueue], *, capacities: bool) -> Denial | None:
    """A count is `deviceclass/CLASS`, and a capacity `DIMENSION.deviceclass/CLASS`."""
    if not any(pod.shape.spec.resource_claims for pod in claim.pods):
        return None
    for queue in path:
        for key in queue.capability:
            if key.startswith("deviceclass/") or (capacities and ".deviceclass/" in key):
                message = (
                    f"Queue {queue.name} limits {brief(key)}, which this version of moorage cannot "
                    "count, so pods with device claims wait; remove it from spec.capability"
                )
                return Denial(WAITING_FOR_QUEUE, message, hopeless=True)
    return None
