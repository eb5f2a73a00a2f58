"""Which nodes a pod fits, and the explanation when it fits none."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.engine.cache.arrays import Mask
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.status import NodeStatus, Status

NO_NODES = "no nodes available to schedule pods"


def summarize(node_count: int, reasons: Mapping[str, int] | str) -> str:
    """kube-scheduler's summary, which tools parse. Entries sort as strings, so 10 precedes 2."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{n} {reason}" for reason, n in reasons.items() if n))
    return f"0/{node_count} nodes are available: {reasons}."


@dataclass(slots=True)
class Fit:
    """Good only until the cluster next changes. Reasons are worked out when asked for."""

    tried: Mask
    feasible: Mask
    refusals: list[tuple[Plugin, Sequence[NodeStatus]]]
    pod_status: tuple[Plugin, Status] | None = None  # a refusal of the whole pod, and whose

    def refuse(self, plugin: Plugin, refusals: Sequence[NodeStatus]) -> None:
        self.refusals.append((plugin, refusals))
        for refusal in refusals:
            np.greater(self.feasible, refusal.nodes, out=self.feasible)  # and not, in one pass

    def reported(self) -> Iterator[tuple[Plugin, NodeStatus, Mask]]:
        """Each refusal that some node reports, with those nodes."""
        standing = self.tried
        for plugin, refusals in self.refusals:
            reached = standing
            for refusal in refusals:
                nodes = refusal.nodes & (reached if refusal.cumulative else standing)
                if nodes.any():
                    standing = standing & ~nodes
                    yield plugin, refusal, nodes

    def reasons(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, refusal, nodes in self.reported():
            counts[refusal.reason] += int(np.count_nonzero(nodes))
        return counts

    def message(self) -> str:
        reasons = self.pod_status[1].message if self.pod_status else self.reasons()
        return summarize(int(np.count_nonzero(self.tried)), reasons)

    def refusers(self) -> frozenset[Plugin]:
        if self.pod_status:
            return frozenset([self.pod_status[0]])
        return frozenset(plugin for plugin, _, _ in self.reported())

    def without(self, overlooked: Callable[[Plugin], bool]) -> Mask:
        """The nodes that would be feasible if some plugins had refused nothing."""
        if self.pod_status:
            return np.zeros_like(self.tried)
        fit = Fit(self.tried, self.tried.copy(), [])
        for plugin, refusals in self.refusals:
            if not overlooked(plugin):
                fit.refuse(plugin, refusals)
        return fit.feasible

    def resolvable(self) -> Mask:
        """The refused nodes where evicting pods might help."""
        if self.pod_status:
            return np.zeros_like(self.tried)
        resolvable = self.tried & ~self.feasible
        for _, refusal, nodes in self.reported():
            if callable(refusal.unresolvable):
                resolvable &= ~(nodes & refusal.unresolvable())
            elif refusal.unresolvable:
                resolvable &= ~nodes
        return resolvable
