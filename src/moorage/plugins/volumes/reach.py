"""Which nodes each of many node selectors covers, as two parallel arrays.

Local volumes have a selector for every node, so a mask for each would cost nodes² in memory and
time.
"""

from dataclasses import dataclass

import numpy as np

from moorage.api.node import Node
from moorage.api.selectors import NodeSelector, NodeSelectorTerm
from moorage.engine.cache.arrays import Ints, RowList, grown
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.node_selection import NodeSelection

_Anchor = tuple[str, str]  # a label that a node must have to match a term
_NAME = " name"
_ANY_NODE: _Anchor = ("", "")
_NO_ROW = -1


@dataclass(slots=True, eq=False)
class _Reach:
    selector: NodeSelector | None
    id: int
    anchors: set[_Anchor]
    users: int = 0


class Reaches(Index):
    """A selector, or None for all nodes, has a small id for as long as it is in use."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._selection = cluster.shared(NodeSelection)
        self._by_selector: dict[NodeSelector | None, _Reach] = {}
        self._by_id: dict[int, _Reach] = {}
        self._by_anchor: dict[_Anchor, set[_Reach]] = {}
        self._spare_ids: list[int] = []
        self._stale: set[_Reach] = set()
        self._node_labels: dict[int, dict[str, str]] = {}
        self._only_row: RowList = np.zeros(0, np.intp)  # by id, for those that cover one node
        self._many_rows: dict[int, RowList] = {}
        self._pairs: tuple[RowList, RowList] | None = None

    def __len__(self) -> int:
        return len(self._by_id)

    @property
    def size(self) -> int:
        """The length of an array that is indexed by id."""
        return len(self._only_row)

    def acquire(self, selector: NodeSelector | None) -> int:
        reach = self._by_selector.get(selector)
        if reach is None:
            reach = _Reach(selector, self._new_id(), self._anchors(selector))
            self._by_selector[selector] = self._by_id[reach.id] = reach
            for anchor in reach.anchors:
                self._by_anchor.setdefault(anchor, set()).add(reach)
            self._stale.add(reach)
        reach.users += 1
        return reach.id

    def release(self, reach_id: int) -> None:
        reach = self._by_id[reach_id]
        reach.users -= 1
        if reach.users:
            return
        del self._by_selector[reach.selector], self._by_id[reach_id]
        for anchor in reach.anchors:
            self._by_anchor[anchor].remove(reach)
            if not self._by_anchor[anchor]:
                del self._by_anchor[anchor]
        self._stale.discard(reach)
        self._store(reach_id, np.zeros(0, np.intp))
        self._spare_ids.append(reach_id)

    def pairs(self) -> tuple[RowList, RowList]:
        """Ids, and beside each a row that it covers. Ids that were released may linger."""
        for reach in self.cluster.time_limit.each(list(self._stale), per_check=16):
            covered = self._selection.meeting(((), reach.selector)) & self.cluster.usable
            self._store(reach.id, covered.nonzero()[0])
            self._stale.remove(reach)
            self._pairs = None
        if self._pairs is None:
            local = (self._only_row != _NO_ROW).nonzero()[0]
            ids = [np.full(len(rows), id, np.intp) for id, rows in self._many_rows.items()]
            self._pairs = (
                np.concatenate([local, *ids]),
                np.concatenate([self._only_row.take(local), *self._many_rows.values()]),
            )
        return self._pairs

    def largest(self, ids: Ints, amounts: Ints) -> Ints:
        """For each row, the largest of the amounts that reach it, or -1."""
        pair_ids, rows = self.pairs()
        by_id = np.full(self.size, -1, np.int64)
        np.maximum.at(by_id, ids, amounts)
        by_row = np.full(self.cluster.size, -1, np.int64)
        np.maximum.at(by_row, rows, by_id.take(pair_ids))
        return by_row

    def count_node(self, node: Node, row: int, sign: int) -> None:
        # An update calls this twice. Both calls see the new node, so the second does nothing.
        current = self.cluster.nodes[row]
        old = self._node_labels.pop(row, None)
        if current is not None:
            self._node_labels[row] = current.metadata.labels
        new = self._node_labels.get(row)
        if old != new and self._by_anchor:
            labels = (*(old or {}).items(), *(new or {}).items())
            for anchor in (_ANY_NODE, (_NAME, node.metadata.name), *labels):
                self._stale.update(self._by_anchor.get(anchor, ()))

    def _new_id(self) -> int:
        if not self._spare_ids:
            size = self.size
            self._only_row = grown(self._only_row, size + 4 + size // 4, _NO_ROW)
            self._spare_ids += reversed(range(size, self.size))
        return self._spare_ids.pop()

    def _store(self, reach_id: int, rows: RowList) -> None:
        self._only_row[reach_id] = rows[0] if len(rows) == 1 else _NO_ROW
        if len(rows) > 1:
            self._many_rows[reach_id] = rows
        else:
            self._many_rows.pop(reach_id, None)

    def _anchors(self, selector: NodeSelector | None) -> set[_Anchor]:
        if selector is None:
            return {_ANY_NODE}
        return {anchor for term in selector.node_selector_terms for anchor in self._rarest(term)}

    def _rarest(self, term: NodeSelectorTerm) -> list[_Anchor]:
        """The least shared anchors, such as a host name, so a node's change outdates little."""
        choices = [[(_NAME, v) for v in f.values] for f in term.match_fields if f.operator == "In"]
        choices += [
            [(r.key, v) for v in r.values] for r in term.match_expressions if r.operator == "In"
        ]
        return min(
            choices,
            key=lambda anchors: sum(len(self._by_anchor.get(a, ())) for a in anchors),
            default=[_ANY_NODE],
        )
