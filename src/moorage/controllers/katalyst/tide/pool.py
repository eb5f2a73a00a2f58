"""A pool with its nodes, and the roles that they can be given without evicting anything."""

from collections.abc import Callable, Iterable, Iterator

from moorage.api.katalyst.tide import NODE_POOL, PoolStatus, ReserveNodes, TideNodePool, TideNodes
from moorage.api.node import Node
from moorage.controllers.katalyst.tide.marks import Marks, Role, Side

SIDES: tuple[Side, ...] = ("online", "offline")
_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}


def selects(pool: TideNodePool, node: Node) -> bool:
    selector, labels = pool.spec.node_configs.node_selector, node.metadata.labels
    return selector.items() <= labels.items() if selector else _CONTROL_PLANE.isdisjoint(labels)


class Pool:
    """A snapshot. Unless the pool is being deleted, it must have no `faults`."""

    def __init__(self, pool: TideNodePool, nodes: Iterable[Node]) -> None:
        self.name = pool.metadata.name
        self._reserve = pool.spec.node_configs.reserve
        self._size = 0
        self._newcomers: list[Node] = []
        self._leavers: list[Node] = []
        staying: list[Node] = []
        for node in nodes:
            owner = node.metadata.labels.get(NODE_POOL)
            wanted = not pool.metadata.deletion_timestamp and selects(pool, node)
            self._size += wanted
            if owner == self.name:
                (staying if wanted else self._leavers).append(node)
            elif wanted and owner is None:
                self._newcomers.append(node)
        self.marks = Marks.of(pool, staying + self._leavers)
        self._members: dict[Role, list[Node]] = {
            Role(side, reserved): [] for side in SIDES for reserved in (False, True)
        }
        for node in staying:
            self._members[self.marks.role(node)].append(node)

    def tide_nodes(self, side: Side) -> list[Node]:
        return self._members[Role(side)]

    def nodes(self, side: Side) -> list[Node]:
        return self.tide_nodes(side) + self._members[Role(side, reserved=True)]

    def lacks(self, side: Side) -> bool:
        """Whether that side's reserve can be filled only from the other side."""
        return self._shortfall(side) > len(self.tide_nodes(side)) + len(self._newcomers)

    def changes(self, load: Callable[[Node], int]) -> Iterator[tuple[Node, Node]]:
        """Each node that lacks the marks of its role, as it is and as it should be."""
        for node in self._leavers:
            yield node, self.marks.released(node)
        if self._size:
            for node, role in self._roles(load):
                if (wanted := self.marks.marked(node, self.name, role)) != node:
                    yield node, wanted

    def status(self) -> PoolStatus:
        def names(*roles: Role) -> tuple[str, ...]:
            nodes = (node for role in roles for node in self._members[role])
            return tuple(sorted((node.metadata.name for node in nodes), reverse=True))

        return PoolStatus(
            ReserveNodes(*(names(Role(side, reserved=True)) for side in SIDES)),
            TideNodes(names(*map(Role, SIDES))),
        )

    def _shortfall(self, side: Side) -> int:
        """How many nodes the reserve lacks; below 0 for a surplus."""
        amount = self._reserve.online if side == "online" else self._reserve.offline
        if isinstance(amount, str):
            rounding = 99 if side == "online" else 0
            amount = (int(amount.removesuffix("%")) * self._size + rounding) // 100
        return amount - len(self._members[Role(side, reserved=True)])

    def _roles(self, load: Callable[[Node], int]) -> Iterator[tuple[Node, Role]]:
        def busiest_first(nodes: Iterable[Node]) -> list[Node]:
            return sorted(nodes, key=lambda node: (-load(node), node.metadata.name))

        newcomers = busiest_first(self._newcomers)
        for side in SIDES:
            reserved, tide = self._members[Role(side, reserved=True)], self.tide_nodes(side)
            if shortfall := self._shortfall(side):
                # Busy nodes are the dearest to move, so they are the ones that never do.
                size, taken = len(reserved) + shortfall, max(shortfall, 0)
                ranked = busiest_first(reserved) + newcomers[:taken] + busiest_first(tide)
                reserved, tide, newcomers = ranked[:size], ranked[size:], newcomers[taken:]
            yield from ((node, Role(side, reserved=True)) for node in reserved)
            yield from ((node, Role(side)) for node in tide)
            newcomers.reverse()  # whatever runs on them now is likely to be a service
        yield from ((node, Role("online")) for node in newcomers)
