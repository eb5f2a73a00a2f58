"""Indexes of objects that name a node. An object counts only while that node exists."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.storage import CSI_NODE, CsiNode
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.tally import Tallies
from moorage.plugins.volumes.migration import migrated_plugins


class ByNode(Index, ABC):
    kind: ClassVar[Kind[Any]]

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._rows: dict[str, int] = {}
        self._items: dict[str, dict[str, Any]] = {}  # by node, then key

    @abstractmethod
    def node_name(self, item: Any) -> str: ...

    @abstractmethod
    def count_on_row(self, item: Any, row: int, sign: int) -> None:
        """The item began (sign 1) or ceased (-1) to count on this row."""

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if sign > 0:
            self._rows[node.key] = row
        else:
            del self._rows[node.key]
        for item in self._items.get(node.key, {}).values():
            self.count_on_row(item, row, sign)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is not self.kind:
            return
        name = self.node_name(item)
        if sign > 0:
            self._items.setdefault(name, {})[item.key] = item
        else:
            del self._items[name][item.key]
            if not self._items[name]:
                del self._items[name]
        if (row := self._rows.get(name)) is not None:
            self.count_on_row(item, row, sign)


class CsiNodes(ByNode):
    kind = CSI_NODE

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.installed: Tallies[str] = Tallies()  # by driver
        self.too_many: Tallies[str] = Tallies()  # by driver: the limit plus one, or 0 for none
        self.migrated: Tallies[str] = Tallies()  # by in-tree plugin: nodes that use its driver

    def node_name(self, item: CsiNode) -> str:
        return item.key

    def count_on_row(self, item: CsiNode, row: int, sign: int) -> None:
        for name, limit in {d.name: d.allocatable.count for d in item.spec.drivers}.items():
            self.installed.add(name, row, sign)
            if limit is not None:
                self.too_many.add(name, row, sign * (max(limit, 0) + 1))
        for plugin in migrated_plugins(item):
            self.migrated.add(plugin, row, sign)
