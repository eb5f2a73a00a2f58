"""Gives each node a CNR and a CNC, and removes those that have no node."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from moorage.api.katalyst.nodes import CNR
from moorage.api.meta import Kind, Object, ObjectMeta, OwnerReference
from moorage.api.node import NODE, Node
from moorage.controllers.context import Context
from moorage.controllers.katalyst.lifecycle.agent_health import AgentHealth
from moorage.controllers.katalyst.lifecycle.settings import LifecycleArgs
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.writes import checked
from moorage.controllers.loop import Loop
from moorage.kube.errors import AlreadyExists, NotFound
from moorage.kube.informer import Informer

Key = tuple[Kind[Any], str]

# On a CNR: the keys of the labels that came from the node, joined by commas. Agents add others.
COPIED_LABELS = "moorage.katalyst/copied-labels.v1"


def metadata_changes(node: ObjectMeta, present: ObjectMeta, *, shared: bool) -> dict[str, Any]:
    """A merge patch for a companion's metadata. If `shared`, it keeps the labels of others."""
    changes: dict[str, Any] = {}
    ours = set(present.labels)
    if shared:
        recorded, copied = present.annotations.get(COPIED_LABELS, ""), ",".join(sorted(node.labels))
        ours &= set(recorded.split(","))
        if recorded != copied:
            changes["annotations"] = {COPIED_LABELS: copied or None}
    wanted = {key: node.labels.get(key) for key in (*node.labels, *sorted(ours))}
    if labels := {key: value for key, value in wanted.items() if present.labels.get(key) != value}:
        changes["labels"] = labels
    if present.owner_references != (OwnerReference("v1", "Node", node.name, node.uid, True),):
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
        changes["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    return changes


class Companions:
    def __init__(self, context: Context, kinds: tuple[Kind[Any], ...]) -> None:
        self._context, self._client = context, context.manager.client
        self._loop = Loop(context, checked(context, self._reconcile), self._every_key, 0)
        needs = Needs(context, self._loop.wake_all)
        self._nodes = context.manager.informers.of(NODE)
        self._companions: dict[Kind[Any], Informer[Any]] = {
            kind: needs.informer(kind, essential=False) for kind in kinds
        }
        needs.any_of(self._companions.values)
        self._nodes.subscribe(partial(self._changed, kinds))
        for kind, informer in self._companions.items():
            informer.subscribe(partial(self._changed, (kind,)))

    def _every_key(self) -> Iterator[Key]:
        for kind, informer in self._companions.items():
            yield from ((kind, name) for name in {*self._nodes.store, *informer.store})

    def _changed(
        self, kinds: tuple[Kind[Any], ...], old: Object | None, new: Object | None
    ) -> None:
        either = new or old
        assert either is not None
        if not (old and new) or _inputs(old.metadata) != _inputs(new.metadata):
            for kind in kinds:
                self._loop.wake((kind, either.key))

    async def _reconcile(self, key: Key) -> None:
        kind, name = key
        informer = self._companions[kind]
        node, companion = self._nodes.store.get(name), informer.store.get(name)
        # The garbage collector may be removing the companions of a node that is being deleted.
        subject = node or companion
        if not informer.served or subject is None or subject.metadata.deletion_timestamp:
            return
        if not self._context.selects(subject.metadata.labels):
            return
        if node is None:
            await self._remove(kind, subject.metadata)
        elif companion is None:
            await self._create(kind, node)
        elif changes := metadata_changes(node.metadata, companion.metadata, shared=kind is CNR):
            # A stale record of the copied labels would leave some behind for good.
            changes["resourceVersion"] = companion.metadata.resource_version
            with suppress(NotFound):
                await self._client.patch(kind, name, {"metadata": changes})

    async def _create(self, kind: Kind[Any], node: Node) -> None:
        metadata = metadata_changes(node.metadata, ObjectMeta(), shared=kind is CNR)
        body = {"apiVersion": kind.api_version, "kind": kind.name}
        with suppress(AlreadyExists):
            await self._client.create(kind, body | {"metadata": metadata | {"name": node.key}})

    async def _remove(self, kind: Kind[Any], companion: ObjectMeta) -> None:
        try:
            await self._client.get_raw(NODE, companion.name)  # the cache may be behind
        except NotFound:
            with suppress(NotFound):
                await self._client.delete(kind, companion.name, uid=companion.uid)


def _inputs(meta: ObjectMeta) -> object:
    return meta.labels, meta.owner_references, meta.annotations.get(COPIED_LABELS)


def build(context: Context) -> None:
    args: LifecycleArgs = context.choice.args
    Companions(context, args.companions)
    if args.agent_health.enabled:
        AgentHealth(context, args.agent_health, args.qos)
