"""What a plan must obey, and what it costs."""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from tests.planner.cluster import sum_of
from tests.support.builders import HOST


class Cost(NamedTuple):
    budgets_broken: int
    highest_priority: float
    work_lost: Fraction
    victims: int

    def __str__(self):
        harm = f"priority {self.highest_priority}, work {float(self.work_lost):.1f}"
        return f"({self.budgets_broken} beyond budgets, {harm}, {self.victims} pods)"


def cost_of(cluster, victims, now):
    victims = [pod for pod in victims if not pod.terminating]
    broken = sum(max(0, sum(map(t.selects, victims)) - allowed) for t, allowed in cluster.budgets)
    cpus, gpus = (amount or 1 for amount in cluster.total)
    work = sum(
        max(pod.requests[0] * gpus, pod.requests[1] * cpus) * int(now - pod.started)
        for pod in victims
        if pod.started is not None
    )
    highest = max((pod.priority for pod in victims), default=float("-inf"))
    return Cost(broken, highest, Fraction(work, cpus * gpus), len(victims))


def may_evict(cluster, pod):
    is_confined = cluster.has_quota or cluster.has_tiers
    return pod.priority < cluster.priority and (pod in cluster.sharing or not is_confined)


def is_whole(group, pods):
    """Whether a gang can run on just these members."""
    roles = Counter(pod.role for pod in pods)
    subgroups = Counter(pod.subgroup for pod in pods if pod.subgroup)
    return (
        len(pods) >= group.minimum
        and all(roles[role] >= count for role, count in group.roles.items())
        and len(subgroups) >= group.min_subgroups
        and all(size >= group.subgroup_size for size in subgroups.values())
    )


def with_dependants(victims):
    """These pods, and all that must go with them: their subgroups, or their whole gangs."""
    gone = set(victims)
    for group in {pod.group for pod in victims if pod.group and not pod.terminating}:
        broken = {pod.subgroup for pod in group.pods if pod in victims and pod.subgroup}
        gone.update(pod for pod in group.pods if pod.subgroup in broken)
        if group.goes_whole or not is_whole(group, [p for p in group.pods if p not in gone]):
            gone.update(group.pods)
    return frozenset(gone)


def share(key, one, other):
    return key in one.labels and one.labels[key] == other.labels.get(key)


def keys_apart(one, other):
    """The node labels that two pods must not share."""
    keys = [term.key for term in one.anti_affinity if term.selects(other)]
    keys += [term.key for term in other.anti_affinity if term.selects(one)]
    return [*keys, HOST] if one.ports & other.ports else keys


def keys_together(one, other):
    """The node labels that two members of a gang must share."""
    in_one_subgroup = one.subgroup and one.subgroup == other.subgroup
    keys = one.group.topology, one.group.subgroup_topology if in_one_subgroup else None
    return [key for key in keys if key]


def is_selected(pod, node):
    return pod.node_selector.items() <= node.labels.items()


def suits(pod, node):
    """Whatever other pods there are."""
    keys = keys_together(pod, pod) + [term.key for term in pod.affinity + pod.spread]
    has_keys = all(key in node.labels for key in keys)
    return has_keys and is_selected(pod, node) and node.taints <= pod.tolerated


class Room:
    """The cluster without the pods that are `gone`.

    A pod in `undecided` counts as there or as gone, whichever favours the gang in each rule. So
    what does not fit here fits in no way of deciding them.
    """

    def __init__(self, cluster, gone, undecided=frozenset()):
        self._nodes = cluster.nodes.values()
        self.staying = [p for p in cluster.running if p not in gone and p not in undecided]
        self._undecided = undecided
        self._running = [(pod, pod.node) for pod in cluster.running]
        self.free = {node.name: node.allocatable for node in self._nodes}
        for pod in self.staying:
            self.free[pod.node.name] = less(self.free[pod.node.name], pod.requests)
        # A Queue lets go of a terminating pod's share at once, so no limit is held to count it.
        used = sum_of(
            p.requests for p in self.staying if p in cluster.sharing and not p.terminating
        )
        self.headroom = less(cluster.limit, used)

    def welcoming(self, pod, nodes, seats):
        """Those of `nodes` where its affinity and spread hold, after the members in `seats`."""
        sure = [(other, other.node) for other in self.staying] + seats
        possible = sure + [(other, other.node) for other in self._undecided]
        for term in pod.affinity:
            values = _values(term, possible)
            is_first = term.selects(pod) and not _values(term, sure)
            # No eviction frees it of its affinity: it only may replace the pods that it follows.
            before = _values(term, self._running)
            starts = {
                n.labels[term.key]
                for n in nodes
                if is_first and (not before or n.labels[term.key] in before)
            }
            nodes = [node for node in nodes if node.labels[term.key] in starts.union(values)]
        for term in pod.spread:
            eligible = [n for n in self._nodes if term.key in n.labels and is_selected(pod, n)]
            least, most = (
                _values(
                    term, [(p, n) for p, n in pods if not p.terminating and is_selected(pod, n)]
                )
                for pods in (sure, possible)
            )
            lowest = min((most.count(node.labels[term.key]) for node in eligible), default=0)
            allowed = lowest + term.max_skew - term.selects(pod)
            nodes = [node for node in nodes if least.count(node.labels[term.key]) <= allowed]
        return nodes


def less(amounts, taken):
    return amounts[0] - taken[0], amounts[1] - taken[1]


def times_in(requests, amounts):
    """How often they fit. Every pod requests CPU."""
    by_cpu = amounts[0] // requests[0]
    return min(by_cpu, amounts[1] // requests[1]) if requests[1] else by_cpu


def _values(term, seats):
    return [n.labels[term.key] for pod, n in seats if term.key in n.labels and term.selects(pod)]
