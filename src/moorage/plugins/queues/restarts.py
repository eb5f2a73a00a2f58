"""What keeps a gang that has lost a member from being restarted on other nodes."""

from collections.abc import Callable, Sequence

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.preemption.movable_index import is_marked_to_stay


def permit_restart(cluster: Cluster, members: Sequence[PodInfo]) -> Callable[[], None] | None:
    budgets = cluster.index(Budgets)
    if DISRUPTION_BUDGET in cluster.forbidden or not budgets.are_known:
        return None
    if any(map(is_marked_to_stay, members)) or budgets.violating(members):
        return None
    return budgets.spend(members)
