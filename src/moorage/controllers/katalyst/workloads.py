"""The workloads that a controller watches, and their pods."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import structlog

from moorage.api.katalyst.targets import WorkloadKey, parse_resource
from moorage.api.meta import Kind
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.api.selectors import SelectorError
from moorage.api.workloads import DAEMON_SET, DEPLOYMENT, REPLICA_SET, STATEFUL_SET, Workload
from moorage.controllers.context import Context
from moorage.controllers.katalyst.membership import Membership
from moorage.controllers.katalyst.needs import Needs
from moorage.kube import discovery
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer
from moorage.runtime.manager import Manager

Handler = Callable[[WorkloadKey, Workload | None, Workload | None], None]

POLL_SECONDS = 5.0

_BUILT_IN = {
    (kind.api_version, kind.plural): kind
    for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET)
}

log = structlog.get_logger()


@dataclass
class _Source:
    """One resource. It has no informer until the cluster serves it."""

    api_version: str
    plural: str
    informer: Informer[Workload] | None = None
    absent: bool = False  # as far as discovery knows
    problem: str = ""  # why it has no informer; empty until discovery has been tried
    handlers: list[Handler] = field(default_factory=list)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def trouble(self) -> str:
        """Why it cannot be watched just now."""
        if self.informer is None:
            return self.problem
        return self.informer.last_error if self.informer.served else "its CRD is gone"


class _Cache:
    """What the `Workloads` of all controllers share."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._sources: dict[tuple[str, str], _Source] = {}
        self.reporters: list[Callable[[], None]] = []
        pods = manager.informers.of(POD, UNFINISHED)
        self.membership = Membership(pods.store)
        pods.subscribe(self.membership.pod_changed)
        manager.add("the discovery of workloads", self)

    def source(self, context: Context, name: str) -> _Source:
        resource = parse_resource(name)
        if resource not in self._sources:
            self._sources[resource] = source = _Source(*resource)
            if resource in _BUILT_IN:
                self._follow(source, context.optional.of(_BUILT_IN[resource]))
        return self._sources[resource]

    async def keep_warm(self) -> None:
        while True:
            for source in self._sources.values():
                if source.informer is None:
                    await self._discover(source)
            for report in self.reporters:
                report()
            await asyncio.sleep(POLL_SECONDS)

    async def lead(self, stopping: asyncio.Event) -> None:
        await stopping.wait()

    async def _discover(self, source: _Source) -> None:
        manager = self._manager
        try:
            served = await discovery.resources(manager.client, source.api_version)
            found = served.get(source.plural)
            if found and found.namespaced:
                if informer := await manager.discovered.of(
                    source.api_version, found.kind, Workload
                ):
                    self._follow(source, informer)
                return
        except KubeError as error:
            source.problem = f"cannot tell whether it is served: {error}"
            return
        source.absent = True
        source.problem = "it is not namespaced" if found else "the cluster does not serve it"

    def _follow(self, source: _Source, informer: Informer[Workload]) -> None:
        def changed(old: Workload | None, new: Workload | None) -> None:
            either = new or old
            assert either is not None
            key = _key(informer.kind, either)
            if not (old and new) or _selection(old) != _selection(new):
                try:
                    self.membership.set_workload(key, new)
                except SelectorError as error:
                    log.warning("A workload's selector is bad", workload=str(key), err=str(error))
            for handler in source.handlers:
                handler(key, old, new)

        source.informer = informer
        informer.subscribe(changed)


class Workloads:
    """One controller's view of the resources that it names as `resource.version.group`.

    Make it before subscribing to pods, so that the index hears of each pod first.
    """

    def __init__(self, context: Context, resources: Iterable[str], needs: Needs) -> None:
        cache = context.shared(_Cache)
        cache.reporters.append(self._report)
        self._membership, self.needs = cache.membership, needs
        self._sources = {name: cache.source(context, name) for name in resources}
        needs.any_of(lambda: filter(None, (source.informer for source in self._sources.values())))
        if not self._sources:
            fix = "list some in its args.resources, or in --dynamic-resources and its own flags"
            needs.lack("kinds of workload to watch", fix)

    def subscribe(self, handler: Handler) -> None:
        """Call `handler(key, old, new)` for each change, status included. Ask while building."""
        for source in self._sources.values():
            source.handlers.append(handler)

    def __iter__(self) -> Iterator[WorkloadKey]:
        for source in self._sources.values():
            if informer := source.informer:
                yield from (_key(informer.kind, each) for each in informer.store.values())

    def get(self, key: WorkloadKey) -> Workload | None:
        informer = self._informer(key)
        return informer.store.get(f"{key.namespace}/{key.name}") if informer else None

    def kind(self, key: WorkloadKey) -> Kind[Workload] | None:
        """None if this controller does not watch that kind, or not yet."""
        informer = self._informer(key)
        return informer.kind if informer else None

    def loading(self, key: WorkloadKey) -> bool:
        """While this holds, a workload that `get` does not find may exist all the same."""
        if informer := self._informer(key):
            return not informer.synced
        return any(
            source.group == key.group and not source.informer and not source.absent
            for source in self._sources.values()
        )

    @property
    def answered(self) -> bool:
        """Whether each resource has been listed, or has been tried in vain."""
        return all(
            (source.informer and source.informer.synced) or source.trouble
            for source in self._sources.values()
        )

    def pods(self, key: WorkloadKey) -> list[Pod]:
        """The workload's pods that have not finished, by name. All are in its namespace."""
        return self._membership.pods(key)

    def of_pod(self, pod: Pod) -> list[WorkloadKey]:
        """The watched workloads that select the pod, finished or not."""
        return [key for key in self._membership.workloads_of(pod) if self._informer(key)]

    def _report(self) -> None:
        for name, source in self._sources.items():
            if source.trouble:
                self.needs.lack(f"the workloads {name}", source.trouble)
            else:
                self.needs.have(f"the workloads {name}")

    def _informer(self, key: WorkloadKey) -> Informer[Workload] | None:
        for source in self._sources.values():
            informer = source.informer
            if informer and informer.kind.name == key.kind and source.group == key.group:
                return informer
        return None


def _key(kind: Kind[Any], workload: Workload) -> WorkloadKey:
    return WorkloadKey(kind.group, kind.name, workload.metadata.namespace, workload.metadata.name)


def _selection(workload: Workload) -> object:
    return workload.spec.selector, workload.metadata.annotations
