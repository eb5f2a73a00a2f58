"""What-ifs: changes to the cluster that are all undone at the end."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from moorage.api.node import Node
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.proposal import Proposal


class Trial:
    """See `Engine.trial`. It is a plan that cannot be committed."""

    def __init__(self, cluster: Cluster, plan: Plan) -> None:
        self._cluster, self._plan = cluster, plan

    def apply(self, proposal: Proposal) -> None:
        """Remove its victims and place its pods. Raises `PodError`."""
        for victim in dict.fromkeys(proposal.victims):
            self.remove(victim)
        for seat in proposal.seats:
            self._plan.place(seat.entry.pod, seat.row, seat.entry.profile)

    def remove(self, pod: PodInfo) -> None:
        """Take a pod off its node, as if it were evicted."""
        self._plan.remove(pod)

    def restore(self, pod: PodInfo, node: str) -> None:
        """Put an earlier version of a pod back on its node, in place of the present one if any."""
        cluster = self._cluster
        if present := cluster.placed(pod.uid):  # not `remove`, which plugins take for an eviction
            cluster.remove_pod(pod.uid)
            self._plan.on_roll_back(partial(cluster.add_pod, present, node))
        self._plan.add(pod, node)

    def replace_node(self, node: Node) -> None:
        """Use another version of a node that exists."""
        cluster, name = self._cluster, node.metadata.name
        self._plan.on_roll_back(partial(cluster.set_node, name, cluster.nodes[cluster.rows[name]]))
        cluster.set_node(name, node)

    def free(self, row: int, resource: str, amount: int) -> None:
        """Show the filters more room on a node. No pod may be placed or removed after this."""
        undo, shift = ExitStack(), (resource, np.array([row]), np.array([amount]))
        undo.enter_context(self._cluster.resources.supposing([shift]))
        self._plan.on_roll_back(undo.close)

    def on_roll_back(self, undo: Callable[[], None]) -> None:
        self._plan.on_roll_back(undo)
