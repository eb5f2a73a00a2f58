"""The loop that gives each waiting Shoot a Seed."""

import time
from collections.abc import Iterable
from typing import Any, NoReturn

import structlog

from moorage.api.gardener.profiles import CLOUD_PROFILE, NAMESPACED_CLOUD_PROFILE
from moorage.api.gardener.seed import SEED
from moorage.api.gardener.shoot import ShootSummary
from moorage.api.meta import Kind
from moorage.controllers.context import Context
from moorage.controllers.loop import Loop
from moorage.controllers.shoot.binder import Binder
from moorage.controllers.shoot.choice import choose_seed, is_ours
from moorage.controllers.shoot.denials import STALE_SECONDS, Denial, Denials, denial_of
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.shoot.loads import Loads
from moorage.controllers.shoot.monitoring import SyncDeadline, add_old_metrics
from moorage.controllers.shoot.reading import Malformed
from moorage.controllers.shoot.refusal import Refusal, by_seed
from moorage.controllers.shoot.reporter import Reporter
from moorage.controllers.shoot.rights import BindingRight
from moorage.controllers.shoot.settings import ShootArgs
from moorage.controllers.shoot.watching import follow_garden, shoot_informer
from moorage.kube.errors import ApiError, Conflict, KubeError, NotFound
from moorage.kube.informer import wait_whole
from moorage.runtime.controller import Unfinished
from moorage.runtime.event_api import truncate
from moorage.runtime.workqueue import Backoff

_LOGGED_BYTES = 300
_NEXT_SEED_SECONDS = 30.0  # at most, after a denial that may or may not be about the Seed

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
        self._reporter = Reporter(manager, self._garden)
        self._denials = Denials()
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
        BindingRight(manager, self._binder, self._namespaces, self._wake_waiting)

    def _serves(self, shoot: ShootSummary) -> bool:
        return is_ours(shoot, self._garden.args, self._context.choice.selector)

    def _namespaces(self) -> Iterable[str]:
        shoots = filter(self._serves, self._shoots.store.values())
        return (shoot.metadata.namespace for shoot in shoots)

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

    def _wake_waiting(self) -> None:
        if self._context.manager.leading.is_set():
            self._wake(self._waiting)

    def _garden_changed(self, kind: Kind[Any], key: str) -> None:
        if isinstance(found := self._garden.get(kind, key), Malformed):
            log.warning("An object is malformed", kind=kind.name, key=key, err=found.fault)
        if kind is SEED:
            self._denials.forget_seed(key)
        elif kind in (CLOUD_PROFILE, NAMESPACED_CLOUD_PROFILE):
            self._denials.clear()
        self._wake_waiting()

    def _shoot_changed(self, old: ShootSummary | None, new: ShootSummary | None) -> None:
        key = next(filter(None, (new, old))).key
        self._reporter.changed(key)
        self._sent.pop(key, None)
        if new and not new.spec.seed_name and self._serves(new):
            self._waiting[key] = new.metadata.creation_timestamp
            if old is None or _request(old) != _request(new):
                self._denials.forget_shoot(key)
                self._loop.wake(key)
        else:
            self._waiting.pop(key, None)
            self._full_seeds.pop(key, None)
            self._denials.forget_shoot(key)
            if self._loop.queue.backoff.failures(key) or (new and self._needs_tidying(new)):
                self._loop.wake(key)
        seeds = new.seeds if new else frozenset()
        self._count(key, seeds)
        for seed in old.seeds - seeds if old else ():
            self._wake(filter(self._waiting.__contains__, self._denials.forget_seed(seed)))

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
        self._denials.forget_shoot(key)  # one may have come after the Shoot had gone
        unanswered = self._unanswered.pop(key, ())
        if shoot and shoot.spec.seed_name in unanswered:
            self._reporter.placed(shoot, shoot.spec.seed_name)
        if shoot and self._needs_tidying(shoot):
            await self._reporter.clear(shoot)

    async def _schedule(self, shoot: ShootSummary, document: bytes) -> None:
        """Go from Seed to Seed while the API server denies them.

        A denial that does not speak of the Seed may be the Shoot's, and may pass. So the best Seed
        with one is asked again first, and only if it still refuses is one more tried.
        """
        key, denials, doubted = shoot.key, self._denials, False
        denied = denials.reasons(key, only_about_seeds=True)
        before = started = time.monotonic()
        while True:
            try:
                seed = self._choose(shoot, document, denied)
            except Refusal as refusal:
                # With none left, one is asked again, and then all whose denials are stale.
                if (seed := denials.oldest(key, refusal.denied_seeds, before)) is None:
                    await self._fail(shoot, str(refusal))
            if seed is None or (denial := await self._offer(shoot, document, seed)) is None:
                return
            is_first = denials.add(key, seed, denial)
            denied, before = denials.reasons(key), started - STALE_SECONDS
            if not denial.is_about_seed:
                if is_first:
                    self._loop.queue.add_after(key, _NEXT_SEED_SECONDS)
                if is_first or doubted:
                    await self._fail(shoot, f"it could not be bound: {by_seed(denied)}")
                doubted = True
            elif is_first:
                self._reporter.warn(shoot, f'seed "{seed}" is passed over: {denial.reason}')
            await wait_whole(*self._context.manager.informers.all())
            if self._shoots.store.get(key) is not shoot:
                self._retry_soon(key)
                raise Unfinished("it changed while a binding was being refused")

    def _choose(self, shoot: ShootSummary, document: bytes, denied: dict[str, str]) -> str | None:
        self._full_seeds.pop(shoot.key, None)
        held = self._loads.seeds_of(shoot.key) - shoot.seeds
        try:
            return choose_seed(document, self._garden, self._loads.counts, held, denied=denied)
        except Refusal as refusal:
            if refusal.full_seeds:
                self._full_seeds[shoot.key] = refusal.full_seeds
            raise

    async def _offer(self, shoot: ShootSummary, document: bytes, seed: str) -> Denial | None:
        """Bind, or return a denial. Any other failure ends the attempt."""
        try:
            await self._bind(shoot, document, seed)
        except KubeError as error:
            if denial := denial_of(error, shoot.metadata.name, seed, time.monotonic()):
                return denial
            if isinstance(error, ApiError) and not isinstance(error, Conflict | NotFound):
                await self._fail(shoot, f'it could not be bound to seed "{seed}": {error}')
            self._retry_soon(shoot.key)
            raise
        return None

    async def _bind(self, shoot: ShootSummary, document: bytes, seed: str) -> None:
        key, counted = shoot.key, self._loads.seeds_of(shoot.key)
        self._count(key, counted | {seed})
        self._sent[key] = shoot.metadata.resource_version
        try:
            await self._binder.bind(document, seed)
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
