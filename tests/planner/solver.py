"""Finds the cheapest plan for a cluster's waiting gang, by brute force with pruning."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from tests.planner import rules
from tests.planner.cluster import sum_of
from tests.planner.rules import Room, less, times_in


class Plan(NamedTuple):
    seats: dict  # each member's node
    victims: frozenset


class Solver:
    def __init__(self, cluster):
        self.cluster = cluster
        self._apart = cache(rules.keys_apart)
        self._beside = cache(self._beside)
        self._suitable = {
            pod: [node for node in cluster.nodes.values() if rules.suits(pod, node)]
            for pod in cluster.members
        }
        # Only affinity and spread depend on the order in which members come.
        self._terms = [term for pod in cluster.members for term in pod.affinity + pod.spread]
        self._ordered = {
            pod
            for pod in cluster.pods.values()
            if pod.affinity or pod.spread or any(term.selects(pod) for term in self._terms)
        }
        self._selections = self._select()

    def cheapest(self, now):
        """The plan of the least cost, or None. Each pod in turn is either kept or evicted."""
        cluster, best, bound = self.cluster, None, None

        def cost(victims):
            return rules.cost_of(cluster, victims, now)

        def branch(gone, undecided):
            nonlocal best, bound
            if bound and cost(gone) >= bound:
                return
            after = {pod: rules.with_dependants(gone | {pod}) for pod in undecided}
            costs = {pod: cost(after[pod]) for pod in undecided if after[pod] <= gone | undecided}
            undecided = frozenset(p for p in costs if not bound or costs[p] < bound)
            seats = self.fit(Room(cluster, gone, undecided))
            if seats is None:
                return
            room = Room(cluster, gone)
            if self.holds(room, seats):
                best, bound = Plan(seats, gone - cluster.terminating), cost(gone)
                return
            pod = max(undecided, key=lambda p: (self._blame(p, room, seats), costs[p], p.name))
            branch(gone, undecided - {pod})
            branch(after[pod], undecided - after[pod])

        if seats := self.fit(Room(cluster, cluster.terminating)):
            return Plan(seats, frozenset())
        evictable = frozenset(pod for pod in cluster.running if rules.may_evict(cluster, pod))
        branch(cluster.terminating, evictable - cluster.terminating)
        return best

    def fit(self, room):
        """Seats for a whole gang, or None."""
        nodes = cache(lambda pod: self._nodes_for(pod, room))
        for selection in self._selections:
            if seats := self._arrange(room, [(pods, nodes(pods[0])) for pods in selection]):
                return seats
        return None

    def holds(self, room, seats):
        """Whether these members can take these nodes, in some order."""
        choices = [
            ([pod], [node] if node in self._nodes_for(pod, room) else [])
            for pod, node in seats.items()
        ]
        return self._arrange(room, choices) is not None

    def fits_greedily(self, room):
        """With the largest member first, each on the emptiest node. This only sorts the cases."""
        seats, free = {}, dict(room.free)
        for pod in sorted(self.cluster.members, key=lambda pod: pod.requests[::-1], reverse=True):
            nodes = sorted(self._suitable[pod], key=lambda n: -times_in(pod.requests, free[n.name]))
            if node := next((n for n in nodes if self.holds(room, seats | {pod: n})), None):
                seats[pod], free[node.name] = node, less(free[node.name], pod.requests)
        sizes = Counter(pod.subgroup for pod in seats)
        gang = self.cluster.gang
        kept = [
            pod for pod in seats if not pod.subgroup or sizes[pod.subgroup] >= gang.subgroup_size
        ]
        return rules.is_whole(gang, kept)

    def _select(self):
        """Each choice of members that makes the gang whole, as lists of members that are alike."""
        alike = {}
        for pod in self.cluster.members:
            alike.setdefault(repr(vars(replace(pod, name="", group=None))), []).append(pod)
        kinds = sorted(alike.values(), key=lambda pods: pods[0].requests[::-1], reverse=True)
        chosen = {}
        for counts in sorted(product(*(range(len(pods) + 1) for pods in kinds)), key=sum):
            selection = [pods[:count] for pods, count in zip(kinds, counts, strict=True) if count]
            members = frozenset(pod for pods in selection for pod in pods)
            # A further member can help only through another's affinity or spread.
            is_needless = any(c <= members and not (members - c) & self._ordered for c in chosen)
            if not is_needless and rules.is_whole(self.cluster.gang, members):
                chosen[members] = selection
        return list(chosen.values())

    def _nodes_for(self, pod, room):
        nodes = [n for n in self._suitable[pod] if times_in(pod.requests, room.free[n.name]) > 0]
        for other in room.staying:
            for key in self._apart(pod, other):
                nodes = [node for node in nodes if not rules.share(key, node, other.node)]
        return nodes

    def _beside(self, pod, other, name):
        """The names of the nodes that a member may take if `other` is on that one."""
        taken = self.cluster.nodes[name]
        return {
            node.name
            for node in self.cluster.nodes.values()
            if all(rules.share(key, node, taken) for key in rules.keys_together(pod, other))
            and not any(rules.share(key, node, taken) for key in self._apart(pod, other))
        }

    def _arrange(self, room, choices):
        """Seats for all, given lists of members that are alike, each with its possible nodes."""
        wanted = sum_of(pod.requests for pods, _ in choices for pod in pods)
        if min(less(room.headroom, wanted)) < 0:
            return None
        tried = set()

        def extend(choices, seats, free, state):
            if not choices:
                return dict(seats)
            if not self._has_room(choices, free):
                return None
            for pods, nodes in [c for c in choices if c[0][0] in self._ordered] or choices[:1]:
                first, pod = pods[0], pods[-1]
                has_terms = pod.affinity or pod.spread
                for node in room.welcoming(pod, nodes, seats) if has_terms else nodes:
                    reached = tuple(sorted((*state, (first.name, node.name))))
                    if reached in tried:
                        continue
                    tried.add(reached)
                    left = free | {node.name: less(free[node.name], pod.requests)}
                    rest = [
                        (waiting, self._narrow(waiting[0], possible, first, node, left))
                        for others, possible in choices
                        if (waiting := others[:-1] if others is pods else others)
                    ]
                    if found := extend(rest, [*seats, (pod, node)], left, reached):
                        return found
            return None

        return extend(choices, [], room.free, ())

    def _narrow(self, pod, nodes, other, taken, free):
        allowed = self._beside(pod, other, taken.name)
        is_full = times_in(pod.requests, free[taken.name]) < 1
        return [n for n in nodes if n.name in allowed and not (is_full and n is taken)]

    def _has_room(self, choices, free):
        """False if mere counting shows that they cannot all fit."""
        for pods, nodes in choices:
            if sum(times_in(pods[0].requests, free[node.name]) for node in nodes) < len(pods):
                return False
            for key in self._apart(pods[0], pods[0]):
                domains = {node.labels.get(key) for node in nodes}
                if None not in domains and len(domains) < len(pods):
                    return False
        usable = sum_of(free[name] for name in {n.name for _, nodes in choices for n in nodes})
        return min(less(usable, sum_of(p.requests for pods, _ in choices for p in pods))) >= 0

    def _blame(self, pod, room, seats):
        """How surely a running pod is in the way of these seats. It affects only the speed."""
        here = sum_of(member.requests for member, node in seats.items() if node is pod.node)
        clashes = any(
            rules.share(key, node, pod.node)
            for member, node in seats.items()
            for key in self._apart(member, pod)
        )
        is_over_limit = min(less(room.headroom, sum_of(member.requests for member in seats))) < 0
        return (
            clashes or min(less(room.free[pod.node.name], here)) < 0,
            is_over_limit and pod in self.cluster.sharing,
            pod in self._ordered,
        )
