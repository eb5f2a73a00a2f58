"""Elections that are safe on a starved machine, and failovers that are quick all the same."""

from moorage.runtime.election import LEASE
from tests.support.waiting import eventually


def patient_election(namespace):
    """No leader loses this Lease by being slow."""
    timing = {"leaseDuration": "120s", "renewDeadline": "100s", "retryPeriod": "250ms"}
    return {"enabled": True, "leaseNamespace": namespace, **timing}


async def logged(process, text):
    await eventually(lambda: process.check() or text in process.output(), 90, message=text)


async def shorten_lease(client, namespace):
    """Once its holder is dead. A standby still waits the Lease out, but that takes a second."""
    await client.patch(LEASE, "moorage", {"spec": {"leaseDurationSeconds": 1}}, namespace)
