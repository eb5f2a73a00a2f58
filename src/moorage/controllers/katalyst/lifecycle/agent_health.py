"""Keeps reclaimed_cores pods off the nodes whose agent is down, since nothing restrains them."""

import asyncio
import time

import structlog

from moorage.api import selectors
from moorage.api.duration import seconds
from moorage.api.katalyst.nodes import CNR, CustomNodeResource
from moorage.api.katalyst.qos import QosSettings, qos_level
from moorage.api.node import NODE
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.controllers.context import Context
from moorage.controllers.katalyst.lifecycle import marks
from moorage.controllers.katalyst.lifecycle.agents import Agents, Down, must_pause
from moorage.controllers.katalyst.lifecycle.health_metrics import HealthMetrics
from moorage.controllers.katalyst.lifecycle.settings import AgentHealthSettings
from moorage.controllers.katalyst.lifecycle.turns import Turns
from moorage.controllers.katalyst.pods_by_node import PodsByNode
from moorage.controllers.katalyst.writes import checked
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.eviction import evict
from moorage.runtime.controller import Controller, Requeue
from moorage.runtime.tasks import every

log = structlog.get_logger()

TAINT, EVICT = "taint", "evict"
_NAME = "agent-health"


class AgentHealth:
    """Agents are sampled, not followed, so one that keeps crashing seldom seems to recover."""

    retry_seconds = 30.0  # between looks at an unhealthy node

    def __init__(self, context: Context, settings: AgentHealthSettings, qos: QosSettings) -> None:
        manager = context.manager
        self._client, self._settings, self._qos = manager.client, settings, qos
        self._share = context.choice.selector  # other processes may have the other nodes
        self._selector = self._share + selectors.parse(settings.node_selector)
        self._nodes, self._cnrs = manager.informers.of(NODE), manager.informers.of(CNR)
        manager.rights.require_any(self._cnrs)
        self._pods = context.shared(PodsByNode)
        self._pod_informer = manager.informers.of(POD, UNFINISHED)
        self._agents = Agents(settings)
        self._metrics = HealthMetrics(manager.registry, settings.agents)
        self._thresholds = {TAINT: settings.taint_threshold, EVICT: settings.evict_threshold}
        self._turns = {TAINT: Turns(settings.taint_qps), EVICT: Turns(settings.evict_qps)}
        self._unhealthy: set[str] = set()
        self._released: set[str] = set()  # to lose their marks: recovered, or no longer selected
        self._paused: set[str] = set()
        self._refused: set[str] = set()  # nodes whose last round of evictions left a pod
        self._work: Controller[str] = Controller(
            manager, _NAME, checked(context, self._reconcile, _NAME), workers=context.choice.workers
        )
        manager.add("the checks of agents", self)

    async def lead(self, stopping: asyncio.Event) -> None:
        await every(seconds(self._settings.check_period), self._check, until=stopping)

    def _check(self) -> None:
        nodes = {
            name: self._agents.down(self._pods.of(name))
            for name in self._nodes.store
            if self._matches(name, self._selector)
        }
        cnrs = [cnr for name, cnr in self._cnrs.store.items() if self._matches(name, self._share)]
        marked = {cnr.key for cnr in cnrs if marks.condition_of(cnr)}
        tainted = {cnr.key for cnr in cnrs if cnr.key in nodes and marks.is_tainted(cnr)}
        # Unhealthy until all its agents are ready. The condition carries that over a restart.
        before = self._unhealthy
        suspects = self._agents.overdue(nodes, time.monotonic()) | before | marked
        self._unhealthy = {name for name in suspects if nodes.get(name)}
        self._released = {name for name in marked | tainted | before if not nodes.get(name)}
        self._refused &= self._unhealthy
        self._set_brakes(len(nodes))
        self._metrics.show_agents(nodes)
        for name in sorted(self._unhealthy - before):
            log.warning("A node's agent is down", node=name, agents=nodes[name])
        if not self._settings.dry_run:
            for name in sorted(self._unhealthy | self._released):
                self._work.queue.add(name)

    def _matches(self, name: str, selector: selectors.Selector) -> bool:
        node = self._nodes.store.get(name)
        return node is not None and selectors.matches(selector, node.metadata.labels)

    def _set_brakes(self, nodes: int) -> None:
        count, thresholds = len(self._unhealthy), self._thresholds
        paused = {action for action, share in thresholds.items() if must_pause(count, nodes, share)}
        for action in sorted(paused - self._paused):
            log.warning("Too many agents are down; pausing", action=action, nodes=count, of=nodes)
        self._paused = paused
        self._metrics.show_brakes(thresholds, paused)

    async def _reconcile(self, name: str) -> Requeue | None:
        await self._pod_informer.recover()
        if self._pod_informer.may_be_behind:  # the agent could be back, unseen
            return Requeue(self.retry_seconds)
        cnr = self._cnrs.store.get(name)
        # Since the last check, the node may have left the selection, or its agent be back.
        if name in self._unhealthy and not self._matches(name, self._selector):
            self._unhealthy.remove(name)
            self._released.add(name)
        down = self._agents.down(self._pods.of(name)) if name in self._unhealthy else {}
        if cnr and down:
            waits = [await self._taint(cnr), await self._clear(cnr, down)]
            return Requeue(min(filter(None, [*waits, self.retry_seconds])))
        for turns in self._turns.values():
            turns.leave(name)
        if cnr and name in self._released:
            if marks.is_tainted(cnr):
                await self._write_taint(name, tainted=False)
            if marks.condition_of(cnr):
                await marks.write_condition(self._client, name, None)
        return None

    async def _taint(self, cnr: CustomNodeResource) -> float:
        """Return the wait for this node's turn, if any."""
        if marks.is_tainted(cnr) or TAINT in self._paused or not self._settings.taint_qps:
            self._turns[TAINT].leave(cnr.key)
            return 0
        wait = self._turns[TAINT].wait(cnr.key)
        if not wait:
            await self._write_taint(cnr.key, tainted=True)
        return wait

    async def _write_taint(self, name: str, *, tainted: bool) -> None:
        count = self._metrics.tainted if tainted else self._metrics.untainted
        try:
            written = await marks.write_taint(self._client, name, tainted=tainted)
        except KubeError:
            count.labels("failed", name).inc()
            raise
        if written and not self._client.dry_run:
            log.info("Tainted a CNR" if tainted else "Removed a CNR's taint", node=name)
            count.labels("success", name).inc()

    async def _clear(self, cnr: CustomNodeResource, down: Down) -> float:
        """Evict the node's reclaimed pods, or say why not. Return the wait for its turn, if any."""
        name = cnr.key
        pods = sorted(filter(self._must_go, self._pods.of(name)), key=lambda pod: pod.key)
        wait = 0.0
        hindrance = self._hindrance(pods)
        if not hindrance and not await self._is_tainted_now(name):
            hindrance = "NotTainted"
        if hindrance:
            self._turns[EVICT].leave(name)
        elif not (wait := self._turns[EVICT].wait(name)):
            pods = [pod for pod in pods if not await self._evict(pod)]
            self._refused.discard(name)
            if pods:
                self._refused.add(name)
        going: marks.Reason = "EvictionRefused" if name in self._refused else "Evicting"
        reason = hindrance or self._hindrance(pods) or going
        condition = marks.new_condition(down, reason, [pod.key for pod in pods])
        if condition != marks.condition_of(cnr):
            await marks.write_condition(self._client, name, condition)
        return wait

    async def _is_tainted_now(self, name: str) -> bool:
        """The cache may not show a taint that was just written, or just removed."""
        return self._client.dry_run or marks.is_tainted(await self._client.get(CNR, name))

    def _hindrance(self, pods: list[Pod]) -> marks.Reason | None:
        if not pods:
            return "NoReclaimedPods"
        if not (self._settings.evict and self._settings.evict_qps):
            return "EvictionOff"
        return "Paused" if EVICT in self._paused else None

    def _must_go(self, pod: Pod) -> bool:
        reclaimed = qos_level(pod.metadata.annotations, self._qos) == "reclaimed_cores"
        return reclaimed and not pod.metadata.deletion_timestamp

    async def _evict(self, pod: Pod) -> bool:
        """Say whether the pod is leaving or gone. One refusal spares no other pod."""
        node = pod.spec.node_name
        try:
            evicted = await evict(self._client, pod)
        except ApiError as error:
            log.warning("Could not evict a reclaimed pod", pod=pod.key, node=node, err=str(error))
            self._metrics.evicted.labels("failed", node).inc()
            return False
        if evicted and not self._client.dry_run:
            log.info("Evicted a reclaimed pod", pod=pod.key, node=node)
            self._metrics.evicted.labels("success", node).inc()
        return True
