"""Waits until the drivers of a placed pod's devices have reported their binding conditions."""

import asyncio
import time
from contextlib import suppress

from moorage.api.devices import RESOURCE_CLAIM, ResourceClaim
from moorage.engine import PodError
from moorage.kube.informer import Informers
from moorage.plugins.devices import conditions
from moorage.plugins.devices.ledger import Booking
from moorage.plugins.devices.writes import BookClaims


class BindingConditions:
    def __init__(self, informers: Informers) -> None:
        self._informers = informers
        self._waiters: dict[str, set[asyncio.Event]] = {}  # by the claim's key
        self._is_listening = False

    async def wait(self, work: BookClaims) -> None:
        """Call this once the claims are written. Raises `PodError`."""
        if not self._is_listening:  # a profile without devices may not be allowed to watch claims
            self._informers.of(RESOURCE_CLAIM).subscribe(self._changed)
            self._is_listening = True
        changed, keys = asyncio.Event(), {booking.claim.key for booking in work.awaited}
        for key in keys:
            self._waiters.setdefault(key, set()).add(changed)
        try:
            await self._until_ready(work, changed)
        except PodError as error:
            raise PodError(f'running PreBind plugin "DynamicResources": {error}') from None
        finally:
            for key in keys:
                self._waiters[key].remove(changed)
                if not self._waiters[key]:
                    del self._waiters[key]

    async def _until_ready(self, work: BookClaims, changed: asyncio.Event) -> None:
        timeout = work.binding_timeout
        latest = time.time() + timeout  # for an allocation that has no timestamp
        while True:
            changed.clear()
            now, deadlines = time.time(), [latest]
            for booking in work.awaited:
                claim = self._as_written(booking)
                if claim and (failure := conditions.failure(claim, timeout, now)):
                    raise PodError(failure)
                if claim is None or not conditions.is_ready(claim):
                    if now >= latest:
                        raise PodError(conditions.timed_out(booking.claim))
                    deadlines.append(conditions.deadline(claim, timeout) if claim else latest)
            if len(deadlines) == 1:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), min(deadlines) - now)

    def _as_written(self, booking: Booking) -> ResourceClaim | None:
        """None until the watch has shown the write."""
        key = booking.claim.key
        claim = self._informers.of(RESOURCE_CLAIM).store.get(key)
        is_there = claim is not None and claim.metadata.uid == booking.claim.metadata.uid
        if claim is None or not is_there or claim.metadata.deletion_timestamp:
            raise PodError(f"claim {key} got deleted in the meantime")
        if booking.sent_on and int(claim.metadata.resource_version) <= int(booking.sent_on):
            return None
        if claim.status.allocation is None or not claim.is_reserved_for(booking.pod_uid):
            raise PodError(f"claim {key} got deallocated in the meantime")
        return claim

    def _changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if claim := new or old:
            for waiter in self._waiters.get(claim.key, ()):
                waiter.set()
