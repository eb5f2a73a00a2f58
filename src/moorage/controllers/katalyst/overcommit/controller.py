"""Gives each node the overcommit ratios of its pool, and each configuration its list of nodes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from moorage.api.katalyst.nodes import CNR, CustomNodeResource
from moorage.api.katalyst.overcommit import (
    NODE_OVERCOMMIT_CONFIG,
    POOL_LABEL,
    RESOURCES,
    NodeOvercommitConfig,
    parse_ratio,
)
from moorage.api.meta import Kind
from moorage.api.node import NODE, Node
from moorage.controllers.context import Context
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.overcommit.annotations import annotation_changes
from moorage.controllers.katalyst.writes import checked
from moorage.controllers.loop import Loop
from moorage.controllers.status_writer import StatusWriter
from moorage.controllers.warner import Problem, Warner
from moorage.kube.errors import NotFound
from moorage.runtime.correlation import Reference

Key = tuple[Kind[Any], str]


class _Pools(dict[str, set[str]]):
    """Names by pool. The empty name is no pool."""

    def move(self, name: str, old: str, new: str) -> None:
        if old:
            self[old].remove(name)
            if not self[old]:
                del self[old]
        if new:
            self.setdefault(new, set()).add(name)


class Overcommit:
    delay = 0.25  # nodes join a pool in bursts, and a burst should cost one write of the list

    def __init__(self, context: Context) -> None:
        manager = context.manager
        self._context, self._client = context, manager.client
        self._loop = Loop(context, checked(context, self._reconcile), self._every_key, self.delay)
        needs = Needs(context, self._loop.wake_all)
        self._nodes = manager.informers.of(NODE)
        self._configs = needs.informer(NODE_OVERCOMMIT_CONFIG)
        self._cnrs = needs.informer(CNR, essential=False)
        self._nodes_in, self._configs_of = _Pools(), _Pools()
        self._status = StatusWriter(manager.client, NODE_OVERCOMMIT_CONFIG)
        self._warner = Warner(manager.events, "overcommit")
        self._nodes.subscribe(self._node_changed)
        self._configs.subscribe(self._config_changed)
        self._cnrs.subscribe(self._cnr_changed)

    def _every_key(self) -> Iterator[Key]:
        yield from ((NODE_OVERCOMMIT_CONFIG, name) for name in self._configs.store)
        yield from ((NODE, name) for name in self._nodes.store)

    def _pool_of_node(self, node: Node | None) -> str:
        served = node and self._context.selects(node.metadata.labels)
        return node.metadata.labels.get(POOL_LABEL, "") if node and served else ""

    def _pool_of_config(self, config: NodeOvercommitConfig | None) -> str:
        served = config and self._context.selects(config.metadata.labels)
        return config.spec.node_overcommit_selector_val if config and served else ""

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        either = new or old
        assert either is not None
        before, now = self._pool_of_node(old), self._pool_of_node(new)
        if before != now:
            self._nodes_in.move(either.key, before, now)
            for name in (*self._configs_of.get(before, ()), *self._configs_of.get(now, ())):
                self._loop.wake((NODE_OVERCOMMIT_CONFIG, name))
        if new and (old is None or _inputs(old) != _inputs(new)):
            self._loop.wake((NODE, new.key), at_once=True)

    def _config_changed(
        self, old: NodeOvercommitConfig | None, new: NodeOvercommitConfig | None
    ) -> None:
        either = new or old
        assert either is not None
        self._status.changed(either.key)
        self._loop.wake((NODE_OVERCOMMIT_CONFIG, either.key))
        before, now = self._pool_of_config(old), self._pool_of_config(new)
        self._configs_of.move(either.key, before, now)
        if before != now or (old and new and old.spec != new.spec):
            for name in (*self._nodes_in.get(before, ()), *self._nodes_in.get(now, ())):
                self._loop.wake((NODE, name), at_once=True)

    def _cnr_changed(self, old: CustomNodeResource | None, new: CustomNodeResource | None) -> None:
        either = new or old
        assert either is not None
        if not (old and new) or old.metadata.annotations != new.metadata.annotations:
            self._loop.wake((NODE, either.key), at_once=True)

    async def _reconcile(self, key: Key) -> None:
        kind, name = key
        # Without the configurations, every node would seem to be due a ratio of 1.
        if self._configs.served:
            await (self._annotate(name) if kind is NODE else self._report(name))

    async def _annotate(self, name: str) -> None:
        node = self._nodes.store.get(name)
        if node is None or not self._context.selects(node.metadata.labels):
            return
        config, cnr = self._winner(self._pool_of_node(node)), self._cnrs.store.get(name)
        changes = annotation_changes(
            node.metadata.annotations,
            config.spec.resource_overcommit_ratio if config else {},
            cnr.metadata.annotations if cnr else None,
        )
        if changes:
            with suppress(NotFound):
                await self._client.patch(NODE, name, {"metadata": {"annotations": changes}})

    def _winner(self, pool: str) -> NodeOvercommitConfig | None:
        configs = (self._configs.store[name] for name in self._configs_of.get(pool, ()))
        return max(configs, key=lambda c: (c.metadata.creation_timestamp, c.key), default=None)

    async def _report(self, name: str) -> None:
        config = self._configs.store.get(name)
        if config is None or not self._context.selects(config.metadata.labels):
            self._warner.report(name, ())
            return
        self._warner.report(name, _problems(config))
        nodes = sorted(self._nodes_in.get(self._pool_of_config(config), ()))
        if nodes != sorted(config.status.matched_node_list):
            await self._status.write(config, {"matchedNodeList": nodes or None})


def _inputs(node: Node) -> object:
    return node.metadata.labels, node.metadata.annotations


def _problems(config: NodeOvercommitConfig) -> Iterator[Problem]:
    for resource, text in config.spec.resource_overcommit_ratio.items():
        if resource not in RESOURCES:
            fault = "is ignored; only cpu and memory can be overcommitted"
        elif (parse_ratio(text) or 0) < 1:
            fault = 'counts as 1; write a number of at least 1, such as "1.5"'
        else:
            continue
        note = f"spec.resourceOvercommitRatio.{resource} {fault}"
        yield Problem(Reference.to(NODE_OVERCOMMIT_CONFIG, config), "InvalidRatio", note)


def build(context: Context) -> None:
    Overcommit(context)
