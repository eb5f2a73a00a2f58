"""The writes to ResourceClaims. Each requires one resource version, so it is safe to resend."""

import asyncio
import time
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import structlog
from msgspec.structs import replace

from moorage.api.decode import decode
from moorage.api.devices import CLAIM_FINALIZER, RESOURCE_CLAIM, Allocation, ResourceClaim
from moorage.api.meta import format_time
from moorage.api.pod import ExtendedClaimStatus
from moorage.engine import PodError, PodInfo
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.kube.updates import patch_or_update
from moorage.plugins.devices.ledger import Booking
from moorage.plugins.devices.writes import BookClaims, ReleaseClaim
from moorage.scheduler.extended_claims import create_claim, delete_claim, name_claim, until_watched
from moorage.scheduler.failures import DOUBT_SECONDS, is_turned_away

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_TRIES = 8

# By claim UID. Pods that share a claim write one at a time, or all but one would conflict.
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

log = structlog.get_logger()


class _Overtaken(Exception):
    """The claim has left the version that a write required, perhaps through that very write."""


async def book_claims(work: BookClaims, client: Client, informers: Informers, pod: PodInfo) -> None:
    try:
        for booking in work.bookings[:-1] if work.mappings else work.bookings:
            async with _turns.setdefault(booking.claim.metadata.uid, asyncio.Lock()):
                await _book(booking, client)
        if work.mappings:
            await _book_extended(work, client, informers, pod)
        elif pod.pod.status.extended_resource_claim_status:  # of an attempt on another node
            await name_claim(client, pod.pod, None)
    except errors.WriteRefused:
        raise
    except (PodError, errors.KubeError) as error:
        raise PodError(f'running PreBind plugin "DynamicResources": {error}') from error
    finally:
        for booking in work.bookings:
            booking.close()


async def release_claim(work: ReleaseClaim, client: Client, pod: PodInfo) -> None:
    """Returns only once the write cannot commit late, when the pod might be bound already."""
    status: dict[str, Any] = {"reservedFor": [{"$patch": "delete", "uid": pod.uid}]}
    if work.deallocate:
        status = {"allocation": None, "reservedFor": None, "devices": None}
    async with _turns.setdefault(work.claim.metadata.uid, asyncio.Lock()):
        if work.deallocate and work.is_needed():
            return
        with suppress(_Overtaken):  # the next attempt will look again
            await _write_status(client, work.claim, status)


async def _book_extended(
    work: BookClaims, client: Client, informers: Informers, pod: PodInfo
) -> None:
    booking = work.bookings[-1]
    claim = await create_claim(client, booking.claim)
    if client.dry_run:
        return
    booking.was_created(claim)
    try:
        await until_watched(informers, claim)  # or the ledger might never learn how it ends
        await _book(booking, client)
        await name_claim(client, pod.pod, ExtendedClaimStatus(claim.metadata.name, work.mappings))
    except errors.WriteRefused:
        raise
    except (PodError, errors.KubeError):
        with suppress(errors.KubeError):  # else the pod's next attempt does it
            await delete_claim(client, claim)
        raise


async def _book(booking: Booking, client: Client) -> None:
    # A write proves that the watch was up to date. Without one, only a read does.
    claim = booking.claim if booking.allocates else None
    for _ in range(_TRIES):
        claim = claim or await _read(client, booking.claim)
        status = _missing_status(booking, claim)
        if not status:
            return
        with suppress(_Overtaken):
            if "allocation" in status and CLAIM_FINALIZER not in claim.metadata.finalizers:
                claim = await _protect(client, claim)
            await _write_booking(booking, client, claim, status)
            return
        claim = None
    raise PodError(f"claim {booking.claim.key} keeps changing")


def _missing_status(booking: Booking, claim: ResourceClaim) -> dict[str, Any]:
    """Raises `PodError` if the claim is no longer what the decision took it for."""
    status: dict[str, Any] = {}
    if claim.metadata.deletion_timestamp:
        raise PodError(f"claim {claim.key} got deleted in the meantime")
    if claim.status.allocation is not None:
        if _essence(claim.status.allocation) != _essence(booking.allocation):
            raise PodError(f"claim {claim.key} got allocated elsewhere in the meantime")
    elif booking.allocates:
        now = format_time(time.time())
        status["allocation"] = replace(booking.allocation, allocation_timestamp=now)
    else:
        raise PodError(f"claim {claim.key} got deallocated in the meantime")
    if not claim.is_reserved_for(booking.consumer.uid):
        status["reservedFor"] = [booking.consumer]  # merged into the list by UID
    return status


