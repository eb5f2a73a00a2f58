"""Follows a cluster for a period. It only lists and watches."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from moorage.api.access import missing_right
from moorage.api.job import JOB
from moorage.api.meta import Kind, format_micro_time
from moorage.config.model import SchedulerSettings
from moorage.errors import UserError
from moorage.files import limits
from moorage.kube.client import Client
from moorage.kube.errors import Forbidden, KubeError
from moorage.kube.informer import Informer, Informers
from moorage.kube.pages import decode_page
from moorage.kube.paths import collection_path
from moorage.kube.reflector import Timing
from moorage.kube.watch import Watch
from moorage.snapshot.format import Gap
from moorage.snapshot.recording.format import MOST_PODS, Recording
from moorage.snapshot.recording.journal import Journal
from moorage.snapshot.recording.kinds import TIMED_POD
from moorage.snapshot.take import scope_of, unless_missing

WRITE_SECONDS = 10.0  # the most that a crash loses

_TICK_SECONDS = 0.25
_IDLE_WRITE_SECONDS = 60.0
_LAST_WORDS_SECONDS = 5.0
_FULL = 0.95  # of what a reader takes; the rest is for the last entries
_TIMING = Timing(unserved_poll=60.0)


class Summary(NamedTuple):
    seconds: float
    pods_at_start: int
    arrivals: int
    ends: int
    unseen: float  # seconds for which pods could not be watched
    is_full: bool


async def record(
    client: Client,
    settings: SchedulerSettings,
    seconds: float,
    write: Callable[[bytes], None],
    stop: asyncio.Event,
    *,
    keep_annotations: Iterable[str] = (),
    on_start: Callable[[Recording], None] = lambda _: None,
) -> Summary:
    """Record until the time is up, the file is full or `stop` is set. Raises `UserError`."""
    recorder = _Recorder(client, write)
    try:
        starting = recorder.spawn(recorder.start(settings, keep_annotations))
        stopping = recorder.spawn(stop.wait())
        await recorder.wait(starting, stopping)
        if not starting.done():
            raise UserError("stopped before the cluster had been read, so nothing is saved")
        on_start(starting.result())
        return await recorder.follow(seconds, stopping)
    finally:
        await recorder.close()


class _Recorder:
    _journal: Journal

    def __init__(self, client: Client, write: Callable[[bytes], None]) -> None:
        self._client = client
        self._write = write
        self._informers = Informers(client, timing=_TIMING)
        self._watched: list[Informer[Any]] = []
        self._tasks: list[asyncio.Task[Any]] = []
        self._watching: list[asyncio.Task[None]] = []

    def spawn(self, work: Any) -> asyncio.Task[Any]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def wait(self, *tasks: asyncio.Task[Any], timeout: float | None = None) -> None:
        await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in self._watching:
            if task.done():  # only a fault ends it
                task.result()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def start(self, settings: SchedulerSettings, keep: Iterable[str]) -> Recording:
        kinds, scrub, fields = await scope_of(self._client, settings, keep)
        own = (TIMED_POD, JOB)
        others = (kind for kind in kinds if repr(kind) not in map(repr, own))
        missing = [gap for kind in (*own, *others) if (gap := await self._ask_for(kind))]
        ahead = await _lead_of_server(self._client)
        self._watching.append(self.spawn(self._informers.run()))
        await self.wait(self.spawn(self._informers.wait_synced()), *self._watching)
        taken_at = format_micro_time(time.time() + ahead)
        heading = Recording(taken_at=taken_at, missing=missing, **fields)
        journal = self._journal = Journal(heading, scrub, lambda: time.time() + ahead)
        for informer in self._informers.all():
            is_pods = informer.kind is TIMED_POD
            note = partial(journal.note_object, informer.kind)
            informer.subscribe(journal.note_pod if is_pods else note)
        self._write(journal.checkpoint(0.0))
        return heading

    async def follow(self, seconds: float, stopping: asyncio.Task[Any]) -> Summary:
        journal, pods = self._journal, self._watched[0]
        seen_until = written_at = unseen = 0.0
        was_lost = is_over = is_full = False
        while not is_over:
            await self.wait(stopping, timeout=min(_TICK_SECONDS, seconds - journal.now()))
            is_full = journal.pods >= MOST_PODS or journal.size >= _FULL * limits.MAX_BYTES
            is_over = stopping.done() or is_full or journal.now() >= seconds
            if is_over and not is_full:
                await self._hear_last_words()
            now = journal.now()
            # While pods are out of sight the recording grows no longer, as nothing is known.
            if not pods.last_error:
                has_slept = now - seen_until > _TIMING.silence
                unseen += (now - seen_until) * (was_lost or has_slept)
                seen_until = now
            was_lost = bool(pods.last_error)
            pause = WRITE_SECONDS if journal.has_news else _IDLE_WRITE_SECONDS
            if is_over or now - written_at >= pause:
                self._write(journal.checkpoint(seen_until, unseen=unseen, last=is_over))
                written_at = now
        at_start = journal.pods_at_start or 0
        return Summary(seen_until, at_start, journal.pods - at_start, journal.ends, unseen, is_full)

    async def _ask_for(self, kind: Kind[Any]) -> Gap | None:
        gap = await unless_missing(self._client, kind, _try_watching(self._client, kind))
        if gap and kind is TIMED_POD:
            raise UserError(f"a recording needs {missing_right([kind])} in all namespaces; get it")
        may_be_installed = gap and gap.reason == "NotServed" and kind.optional
        if gap is None or gap.reason == "NotWatched" or may_be_installed:
            informer = self._informers.of(kind)
            informer.do_without(lambda _: None)
            if gap is None:
                self._watched.append(informer)
        return gap

    async def _hear_last_words(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await asyncio.gather(*(each.catch_up() for each in self._watched))


async def _try_watching(client: Client, kind: Kind[Any]) -> Gap | None:
    page = decode_page(await client.request("GET", collection_path(kind), params={"limit": 1}))
    try:
        (await Watch.open(client, kind, {}, page.metadata.resource_version)).close()
    except Forbidden:
        return Gap(repr(kind), "NotWatched")
    return None


async def _lead_of_server(client: Client) -> float:
    """How far its clock, which stamps the objects, is ahead of this one."""
    try:
        theirs = await client.server_time()
    except KubeError as error:
        raise UserError(f"cannot read the server's time: {error}; try again") from None
    lead = 0.0 if theirs is None else theirs + 0.5 - time.time()
    return lead if abs(lead) > 1 else 0.0  # it says only whole seconds
