"""Writes on a pod, before its binding, which GPU cards it has."""

import time

from moorage.api.pod import POD, Pod
from moorage.engine import PodError, PodInfo
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.plugins.volcano.devices.deviceshare.ledger import AssignCards
from moorage.scheduler.status import read_pod
from moorage.scheduler.volcano.node_lock import NodeLock

_TRIES = 5

NodeLocks = dict[tuple[str, str], NodeLock]  # by the node and the key of the lock's annotation


async def assign_cards(
    work: AssignCards, client: Client, informers: Informers, pod: PodInfo, locks: NodeLocks
) -> None:
    try:
        if work.lock:
            key = (work.node, work.lock)
            lock = locks.setdefault(key, NodeLock(client, informers, *key))
            work.if_taken_back.append(lock.leave)
            await lock.join()
        await _annotate(work, client, pod.pod)
    except errors.WriteRefused:
        raise
    except (PodError, errors.KubeError) as error:
        raise PodError(f'running PreBind plugin "deviceshare": {error}') from error


async def _annotate(work: AssignCards, client: Client, pod: Pod) -> None:
    """Each write requires a version that is unbound, or a late one could move a pod's cards."""
    for _ in range(_TRIES):
        if pod.spec.node_name:
            raise PodError(f"the pod is bound already, to {pod.spec.node_name}")
        meta, annotations = pod.metadata, work.annotations(time.time_ns())
        patch = {"metadata": {"resourceVersion": meta.resource_version, "annotations": annotations}}
        try:
            await client.patch(POD, meta.name, patch, meta.namespace)
        except errors.Conflict:
            if (fresh := await read_pod(client, pod)) is None:
                raise PodError("the pod was deleted") from None
            pod = fresh
        else:
            return
    raise PodError("the pod keeps changing")
