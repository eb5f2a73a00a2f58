"""Binding conditions: what a device's driver must report before a pod that uses it is bound."""

import math
from collections.abc import Iterator

from moorage.api.devices import AllocatedDevice, Allocation, DeviceCondition, ResourceClaim
from moorage.api.meta import parse_time


def has_conditions(allocation: Allocation | None) -> bool:
    return allocation is not None and any(r.binding_conditions for r in allocation.devices.results)


def is_ready(claim: ResourceClaim) -> bool:
    return all(true.keys() >= set(result.binding_conditions) for result, true in _reports(claim))


def deadline(claim: ResourceClaim, timeout: float) -> float:
    """The Unix time by which it must be ready. It is kept in the claim, so it outlives a leader."""
    try:
        return parse_time((claim.status.allocation or Allocation()).allocation_timestamp) + timeout
    except ValueError:  # it has no timestamp
        return math.inf


def failure(claim: ResourceClaim, timeout: float, now: float) -> str:
    """Why the claim's allocation must be given up, if it must."""
    for result, true in _reports(claim):
        for name in result.binding_failure_conditions:
            if found := true.get(name):
                details = f'reason={found.reason}, message="{found.message}"'
                return f"device binding failed: claim={claim.metadata.name}, {details}"
    return timed_out(claim) if not is_ready(claim) and deadline(claim, timeout) <= now else ""


def timed_out(claim: ResourceClaim) -> str:
    return f"device binding timeout: claim={claim.metadata.name}"


def _reports(claim: ResourceClaim) -> Iterator[tuple[AllocatedDevice, dict[str, DeviceCondition]]]:
    """Each device that has binding conditions, with those of its conditions that are true."""
    allocation = claim.status.allocation
    for result in allocation.devices.results if allocation else ():
        if result.binding_conditions:
            true = {
                condition.type: condition
                for each in claim.status.devices
                if (each.driver, each.pool, each.device) == result.id
                and each.share_id in ("", result.share_id)
                for condition in each.conditions
                if condition.status == "True"
            }
            yield result, true