def _essence(allocation: Allocation) -> object:
    devices = [(r.request, r.driver, r.pool, r.device) for r in allocation.devices.results]
    return devices, allocation.node_selector


async def _write_booking(
    booking: Booking, client: Client, claim: ResourceClaim, status: dict[str, Any]
) -> None:
    if not booking.is_open:
        raise PodError(f"claim {claim.key} is no longer needed")
    booking.sent_on = claim.metadata.resource_version

    async def write(*, in_doubt: bool) -> None:
        try:
            await _write_status(client, claim, status, in_doubt=in_doubt)
        except errors.WriteRefused:
            raise
        except errors.KubeError:
            booking.was_refused()
            raise

    try:
        await write(in_doubt=False)
    except asyncio.CancelledError:
        if not booking.is_open:
            # The pod is gone. Left in doubt, its devices would stay taken for good; once the
            # write has landed, the controller manager frees them.
            with suppress(_Overtaken, errors.KubeError):
                await write(in_doubt=True)
        raise


async def _write_status(
    client: Client, claim: ResourceClaim, status: dict[str, Any], *, in_doubt: bool = False
) -> None:
    """Resend until the outcome is known. A `KubeError` means that no send has committed or will."""
    doubt_until = time.monotonic() + DOUBT_SECONDS if in_doubt else None
    pause = _FIRST_PAUSE
    while True:
        try:
            await _patch(client, claim, {"status": status}, "status")
            return
        except errors.WriteRefused:
            raise
        except errors.KubeError as error:
            turned_away = is_turned_away(error)
            if isinstance(error, errors.Conflict | errors.NotFound) and not turned_away:
                raise _Overtaken from None
            if error.after_unknown_outcome or (error.may_have_committed and not turned_away):
                doubt_until = time.monotonic() + DOUBT_SECONDS
            elif doubt_until is None:
                raise
            else:
                too_late = time.monotonic() >= doubt_until  # to be judged before the read
                if await _is_untouched(client, claim) and too_late:
                    raise
            log.warning("Writing a claim again", claim=claim.key, err=str(error))
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


async def _is_untouched(client: Client, claim: ResourceClaim) -> bool:
    """False if that cannot be found out. Raises `_Overtaken` if it has changed."""
    try:
        current = await _read(client, claim)
    except errors.KubeError:
        return False
    except PodError:
        raise _Overtaken from None
    if current.metadata.resource_version != claim.metadata.resource_version:
        raise _Overtaken
    return True


async def _protect(client: Client, claim: ResourceClaim) -> ResourceClaim:
    try:
        reply = await _patch(client, claim, {}, finalizers=[CLAIM_FINALIZER])
        return claim if client.dry_run else decode(reply, ResourceClaim)
    except (errors.Conflict, errors.NotFound):
        raise _Overtaken from None
    except msgspec.DecodeError as error:
        raise errors.MalformedReply(f"cannot decode claim {claim.key}: {error}") from None


async def _patch(
    client: Client,
    claim: ResourceClaim,
    body: dict[str, Any],
    subresource: str = "",
    **metadata: Any,
) -> bytes:
    meta = claim.metadata
    patch = {"metadata": {"resourceVersion": meta.resource_version, **metadata}, **body}
    return await patch_or_update(
        client,
        RESOURCE_CLAIM,
        meta.name,
        patch,
        meta.namespace,
        subresource=subresource,
        patch_type="strategic",
    )


async def _read(client: Client, claim: ResourceClaim) -> ResourceClaim:
    meta = claim.metadata
    with suppress(errors.NotFound):
        current = await client.get(RESOURCE_CLAIM, meta.name, meta.namespace)
        if current.metadata.uid == meta.uid:
            return current
    raise PodError(f"claim {claim.key} got deleted in the meantime")
