"""One life of a scheduler: a cold start with a pod waiting, then a steady flow of pods."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import quantiles
from typing import Any

from bench.checker import violations
from bench.contenders import start_scheduler
from bench.measure import Meter, wait_for
from bench.observer import NARROW_POD
from bench.pacing import Work, meanwhile, steadily
from bench.scenarios.large_cluster import pods
from bench.scenarios.large_cluster.building import (
    CONTROLLER_MANAGER,
    KUBELET,
    patch_status,
    report_running,
)
from bench.scenarios.large_cluster.layout import Layout, Replica, by_node
from bench.scenarios.large_cluster.nodes import heartbeat
from bench.workload import Manifest, name_of
from moorage.api.decode import decode
from moorage.api.meta import Object
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.reflector import Reflector, Timing
from moorage.kube.store import Store
from moorage.sandbox.clients import connect, for_each
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import Process

PODS_PER_SECOND = 50
NODE_REPORT_SECONDS = 300  # a kubelet's default, when nothing has changed
READINESS_CHANGE_SECONDS = 7200  # for each running pod

_MARK = "bench.example/newcomer"
_KUBELETS_AT_ONCE = 8
_HASTY = Timing(first_backoff=0.01, longest_backoff=0.1)  # a pause would count as latency


@dataclass(frozen=True)
class Run:
    contender: str
    nodes: int
    first_binding_seconds: float  # from the start of the process
    start_cpu_seconds: float
    start_api_server_cpu_seconds: float
    waits: Sequence[float]  # from sending each pod to seeing it bound
    steady_cpu_seconds: float
    peak_bytes: int
    violations: Sequence[str]
    timeouts: int = 0  # of the kubelets' writes, on an overloaded API server

    def wait(self, percentile: int) -> float:
        return quantiles(self.waits, n=100, method="inclusive")[percentile - 1]


class Stage:
    """Plays the controllers and the kubelets, the same way for each contender."""

    def __init__(
        self,
        sandbox: Sandbox,
        layout: Layout,
        nodes: Sequence[Manifest],
        newcomers: Sequence[Replica],
        clients: tuple[Client, Client],
    ) -> None:
        self._sandbox, self._layout, self._nodes = sandbox, layout, nodes
        self._newcomers = {replica.name: replica for replica in newcomers}
        self._manager, self._kubelet = clients
        self._sent_at: dict[str, float] = {}
        self._bound_at: dict[str, float] = {}
        self._placements: dict[str, str] = {}
        self._timeouts = 0
        self._to_start: asyncio.Queue[Replica] = asyncio.Queue()
        self._reporting = itertools.cycle(layout.nodes)
        # Each loses its readiness and regains it. The step spreads them over the Deployments.
        self._wavering = itertools.cycle(itertools.product(layout.residents[::97], (False, True)))

    async def measure(self, contender: str) -> Run:
        """Raises `SandboxFailed` if the contender exits or stalls."""
        first, *flow = self._newcomers.values()
        since = decode(await self._create(first), Object).metadata.resource_version
        meter = Meter(self._sandbox, partial(start_scheduler, name=contender))
        try:
            async with meanwhile(self._follow(since)):
                await wait_for(self._bound_at.__len__, 1, "bindings", meter.process)
                started = meter.sample()
                await self._flow(flow, meter.process)
                end = meter.sample()
        finally:
            meter.process.kill()
        return Run(
            contender=contender,
            nodes=len(self._nodes),
            first_binding_seconds=self._bound_at[first.name] - meter.started,
            start_cpu_seconds=started.cpu_seconds,
            start_api_server_cpu_seconds=started.api_server_cpu_seconds,
            waits=[self._bound_at[each.name] - self._sent_at[each.name] for each in flow],
            steady_cpu_seconds=end.cpu_seconds - started.cpu_seconds,
            peak_bytes=end.peak_bytes,
            violations=self._violations(),
            timeouts=self._timeouts,
        )

    async def clear(self) -> None:
        """Remove the newcomers, so that the next contender finds the same cluster."""

        async def delete(name: str) -> None:
            namespace = self._newcomers[name].app.namespace
            await self._manager.delete(POD, name, namespace, grace_seconds=0)

        await for_each(self._sent_at, delete)
        for record in (self._sent_at, self._bound_at, self._placements):
            record.clear()
        self._timeouts = 0

    async def _flow(self, flow: Sequence[Replica], scheduler: Process) -> None:
        due = iter(flow)

        async def create_next() -> None:
            if replica := next(due, None):
                await self._create(replica)

        async with (
            meanwhile(for_each(range(_KUBELETS_AT_ONCE), lambda _: self._start_pods())),
            steadily(len(self._nodes) / NODE_REPORT_SECONDS, self._report_node),
            steadily(len(self._layout.residents) / READINESS_CHANGE_SECONDS, self._waver),
            steadily(PODS_PER_SECOND, create_next),
        ):
            await wait_for(self._bound_at.__len__, len(self._newcomers), "bindings", scheduler)
            await self._to_start.join()

    async def _create(self, replica: Replica) -> bytes:
        manifest = pods.pod(replica, {_MARK: "true"})
        self._sent_at[replica.name] = time.monotonic()
        return await self._manager.create(POD, manifest, replica.app.namespace)

    async def _follow(self, since: str) -> None:
        """Not an informer, since its list would have the API server read every pod from etcd."""
        store: Store[Any] = Store()
        store.subscribe(self._seen)
        reflector = Reflector(self._manager, NARROW_POD, store, _HASTY)
        reflector.selectors, reflector.version = {"labelSelector": _MARK}, since
        await reflector.run()

    def _seen(self, _: Any, pod: Any) -> None:
        if pod and pod.spec.node_name and pod.metadata.name not in self._bound_at:
            name, node = pod.metadata.name, pod.spec.node_name
            self._bound_at[name], self._placements[name] = time.monotonic(), node
            address = self._layout.host_ips[node]
            self._to_start.put_nowait(replace(self._newcomers[name], node=node, host_ip=address))

    async def _start_pods(self) -> None:
        while True:
            await self._try(report_running(self._kubelet, await self._to_start.get()))
            self._to_start.task_done()

    async def _report_node(self) -> None:
        patch = heartbeat(time.time())
        await self._try(patch_status(self._kubelet, NODE, next(self._reporting), patch))

    async def _waver(self) -> None:
        replica, ready = next(self._wavering)
        patch = pods.readiness(ready, time.time())
        await self._try(
            patch_status(self._kubelet, POD, replica.name, patch, replica.app.namespace)
        )

    async def _try(self, write: Work) -> None:
        try:
            await write
        except KubeError as error:
            if not error.may_have_committed:
                raise
            self._timeouts += 1

    def _violations(self) -> list[str]:
        tenants, chosen = by_node(self._layout.residents), set(self._placements.values())
        neighbours = [replica for node in chosen for replica in tenants[node]]
        return violations(
            [node for node in self._nodes if name_of(node) in chosen],
            [pods.pod(replica) for replica in (*neighbours, *self._newcomers.values())],
            {replica.name: replica.node for replica in neighbours} | self._placements,
        )


@asynccontextmanager
async def set_stage(
    sandbox: Sandbox, layout: Layout, nodes: Sequence[Manifest], seconds: int
) -> AsyncIterator[Stage]:
    """Pods will flow for `seconds`."""
    newcomers = layout.newcomers(1 + seconds * PODS_PER_SECOND)
    async with (
        connect(sandbox.kubeconfig, CONTROLLER_MANAGER) as manager,
        connect(sandbox.kubeconfig, KUBELET) as kubelet,
    ):
        yield Stage(sandbox, layout, nodes, newcomers, (manager, kubelet))
