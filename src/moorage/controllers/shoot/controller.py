"""The loop that gives each waiting Shoot a Seed."""

import time
from collections.abc import Iterable
from typing import Any, NoReturn

import structlog

from moorage.api.gardener.shoot import ShootSummary
from moorage.api.meta import Kind
from moorage.controllers.context import Context
from moorage.controllers.loop import Loop
from moorage.controllers.shoot.binder import Binder
from moorage.controllers.shoot.choice import choose_seed, is_ours
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.shoot.loads import Loads
from moorage.controllers.shoot.monitoring import SyncDeadline, add_old_metrics
from moorage.controllers.shoot.reading import Malformed
from moorage.controllers.shoot.refusal import Refusal
from moorage.controllers.shoot.reporter import Reporter
from moorage.controllers.shoot.settings import ShootArgs
from moorage.controllers.shoot.watching import follow_garden, shoot_informer
from moorage.kube.errors import ApiError, Conflict, KubeError, NotFound
from moorage.runtime.controller import Unfinished
from moorage.runtime.event_api import truncate
from moorage.runtime.workqueue import Backoff

_LOGGED_BYTES = 300

log = structlog.get_logger()


def build(context: Context) -> None:
    ShootScheduler(context)
    add_old_metrics(context.manager, context.choice.workers)
    SyncDeadline(context.manager)


class ShootScheduler:
    """A Shoot counts on a Seed from the choice until the watch shows its next version.

    The write names the version that was read, so the next one either is that write or rules it out.
    """

    def __init__(self, context: Context) -> None:
        manager = context.manager
        args: ShootArgs = context.choice.args
        self._context, self._garden, self._loads = context, Garden(args), Loads()
        self._binder = Binder(manager.client)
        self._reporter = Reporter(manager, old_rules=args.old_rules)
        self._waiting: dict[str, str] = {}  # to the time of creation
        self._full_seeds: dict[str, frozenset[str]] = {}  # where a refused Shoot lacks only room
        self._sent: dict[str, str] = {}  # to the version that a write replaces
        self._unanswered: dict[str, set[str]] = {}  # to the Seeds of writes that may have landed
        self._loop: Loop[str] = Loop(context, self._reconcile, self._every_key, delay=0)
        self._loop.queue.backoff = Backoff(*args.backoff)
        # For what passes by itself, such as a conflict: the wait after a refusal may be hours.
        self._brief: Backoff[str] = Backoff(first=0.01, longest=30, rate=1000)
        self._shoots = shoot_informer(manager.informers)
        self._shoots.subscribe(self._shoot_changed)
        follow_garden(manager.informers, self._garden, self._garden_changed)
        manager.events.give_way(lambda: self._binder.in_flight > 0)

    def _serves(self, shoot: ShootSummary) -> bool:
        return is_ours(shoot, self._garden.args, self._context.choice.selector)

    def _needs_tidying(self, shoot: ShootSummary) -> bool:
        return self._reporter.is_outdated(shoot) and self._serves(shoot)

    def _every_key(self) -> list[str]:
        untidy = [key for key, shoot in self._shoots.store.items() if self._needs_tidying(shoot)]
        return self._oldest_first(self._waiting) + untidy

    def _oldest_first(self, keys: Iterable[str]) -> list[str]:
        return sorted(keys, key=lambda key: (self._waiting[key], key))

    def _wake(self, keys: Iterable[str]) -> None:
        for key in self._oldest_first(keys):
            self._loop.wake(key)

    def _garden_changed(self, kind: Kind[Any], key: str) -> None:
        if isinstance(found := self._garden.get(kind, key), Malformed):
            log.warning("An object is malformed", kind=kind.name, key=key, err=found.fault)
        if self._context.manager.leading.is_set():
            self._wake(self._waiting)

    def _shoot_changed(self, old: ShootSummary | None, new: ShootSummary | None) -> None:
        key = next(filter(None, (new, old))).key
        self._reporter.changed(key)
        self._sent.pop(key, None)
        if new and not new.spec.seed_name and self._serves(new):
            self._waiting[key] = new.metadata.creation_timestamp
            if old is None or _request(old) != _request(new):
                self._loop.wake(key)
        else:
            self._waiting.pop(key, None)
            self._full_seeds.pop(key, None)
            if self._loop.queue.backoff.failures(key) or (new and self._needs_tidying(new)):
                self._loop.wake(key)
        self._count(key, new.seeds if new else frozenset())

    def _count(self, key: str, seeds: frozenset[str]) -> None:
        if left := self._loads.put(key, seeds):
            self._wake(key for key, full in self._full_seeds.items() if full & left)

    async def _reconcile(self, key: str) -> None:
        shoot, document = self._shoots.store.get(key), self._shoots.raw(key)
        if shoot is None or document is None or key not in self._waiting:
            await self._tidy(key, shoot)
        elif self._sent.get(key) != shoot.metadata.resource_version:
            await self._schedule(shoot, document)
        self._brief.forget(key)

    async def _tidy(self, key: str, shoot: ShootSummary | None) -> None:
        unanswered = self._unanswered.pop(key, ())
        if shoot and shoot.spec.seed_name in unanswered:
            self._reporter.placed(shoot, shoot.spec.seed_name)
        if shoot and self._needs_tidying(shoot):
            await self._reporter.clear(shoot)

    async def _schedule(self, shoot: ShootSummary, document: bytes) -> None:
        self._full_seeds.pop(shoot.key, None)
        held = self._loads.seeds_of(shoot.key) - shoot.seeds
        try:
            seed = choose_seed(document, self._garden, self._loads.counts, held)
        except Refusal as refusal:
            if refusal.full_seeds:
                self._full_seeds[shoot.key] = refusal.full_seeds
            await self._fail(shoot, str(refusal))
        if seed is None:
            return
        try:
            await self._bind(shoot, document, seed)
        except KubeError as error:
            if isinstance(error, ApiError) and not isinstance(error, Conflict | NotFound):
                await self._fail(shoot, f'it could not be bound to seed "{seed}": {error}')
            self._retry_soon(shoot.key)
            raise

    async def _bind(self, shoot: ShootSummary, document: bytes, seed: str) -> None:
        key, counted = shoot.key, self._loads.seeds_of(shoot.key)
        self._count(key, counted | {seed})
        self._sent[key] = shoot.metadata.resource_version
        try:
            await self._binder.bind(shoot, document, seed)
        except KubeError as error:
            unchanged = self._sent.pop(key, None) is not None
            if error.may_have_committed:
                self._unanswered.setdefault(key, set()).add(seed)
            elif unchanged:
                self._count(key, counted)
            raise
        self._unanswered.pop(key, None)
        self._reporter.placed(shoot, seed)

    async def _fail(self, shoot: ShootSummary, cause: str) -> NoReturn:
        if await self._reporter.failed(shoot, cause):
            self._brief.forget(shoot.key)
        else:
            self._retry_soon(shoot.key)
        raise Unfinished(truncate(cause, _LOGGED_BYTES))

    def _retry_soon(self, key: str) -> None:
        self._loop.queue.add_after(key, self._brief.delay(key, time.monotonic()))


def _request(shoot: ShootSummary) -> object:
    """What its owner can change. The status is left out, or each report would wake the Shoot."""
    meta = shoot.metadata
    return meta.generation, meta.labels, meta.annotations, shoot.spec
