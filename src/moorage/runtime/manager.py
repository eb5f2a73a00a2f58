"""The one owner of a process's parts, which starts and stops them in order."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from typing import Protocol, runtime_checkable

import structlog

from moorage import __version__
from moorage.api.versions import NEWEST, Features, ServerVersion
from moorage.errors import UserError
from moorage.kube.informer import Informers
from moorage.runtime.clients import Clients
from moorage.runtime.discovered import DiscoveredInformers
from moorage.runtime.election import Elector
from moorage.runtime.event_api import EventApi
from moorage.runtime.events import EventRecorder
from moorage.runtime.health import Health
from moorage.runtime.metrics import ControllerMetrics, new_registry
from moorage.runtime.rights import Rights
from moorage.runtime.server_version import Rules, announce, wait_for_other_rules
from moorage.runtime.serving.access import Access
from moorage.runtime.serving.server import Handler, Server
from moorage.runtime.settings import (
    ClientSettings,
    Endpoint,
    LeaderElectionSettings,
    ServingSettings,
)
from moorage.runtime.tasks import Supervisor, TaskDied, cancel

# Python's own 700 is less than what one burst of bindings keeps alive, so it would sweep in vain.
_ALLOCATIONS_PER_COLLECTION = 20_000

log = structlog.get_logger()


class Component(Protocol):
    """A scheduler or a controller. It asks for its informers when it is built."""

    async def lead(self, stopping: asyncio.Event) -> None:
        """Do the work, on caches that are up to date.

        Once `stopping` is set, finish the writes in flight and return. Returning any earlier, or
        raising, ends the process. If the Lease is lost this is cancelled.
        """


@runtime_checkable
class KeepsWarm(Protocol):
    """What a component may also be, so that a standby is ready to take over."""

    async def keep_warm(self) -> None:
        """Run on every replica from when the informers start until cancelled. Write nothing."""


class Manager:
    """Build it, build components on it and `add` them, then `run` it once."""

    # Together with releasing the Lease, these fit in a pod's usual 30 s of grace.
    stop_seconds = 15.0
    flush_seconds = 5.0

    def __init__(
        self,
        component: str,
        *,
        client: ClientSettings = ClientSettings(),  # noqa: B008 - these structs are frozen
        election: LeaderElectionSettings = LeaderElectionSettings(enabled=False),  # noqa: B008
        work: Sequence[str] = (),
        serving: ServingSettings = ServingSettings(),  # noqa: B008
        dry_run: bool = False,
        configz: object = None,
        event_api: EventApi = "events.k8s.io/v1",
        rules: Rules = lambda server: Features.of(server or NEWEST),
    ) -> None:
        """`component` is the name in User-Agents and events. `/configz` shows `configz`."""
        self.component = component
        self.registry = new_registry()
        self.controller_metrics = ControllerMetrics(self.registry)
        self.health = Health()
        self.leading = asyncio.Event()  # set when the components have been told to lead
        self._clients = Clients(component, client, self.registry, dry_run)
        self._elector = None
        if election.enabled and dry_run:
            log.info("Dry run: leaving the Lease to the replicas that do the work")
        elif election.enabled:
            self._elector = Elector(
                election, self._clients.for_election(), self.registry, work=work
            )
            self.health.add("lease", self._elector.obstacle, "readyz")
            self.health.add("leaderElection", self._elector.overstayed, "healthz")
        guard = self._elector.guard if self._elector else None
        self.client = self._clients.for_work("main", guard)
        self.informers = Informers(self.client)
        self.events = EventRecorder(
            self._clients.for_work("events", guard), component, self.registry, api=event_api
        )
        self.once_connected: list[Callable[[], object]] = []  # these build what needs `features`
        self.before_leading: list[Callable[[], Awaitable[None]]] = []  # with the Lease held
        self._rules = rules
        self._kubernetes: ServerVersion | None = None
        self._outdated = ""  # why it stops by itself
        self._serving = serving
        self._server = Server(component, self.health, self.registry, configz or {})
        self._components: dict[str, Component] = {}
        self._tasks = Supervisor()
        self.discovered = DiscoveredInformers(self.client, self._tasks)
        self._renewing: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()
        self._delay_caches = self._elector is not None and election.delay_cache_until_active
        self.health.add("informer-sync", self._unsynced, "readyz")
        self.rights = Rights(self.health, self.informers, partial(self._clients.for_reviews, ""))
        self.health.add("shutdown", self._shutting_down, "readyz")

    @cached_property
    def features(self) -> Features:
        """The rules on this server. A process that asks stops when an upgrade changes them."""
        assert self._kubernetes is not None, "ask in a function of once_connected"
        features = self._rules(self._kubernetes.release)
        announce(features, self._kubernetes)
        following = self._stop_for_other_rules(features)
        self._tasks.start("the check of the server's version", following, ends_on=self._stopping)
        return features

    def add(self, name: str, component: Component) -> None:
        if self._components.setdefault(name, component) is not component:
            raise ValueError(f"two components are called {name}")

    def add_route(
        self, path: str, handler: Handler, *, beside: Endpoint = "configz", private: bool = False
    ) -> None:
        """Serve GET `path` wherever the endpoint `beside` is served, under the same rules.

        A `private` one is left off the open ports.
        """
        self._server.add_route(beside, path, handler, private=private)

    def before_metrics(self, wait: Callable[[], Awaitable[None]]) -> None:
        """Have each scrape wait for this, so that it reads nothing half done."""
        self._server.before_metrics.append(wait)

    def stop(self) -> None:
        """Ask `run` to finish the writes in flight, release the Lease and return."""
        self._stopping.set()

    async def run(self) -> None:
        """Run until `stop`. Every other end is a `UserError` that says why."""
        try:
            await self._tasks.wait(self._get_ready(), unless=self._stopping)
            if not self._stopping.is_set():
                await self._lead()
            await self._stand_down()
            if self._outdated:
                raise UserError(self._outdated)
        finally:
            # After a failure the Lease is left to run out, as a write may still be on its way.
            await self._tasks.close()
            await self._server.close()
            await self._clients.close()

    async def _stop_for_other_rules(self, in_force: Features) -> None:
        due = await wait_for_other_rules(self.client, self._rules, in_force)
        self._outdated = (
            f"the API server's version has changed; stopped so as to be restarted with the rules "
            f"of Kubernetes {due.version} in place of those of {in_force.version}"
        )
        self.stop()

    async def _get_ready(self) -> None:
        self._kubernetes = await self.client.check_reachable()
        log.info(
            "Starting",
            component=self.component,
            version=__version__,
            server=self.client.connection.server,
            kubernetes=self._kubernetes.git_version,
        )
        for build in self.once_connected:
            build()
        await self._serve()
        self._tasks.start("the check of rights", self.rights.run())
        if not self._delay_caches:
            await self._fill_caches()
        if self._elector:
            await self._elector.acquire()
            self._renewing = self._tasks.start("leader election", self._elector.hold())
            self._announce(self._elector, "became leader")
        self._tasks.start("the event recorder", self.events.run())
        if self._delay_caches:
            await self._fill_caches()
        if self._elector:
            await self.informers.catch_up()  # to see all that the last leader wrote
        for prepare in self.before_leading:
            await prepare()

    async def _serve(self) -> None:
        access = None
        if any(listener.access == "authorized" for listener in self._serving.listeners):
            access = Access(self._serving, self._clients.for_reviews)
            await access.trust.load()
            self._tasks.start("the look-up of client CAs", access.trust.follow())
        for listener in self._serving.listeners:
            await self._server.listen(listener, access if listener.access == "authorized" else None)

    async def _fill_caches(self) -> None:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        self._tasks.start("the informers", self.informers.run())
        for name, component in self._components.items():
            if isinstance(component, KeepsWarm):
                self._tasks.start(name, component.keep_warm())
        await self.informers.wait_synced()
        gc.collect(0)  # a full sweep of 150,000 pods would put the first binding off by a second
        gc.freeze()  # most of what exists now lives long, so later collections skip it
        log.info("The caches are filled")

    async def _lead(self) -> None:
        leaders = [
            self._tasks.start(name, component.lead(self._stopping), ends_on=self._stopping)
            for name, component in self._components.items()
        ]
        self.leading.set()
        await self._tasks.wait(self._stopping.wait())
        log.info("Stopping")
        if leaders:
            await self._tasks.wait(asyncio.wait(leaders, timeout=self.stop_seconds))
        if late := [task.get_name() for task in leaders if not task.done()]:
            raise TaskDied(f"{' and '.join(late)} did not stop within {self.stop_seconds:g}s")

    async def _stand_down(self) -> None:
        if self._elector and self._renewing:
            self._announce(self._elector, "stopped leading")
        if self.leading.is_set() or self._renewing:
            await self._tasks.wait(self.events.flush(self.flush_seconds))
        if self._renewing:
            await cancel(self._renewing)
        if self._elector:
            await self._elector.release()

    def _announce(self, elector: Elector, change: str) -> None:
        note = f"{elector.identity} {change}"
        self.events.record(elector.reference, "Normal", "LeaderElection", "Electing", note)

    def _unsynced(self) -> str | None:
        if self._delay_caches and not self._renewing:
            return None
        waiting = [
            f"{informer.kind!r} ({informer.last_error or 'listing'})"
            for informer in self.informers.all()
            if not informer.settled
        ]
        return f"waiting for {', '.join(waiting)}" if waiting else None

    def _shutting_down(self) -> str | None:
        return "the process is stopping" if self._stopping.is_set() else None
