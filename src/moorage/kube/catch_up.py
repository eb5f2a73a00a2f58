"""Waiting until a store is as new as the API server is now, without a relist.

A consistent read gives the revision to reach. On a busy kind the watch soon passes it, which is
proof. On an idle kind it never does, since revisions count writes to every kind, and the server
has no quick way to say "that was all": bookmarks and watch timeouts take a second or more. What it
does do is replay a new watch's backlog at once. So the watch is opened again, which also rules
out a dead connection, and is done when it has stayed empty for a short while and then for one more
consistent read, which takes longer exactly when the server, etcd or the network is slow.
"""

import asyncio
import time
from typing import Any

import structlog

from moorage.api.access import Access
from moorage.api.meta import Kind
from moorage.kube.client import Client
from moorage.kube.discovery import is_absent
from moorage.kube.errors import Forbidden, KubeError
from moorage.kube.pacing import Backoff
from moorage.kube.pages import decode_page
from moorage.kube.paths import collection_path
from moorage.kube.reflector import Reflector, Timing

log = structlog.get_logger()

_POLL_SECONDS = 0.01
_READ_SECONDS = 10.0


async def catch_up(
    client: Client, kind: Kind[Any], reflector: Reflector[Any], timing: Timing
) -> None:
    backoff = Backoff(timing.first_backoff / 8, timing.first_backoff * 2)
    while True:
        try:
            return await _attempt(client, kind, reflector, timing)
        except KubeError as error:
            is_refused = reflector.is_dispensable and isinstance(error, Forbidden)
            if is_refused or await is_absent(client, kind, error):
                return await _unreadable(reflector)
            log.warning("Cannot catch up yet", kind=repr(kind), error=str(error))
            await asyncio.sleep(backoff.next())


async def _attempt(
    client: Client, kind: Kind[Any], reflector: Reflector[Any], timing: Timing
) -> None:
    target = await _current_version(client, kind)
    if _reached(reflector.version, target):
        return
    reflector.reconnect()
    seen, quiet_since, hurried_at = None, time.monotonic(), time.monotonic()
    while not _reached(reflector.version, target):
        now, state = time.monotonic(), _resting_state(reflector)
        if state is None or state != seen:
            seen, quiet_since = state, now
        elif now - quiet_since >= timing.settle:
            await _current_version(client, kind)
            await asyncio.sleep(_POLL_SECONDS)
            if _resting_state(reflector) == seen:
                return
        if reflector.backing_off and now - hurried_at > timing.first_backoff:
            await _current_version(client, kind)
            reflector.reconnect()  # the server answers, so a long backoff would only cost time
            hurried_at = time.monotonic()
        await asyncio.sleep(_POLL_SECONDS)


async def _unreadable(reflector: Reflector[Any]) -> None:
    """Wait until the reflector has found that out too, or has found otherwise."""

    def knows() -> bool:
        return not reflector.served or reflector.access is Access.FORBIDDEN

    if not knows():
        reflector.reconnect()
    while not knows() and not reflector.watch:
        await asyncio.sleep(_POLL_SECONDS)


def _resting_state(reflector: Reflector[Any]) -> tuple[object, int] | None:
    watch = reflector.watch
    if watch is None or (position := watch.resting_at) is None:
        return None
    return watch, position


async def _current_version(client: Client, kind: Kind[Any]) -> str:
    # A list of one name in one namespace is a single look-up in etcd, however large the cluster.
    body = await client.request(
        "GET",
        collection_path(kind, "default"),
        params={"fieldSelector": "metadata.name=moorage-revision-probe"},
        timeout=_READ_SECONDS,
        throttled=False,
    )
    return decode_page(body).metadata.resource_version


def _reached(version: str, target: str) -> bool:
    return version.isdecimal() and target.isdecimal() and int(version) >= int(target)
