"""One simulated kubelet for all of a sandbox's nodes."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self

import msgspec
import structlog
from msgspec.structs import replace

from moorage.api.meta import Kind
from moorage.api.node import NODE, Node
from moorage.api.pod import Pod, PodSpec, PodStatus
from moorage.kube.client import Client, PatchType
from moorage.kube.errors import ApiError, Conflict, KubeError, NotFound
from moorage.kube.informer import Informer
from moorage.sandbox import pod_status
from moorage.sandbox.admission import NodeLedger, Rejection

RUN_SECONDS_ANNOTATION = "moorage.sandbox/run-seconds"

_WRITES_IN_FLIGHT = 16
_RETRY_SECONDS = 0.5

log = structlog.get_logger()


class _Spec(PodSpec, frozen=True):
    restart_policy: str = "Always"


class _Pod(Pod, frozen=True):
    spec: _Spec = msgspec.field(default_factory=_Spec)


_POD = Kind("v1", "Pod", "pods", _Pod)


class SimulatedKubelet:
    """Runs and resizes bound pods, ends those of jobs, and finishes deletions, within `async with`.

    A pod whose restartPolicy is not Always succeeds after `job_seconds`. A deleted pod goes at
    once. With `admission`, a pod that does not fit its node fails instead of running, and
    `rejections` counts those by reason.
    """

    def __init__(
        self,
        client: Client,
        *,
        job_seconds: float = 30,
        admission: bool = True,
    ) -> None:
        self.rejections: Counter[str] = Counter()
        self._client = client
        self._job_seconds = job_seconds
        self._admission = admission
        self._nodes = Informer(client, NODE)
        self._pods = Informer(client, _POD, field_selector="spec.nodeName!=")
        self._ledger = NodeLedger()
        self._writes = asyncio.Semaphore(_WRITES_IN_FLIGHT)
        # By uid: what is being done for each pod, and the pods whose node is not known yet.
        self._lives: dict[str, asyncio.Task[None]] = {}
        self._running: set[str] = set()
        self._leaving: set[str] = set()
        self._homeless: dict[str, _Pod] = {}
        self._awaiting_room: dict[str, dict[str, _Pod]] = {}  # resizes, by node and then by uid

    async def __aenter__(self) -> Self:
        self._main = asyncio.create_task(self._run())
        self._ready = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([self._main, self._ready], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._main.cancel()
            raise
        self.check()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._main.cancel()
        await asyncio.wait([self._main])
        self.check()

    def check(self) -> None:
        """Raise whatever stopped the kubelet, if anything has."""
        if self._main.done() and not self._main.cancelled():
            self._main.result()

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            for informer in (self._nodes, self._pods):
                self._tasks.create_task(informer.run())
                await informer.wait_synced()
            # Pods that already run keep their room against those that have yet to start.
            for pod in self._pods.store.values():
                if pod.status.phase == "Running":
                    self._on_pod(None, pod)
            self._pods.subscribe(self._on_pod)
            self._nodes.subscribe(self._on_node)
            self._ready.set_result(None)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old is None and new is not None:
            for pod in [pod for pod in self._homeless.values() if pod.spec.node_name == new.key]:
                self._on_pod(None, pod)

    def _on_pod(self, old: _Pod | None, new: _Pod | None) -> None:
        """Decide in the watch's order, so that room is free exactly when a scheduler sees it so."""
        if new is None:
            assert old is not None
            self._forget(old)
            return
        uid = new.metadata.uid
        self._homeless.pop(uid, None)
        self._awaiting_room.get(new.spec.node_name, {}).pop(uid, None)
        node = self._nodes.store.get(new.spec.node_name)
        if new.finished:
            self._release(new)
        if node is None:
            self._homeless[uid] = new
        elif new.metadata.deletion_timestamp:
            if uid not in self._leaving:
                self._leaving.add(uid)
                self._begin(new, self._terminate(new))
        elif not new.finished:
            self._admit(new, node)

    def _admit(self, pod: _Pod, node: Node) -> None:
        uid = pod.metadata.uid
        if uid not in self._lives:
            checked = self._admission and pod.status.phase != "Running"
            if checked and (rejection := self._ledger.rejection(pod, node)):
                self.rejections[rejection.reason] += 1
                self._begin(pod, self._reject(pod, rejection))
                return
            self._running.add(uid)
            self._begin(pod, self._live(pod))
            self._ledger.admit(pod)
        if uid in self._running and pod_status.is_resizing(pod):
            self._resize(pod, node)
        elif uid in self._running:
            self._ledger.admit(pod)

    def _resize(self, pod: _Pod, node: Node) -> None:
        resized = replace(pod, status=PodStatus())  # so that only its spec counts
        obstacle = self._ledger.resize_obstacle(resized, node) if self._admission else None
        if obstacle:
            self._awaiting_room.setdefault(node.key, {})[pod.metadata.uid] = pod
            patch = pod_status.resize_pending(pod, obstacle, time.time())
        else:
            self._ledger.admit(resized)
            patch = pod_status.resized(pod)
            self._retry_resizes(node.key)
        if patch:
            self._tasks.create_task(self._report(pod, patch))

    def _retry_resizes(self, node_name: str) -> None:
        for pod in self._awaiting_room.pop(node_name, {}).values():
            self._on_pod(None, pod)

    def _release(self, pod: _Pod) -> None:
        self._ledger.release(pod)
        self._awaiting_room.get(pod.spec.node_name, {}).pop(pod.metadata.uid, None)
        self._retry_resizes(pod.spec.node_name)
        self._running.discard(pod.metadata.uid)
        if pod.metadata.uid not in self._leaving:
            self._cancel(pod)

    def _forget(self, pod: _Pod) -> None:
        self._leaving.discard(pod.metadata.uid)
        self._homeless.pop(pod.metadata.uid, None)
        self._release(pod)

    def _begin(self, pod: _Pod, life: Coroutine[Any, Any, None]) -> None:
        self._cancel(pod)
        self._lives[pod.metadata.uid] = self._tasks.create_task(life)

    def _cancel(self, pod: _Pod) -> None:
        if life := self._lives.pop(pod.metadata.uid, None):
            life.cancel()

    async def _reject(self, pod: _Pod, rejection: Rejection) -> None:
        await self._report(pod, pod_status.rejected(pod, rejection))

    async def _live(self, pod: _Pod) -> None:
        if pod.status.phase != "Running":
            await self._report(pod, pod_status.running(pod, time.time()))
        if pod.spec.restart_policy != "Always":
            await asyncio.sleep(self._run_seconds(pod))
            await self._report(pod, pod_status.ended(pod, time.time(), succeeded=True))

    async def _terminate(self, pod: _Pod) -> None:
        meta = pod.metadata
        if meta.finalizers and not pod.finished:
            # The object stays for now, and its owner waits to see it end.
            await self._report(pod, pod_status.ended(pod, time.time(), succeeded=False))
        await self._write(
            pod,
            lambda: self._client.delete(
                _POD, meta.name, meta.namespace, uid=meta.uid, grace_seconds=0
            ),
        )

    def _run_seconds(self, pod: _Pod) -> float:
        text = pod.metadata.annotations.get(RUN_SECONDS_ANNOTATION)
        if text is None:
            return self._job_seconds
        with contextlib.suppress(ValueError):
            if 0 <= float(text) < math.inf:
                return float(text)
        log.warning("Not a number of seconds", pod=pod.key, annotation=RUN_SECONDS_ANNOTATION)
        return self._job_seconds

    async def _report(self, pod: _Pod, patch: pod_status.Patch | list[pod_status.Patch]) -> None:
        meta = pod.metadata
        kind: PatchType = "json" if isinstance(patch, list) else "strategic"
        await self._write(
            pod,
            lambda: self._client.patch(
                _POD, meta.name, patch, meta.namespace, subresource="status", patch_type=kind
            ),
        )

    async def _write(self, pod: _Pod, send: Callable[[], Awaitable[object]]) -> None:
        """Keep trying through outages, but not against a refusal."""
        while True:
            try:
                async with self._writes:
                    await send()
            except (NotFound, Conflict):
                return  # the pod has gone, or another has its name
            except KubeError as error:
                if isinstance(error, ApiError) and error.code in (400, 422):
                    log.warning("A kubelet's write was refused", pod=pod.key, error=str(error))
                    return
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return
