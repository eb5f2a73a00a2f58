"""The engine's state as hooks see it. A hook that declared its inputs can read no others."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from moorage.api.meta import ObjectMeta, parse_time
from moorage.custom.failures import WrongAnswer
from moorage.engine.cache.arrays import Floats, Ints, RowList
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.policy import views
from moorage.policy.inputs import Inputs


def _undeclared(what: str) -> NoReturn:
    raise WrongAnswer(f"read {what}; add that to its `reads`, or leave `reads` out")


def _created(meta: ObjectMeta) -> float:
    return parse_time(meta.creation_timestamp) if meta.creation_timestamp else 0.0


def pod_view(pod: PodInfo) -> views.Pod:
    meta, shape = pod.pod.metadata, pod.shape
    return views.Pod(
        name=meta.name,
        namespace=meta.namespace,
        labels=MappingProxyType(meta.labels),
        annotations=MappingProxyType(meta.annotations),
        requests=MappingProxyType(shape.requests),
        priority=shape.priority,
        gang=_field(pod, "gang"),
        owner_kind=_field(pod, "owner_kind"),
        created=_created(meta),
    )


def _field(pod: PodInfo, name: str) -> Any:
    shape = pod.shape
    if name == "gang":
        return shape.gang[1].partition("/")[2] if shape.gang else ""
    if name == "owner_kind":
        return shape.controller.kind if shape.controller else ""
    return getattr(shape, name)


def declared_values(pod: PodInfo, inputs: Inputs) -> Hashable:
    whole = [_field(pod, name) for name in inputs.fields]
    frozen = [frozenset(value.items()) if isinstance(value, dict) else value for value in whole]
    return *frozen, *[_field(pod, name).get(key) for name, key in inputs.keys]


class _SomeKeys(Mapping[str, Any]):
    def __init__(self, name: str, values: Mapping[str, Any], keys: Sequence[str]) -> None:
        self._name, self._values, self._keys = name, values, keys

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            _undeclared(f"pod.{self._name}[{key}]")
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        _undeclared(f"all of pod.{self._name}")

    def __len__(self) -> int:
        return len(list(iter(self)))


class _DeclaredPod:
    def __getattr__(self, name: str) -> NoReturn:
        if name in views.Pod.__dataclass_fields__:
            _undeclared(f"pod.{name}")
        raise AttributeError(f"a pod has no attribute {name!r}")


def declared_pod(pod: PodInfo, inputs: Inputs | None) -> views.Pod:
    whole = pod_view(pod)
    if inputs is None:
        return whole
    view = _DeclaredPod()
    for name in ("labels", "annotations", "requests"):
        keys = [key for field, key in inputs.keys if field == name]
        setattr(view, name, _SomeKeys(name, getattr(whole, name), keys))
    for name in inputs.fields:
        setattr(view, name, getattr(whole, name))
    return cast("views.Pod", view)


class NodeView:
    __slots__ = ("_cluster", "_node", "_row", "_shows_load")

    def __init__(self, cluster: Cluster, row: int, *, shows_load: bool = True) -> None:
        node = cluster.nodes[row]
        assert node is not None
        self._cluster, self._node, self._row, self._shows_load = cluster, node, row, shows_load

    @property
    def name(self) -> str:
        return self._node.metadata.name

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._node.metadata.labels)

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._node.metadata.annotations)

    @property
    def taints(self) -> Mapping[str, str]:
        return {taint.key: taint.effect for taint in self._node.spec.taints}

    @property
    def allocatable(self) -> Mapping[str, int]:
        return self._cluster.offer_of(self._node)

    @property
    def free(self) -> Mapping[str, int]:
        if not self._shows_load:
            _undeclared("node.free")
        columns = self._cluster.resources
        return {name: columns[name].really_free(self._row) for name in self.allocatable}

    @property
    def pods(self) -> Sequence[views.Pod]:
        if not self._shows_load:
            _undeclared("node.pods")
        return [pod_view(pod) for pod in self._cluster.pods[self._row].values()]


class NodeArrays(Shared):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.texts = ClusterCache(cluster.node_log, self._texts)
        self.numbers = ClusterCache(cluster.node_log, self._numbers)

    def _texts(self, key: str | None) -> NDArray[Any]:
        """Without a key, the names."""
        if key is None:
            return np.array(self.cluster.names, object)
        nodes = self.cluster.nodes
        return np.array(
            [node.metadata.labels.get(key, "") if node else "" for node in nodes], object
        )

    def _numbers(self, key: str) -> Floats:
        return np.array([_as_number(text) for text in self.texts[key]], np.float64)


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


class NodesView:
    def __init__(self, arrays: NodeArrays, rows: RowList, *, shows_load: bool) -> None:
        self._arrays, self._rows, self._shows_load = arrays, rows, shows_load

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def names(self) -> NDArray[Any]:
        return self._arrays.texts[None].take(self._rows)

    def label(self, key: str) -> NDArray[Any]:
        return self._arrays.texts[key].take(self._rows)

    def number(self, key: str, default: float = 0.0) -> Floats:
        numbers = self._arrays.numbers[key].take(self._rows)
        return np.where(np.isfinite(numbers), numbers, default)

    def allocatable(self, resource: str) -> Ints:
        return self._arrays.cluster.resources[resource].allocatable.take(self._rows)

    def free(self, resource: str) -> Ints:
        if not self._shows_load:
            _undeclared("node.free")
        free: Ints = self._arrays.cluster.resources[resource].really_free(self._rows)
        return free


def queue_view(queue: JobQueue) -> views.Queue:
    meta = queue.item.metadata if queue.item else ObjectMeta()
    return views.Queue(
        name=queue.name,
        labels=MappingProxyType(meta.labels),
        annotations=MappingProxyType(meta.annotations),
        weight=queue.weight,
        priority=queue.priority,
        capability=dict(queue.limit),
        requested=dict(queue.requested),
        allocated=dict(queue.allocated),
    )


def job_view(job: Job) -> views.Job:
    assert job.group is not None
    assert job.queue is not None
    meta = job.group.metadata
    return views.Job(
        name=meta.name,
        namespace=meta.namespace,
        labels=MappingProxyType(meta.labels),
        annotations=MappingProxyType(meta.annotations),
        queue=queue_view(job.queue),
        priority=job.priority,
        phase=job.phase,
        min_member=job.min_member,
        min_resources=dict(job.min_resources),
        requested=dict(job.requested),
        allocated=dict(job.allocated),
        placed=job.size,
        waiting=len(job.waiting),
        created=_created(meta),
    )
