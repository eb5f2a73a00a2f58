"""What a running manager says of itself, by its metrics and health."""

import asyncio

from tests.support.waiting import eventually

WRITES = ("POST", "PUT", "PATCH", "DELETE")


def samples(manager, name, /, **labels):
    """A metric's series that have these labels."""
    return [
        sample
        for family in manager.registry.collect()
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def total(manager, name, /, **labels):
    return sum(sample.value for sample in samples(manager, name, **labels))


def writes(manager):
    """How many writes the process has sent, failed ones and events included."""
    sent = samples(manager, "rest_client_requests_total")
    return sum(sample.value for sample in sent if sample.labels["method"] in WRITES)


async def idle(manager):
    """Wait until no key is queued or being reconciled. Keys that wait out a delay don't count."""

    def is_idle():
        busy = ("workqueue_depth", "controller_runtime_active_workers")
        return not any(total(manager, name) for name in busy)

    # Twice, since a controller queues its first keys a few turns of the loop after it leads.
    await eventually(is_idle)
    for _ in range(5):
        await asyncio.sleep(0)
    await eventually(is_idle)


def readiness(manager):
    """The status and body of `/readyz?verbose`."""
    return manager.health.answer("readyz", verbose=True)
