"""Tasks, nodes, jobs and queues under the field names that Volcano's extenders decode."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from moorage.api.amounts import beyond, sum_of
from moorage.api.meta import ObjectMeta
from moorage.api.requests import CPU, MEMORY, PODS, allocatable_amounts
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.api.volcano import is_preemptable
from moorage.engine import PodInfo
from moorage.engine.engine import Engine
from moorage.plugins.volcano.framework.job import Job, JobQueue, is_best_effort, may_be_victim
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.nodes.tdm.zones import ZONE
from moorage.plugins.volcano.ordering.hierarchy.tree import PATH, WEIGHTS
from moorage.plugins.volcano.ordering.priority import task_priority
from moorage.runtime.engine_lock import EngineLock
from moorage.scheduler.extenders.extender import RawLookup

T = TypeVar("T")
Json = dict[str, Any]

_PENDING, _ALLOCATED, _BINDING, _BOUND, _RUNNING, _RELEASING = 1, 2, 8, 16, 32, 64
_READY, _NOT_READY = 1, 2
_SLICE_SECONDS = 0.01


class Wire:
    def __init__(self, engine: Engine, raw_pod: RawLookup, raw_node: RawLookup) -> None:
        self._engine = engine
        self.lock = engine.cluster.shared(EngineLock)  # to be free before anything is described
        self._cluster = engine.cluster
        self._jobs = engine.cluster.index(Jobs)
        self._raw_pod = raw_pod
        self._raw_node = raw_node

    def task(self, pod: PodInfo, planned_node: str = "") -> Json:
        """`planned_node` is the node that a plan has in mind for it."""
        meta, shape, row = pod.pod.metadata, pod.shape, self._cluster.pod_rows.get(pod.uid)
        raw, requests = self._raw_pod(pod.key), _resource(shape.requests)
        return {
            "UID": pod.uid,
            "Job": job.name if (job := self._jobs.of(pod)) else "",
            "Name": meta.name,
            "Namespace": meta.namespace,
            "Resreq": requests,
            "InitResreq": requests,
            "NodeName": planned_node if row is None else self._cluster.names[row],
            "Status": (_ALLOCATED if planned_node else _PENDING)
            if row is None
            else self._status(pod),
            "Priority": task_priority(shape),
            "Preemptable": may_be_victim(shape),
            "BestEffort": is_best_effort(shape),
            "RevocableZone": meta.annotations.get(ZONE, ""),
            "Pod": msgspec.Raw(raw) if raw else pod.pod,
        }

    def node(self, name: str, without: Collection[str] = ()) -> Json | None:
        """None if it is gone. It is shown as if the pods with these UIDs had left."""
        cluster, row = self._cluster, self._cluster.node_row(name)
        if row is None or (node := cluster.nodes[row]) is None:
            return None
        pods = [pod for pod in cluster.pods[row].values() if pod.uid not in without]
        offer, used = cluster.offer_of(node), sum_of(pod.shape.requests for pod in pods)
        leaving = (pod.shape.requests for pod in pods if cluster.is_leaving(pod))
        raw = self._raw_node(name)
        return {
            "Name": name,
            "Node": msgspec.Raw(raw) if raw else node,
            "State": {"Phase": _NOT_READY if node.is_not_ready else _READY, "Reason": ""},
            "Releasing": _resource(sum_of(leaving)),
            "Pipelined": _resource({}),
            "Idle": _resource(beyond(offer, used)),
            "Used": _resource(used),
            "Allocatable": _resource(offer),
            "Capacity": _resource(self._capacity(raw) or offer),
            "Tasks": {pod.key: self.task(pod) for pod in pods},
            "RevocableZone": node.metadata.labels.get(ZONE, ""),
        }

    def job(self, job: Job, seats: Mapping[str, str] | None = None) -> Json | None:
        """None if it has no PodGroup."""
        if (group := job.group) is None:
            return None
        meta, view, seats = group.metadata, self._engine.view, seats or {}
        pods = [pod for uid in job.waiting if (pod := view.pending(uid))]
        pods += view.gang(job.key).members.values()
        tasks = {pod.uid: self.task(pod, seats.get(pod.uid, "")) for pod in pods}
        by_status: dict[int, Json] = {}
        for uid, task in tasks.items():
            by_status.setdefault(task["Status"], {})[uid] = task
        planned = (pod.shape.requests for pod in pods if tasks[pod.uid]["Status"] == _ALLOCATED)
        status = msgspec.structs.replace(group.status, phase=job.phase)
        return {
            "UID": job.name,
            "PgUID": meta.uid,
            "Name": meta.name,
            "Namespace": meta.namespace,
            "Queue": job.queue.name if job.queue else "",
            "Priority": job.priority,
            "MinAvailable": job.min_member,
            "TaskStatusIndex": by_status,
            "Tasks": tasks,
            "TaskMinAvailable": group.spec.min_task_member,
            "TaskMinAvailableTotal": sum(group.spec.min_task_member.values()),
            "Allocated": _resource(sum_of([job.allocated, *planned])),
            "TotalRequest": _resource(job.requested),
            "CreationTimestamp": meta.creation_timestamp or None,
            "PodGroup": _internal(meta, group.spec, status) | {"Version": "v1beta1"},
            "Preemptable": is_preemptable(meta.annotations, meta.labels, default=False),
            "RevocableZone": meta.annotations.get(ZONE, ""),
        }

    def queue(self, queue: JobQueue) -> Json | None:
        """None if there is no such Queue."""
        if (item := queue.item) is None:
            return None
        return {
            "UID": queue.name,
            "Name": queue.name,
            "Weight": queue.weight,
            "Weights": item.metadata.annotations.get(WEIGHTS, ""),
            "Hierarchy": item.metadata.annotations.get(PATH, ""),
            "Queue": _internal(item.metadata, item.spec, item.status),
        }

    async def nodes(self, names: Iterable[str]) -> dict[str, msgspec.Raw]:
        return await self._encoded({name: name for name in names}, self.node)

    async def session(self) -> Json:
        await self.lock.free()
        cluster, jobs = self._cluster, self._jobs
        ours = {name: cluster.nodes[row] for name, row in cluster.rows.items()}
        ours = {name: node for name, node in ours.items() if jobs.pool.nodes[cluster.rows[name]]}
        zoned = [name for name, node in ours.items() if node and node.metadata.labels.get(ZONE)]
        nodes = await self.nodes(ours)
        sent = await self._encoded({job.name: job for job in jobs.jobs.values()}, self.job)
        quotas: dict[str, Json] = {name.partition("/")[0]: {} for name in sent}
        for quota in cluster.objects(RESOURCE_QUOTA).values():
            if quota.metadata.namespace in quotas:
                quotas[quota.metadata.namespace][quota.metadata.name] = quota.status
        return {
            "Jobs": sent,
            "Nodes": nodes,
            "Queues": await self._encoded(dict(jobs.queues), self.queue),
            "NamespaceInfo": {name: {"Name": name, "QuotaStatus": quotas[name]} for name in quotas},
            "RevocableNodes": {name: nodes[name] for name in zoned if name in nodes},
            "NodeList": list(nodes),
        }

    async def _encoded(
        self, items: Mapping[str, T], describe: Callable[[T], Json | None]
    ) -> dict[str, msgspec.Raw]:
        """In slices, so that a large cluster does not hold up the loop."""
        encoded, deadline = {}, time.monotonic() + _SLICE_SECONDS
        for key, item in items.items():
            if (described := describe(item)) is not None:
                encoded[key] = msgspec.Raw(msgspec.json.encode(described))
            if time.monotonic() > deadline:
                await asyncio.sleep(0)
                await self.lock.free()
                deadline = time.monotonic() + _SLICE_SECONDS
        return encoded

    def _status(self, pod: PodInfo) -> int:
        if self._cluster.is_leaving(pod):
            return _RELEASING
        if self._engine.view.assumed(pod.uid):
            return _BINDING
        return _RUNNING if pod.pod.status.phase == "Running" else _BOUND

    def _capacity(self, raw_node: bytes | None) -> dict[str, int]:
        node = msgspec.json.decode(raw_node or b"{}", type=_NodeCapacity)
        return allocatable_amounts(node.status.capacity)


class _Capacity(msgspec.Struct):
    capacity: dict[str, Any] = {}


class _NodeCapacity(msgspec.Struct):
    status: _Capacity = msgspec.field(default_factory=_Capacity)


def _resource(amounts: Mapping[str, int]) -> Json:
    """Memory is in bytes, pods are whole, and the rest is in thousandths."""
    scalars = {
        name: amount if name == PODS else amount * 1000
        for name, amount in amounts.items()
        if name not in (CPU, MEMORY)
    }
    return {
        "MilliCPU": amounts.get(CPU, 0),
        "Memory": amounts.get(MEMORY, 0),
        "ScalarResources": scalars,
        "MaxTaskNum": amounts.get(PODS, 0),
    }


def _internal(meta: ObjectMeta, spec: msgspec.Struct, status: msgspec.Struct) -> Json:
    """Volcano's own types for its objects have their metadata inline, and capital letters."""

    def capitalised(part: msgspec.Struct) -> Json:
        values = zip(part.__struct_encode_fields__, msgspec.structs.astuple(part), strict=True)
        return {key[0].upper() + key[1:]: value for key, value in values}

    return {**msgspec.to_builtins(meta), "Spec": capitalised(spec), "Status": capitalised(status)}
