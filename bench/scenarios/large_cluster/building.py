"""Filling a cluster quickly.

Creating each pod and reporting its status would take a quarter of an hour. So the API server makes
one pod and one ReplicaSet of each style, with all its defaults and managed fields, and what it
stored is copied into etcd with other names and times. These have the same lengths, which keeps the
protobuf around them valid.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.scenarios.large_cluster import pods
from bench.scenarios.large_cluster.etcd import Etcd, connect_to_etcd
from bench.scenarios.large_cluster.layout import App, Layout, Replica, digest
from bench.workload import Manifest
from moorage.api.decode import decode
from moorage.api.meta import Kind, Object, ObjectMeta, parse_time
from moorage.api.node import NAMESPACE, NODE
from moorage.api.pod import POD
from moorage.api.workloads import REPLICA_SET
from moorage.kube.client import Client
from moorage.sandbox.clients import connect, create_all
from moorage.sandbox.control_plane import Sandbox

KUBELET, CONTROLLER_MANAGER = "kubelet", "kube-controller-manager"

_Entries = Iterator[tuple[str, bytes]]


@dataclass(frozen=True)
class _Original:
    stored: bytes
    words: Sequence[bytes]

    def copy(self, words: Sequence[bytes]) -> bytes:
        stored = self.stored
        for old, new in zip(self.words, words, strict=True):
            if len(old) != len(new):
                raise ValueError(f"{new!r} cannot stand in for {old!r}, as their lengths differ")
            stored = stored.replace(old, new)
        return stored


async def build(sandbox: Sandbox, layout: Layout, nodes: Sequence[Manifest]) -> None:
    """The API server is left stopped, so that it loads the copies in one go."""
    async with connect(sandbox.kubeconfig, KUBELET) as client, connect_to_etcd(sandbox) as etcd:
        await create_all(client, NAMESPACE, ({"metadata": {"name": n}} for n in layout.namespaces))
        await create_all(client, NODE, nodes)
        replica_sets = await _copy_replica_sets(sandbox, etcd, layout.apps)
        residents = await copy_pods(sandbox, etcd, layout.residents)
        sandbox.kill_api_server()
        await etcd.put_all(itertools.chain(replica_sets, residents))


async def copy_pods(sandbox: Sandbox, etcd: Etcd, replicas: Sequence[Replica]) -> _Entries:
    """Make the originals, and return what to write into etcd. That replaces them too."""
    samples = {replica.app.style: replica for replica in replicas}
    async with (
        connect(sandbox.kubeconfig, CONTROLLER_MANAGER) as manager,
        connect(sandbox.kubeconfig, KUBELET) as kubelet,
    ):
        originals = {s: await _original_pod(manager, kubelet, etcd, r) for s, r in samples.items()}
    return (
        (_key(POD, each.app.namespace, each.name), originals[each.app.style].copy(_words(each)))
        for each in replicas
    )


async def _copy_replica_sets(sandbox: Sandbox, etcd: Etcd, apps: Sequence[App]) -> _Entries:
    samples = {app.style: app for app in apps}
    async with connect(sandbox.kubeconfig, CONTROLLER_MANAGER) as manager:
        originals = {s: await _original_set(manager, etcd, app) for s, app in samples.items()}
    return (
        (
            _key(REPLICA_SET, app.namespace, app.replica_set),
            originals[app.style].copy(_app_words(app)),
        )
        for app in apps
    )


async def report_running(kubelet: Client, replica: Replica) -> None:
    await patch_status(kubelet, POD, replica.name, pods.running(replica), replica.app.namespace)


async def patch_status(
    kubelet: Client, kind: Kind[Any], name: str, patch: Manifest, namespace: str = ""
) -> None:
    await kubelet.patch(kind, name, patch, namespace, subresource="status", patch_type="strategic")


async def _original_set(manager: Client, etcd: Etcd, app: App) -> _Original:
    made = await _create(manager, REPLICA_SET, pods.replica_set(app), app.namespace)
    stored = await etcd.get(_key(REPLICA_SET, app.namespace, app.replica_set))
    return _Original(stored, _app_words(replace(app, uid=made.uid)))


async def _original_pod(manager: Client, kubelet: Client, etcd: Etcd, sample: Replica) -> _Original:
    made = await _create(manager, POD, pods.pod(sample), sample.app.namespace)
    sample = replace(sample, uid=made.uid, created=int(parse_time(made.creation_timestamp)))
    await report_running(kubelet, sample)
    return _Original(await etcd.get(_key(POD, sample.app.namespace, sample.name)), _words(sample))


async def _create(client: Client, kind: Kind[Any], manifest: Manifest, home: str) -> ObjectMeta:
    return decode(await client.create(kind, manifest, home), Object).metadata


def _key(kind: Kind[Any], namespace: str, name: str) -> str:
    return f"/registry/{kind.plural}/{namespace}/{name}"


def _app_words(app: App) -> list[bytes]:
    checksum = digest(app.image)[-64:]
    texts = (checksum, app.uid, app.template_hash, app.name, app.namespace, app.version)
    # With their lengths before them, since words so short could be part of another.
    amounts = (chr(len(amount)) + amount for amount in (app.cpu, app.memory))
    return [text.encode() for text in (*texts, *amounts)]


def _words(replica: Replica) -> list[bytes]:
    texts = (replica.name, replica.uid, replica.token_volume, replica.node, replica.host_ip)
    times = (replica.created, replica.started, replica.ready)
    return [
        *(text.encode() for text in (*texts, replica.ip, *replica.container_ids)),
        *map(_varint, times),
        *_app_words(replica.app),
    ]


def _varint(seconds: int) -> bytes:
    """Protobuf's form of a time between 1978 and 3058."""
    return bytes([*(seconds >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)), seconds >> 28])
