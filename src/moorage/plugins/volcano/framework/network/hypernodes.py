"""Follows HyperNodes and nodes, and works out the fabric when it is next wanted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from moorage.api.limits import MEMBER_STEPS, brief
from moorage.api.meta import Kind
from moorage.api.network_topology import HYPER_NODE, HyperNodeMember, HyperNodeSpec
from moorage.api.node import Node
from moorage.engine.cache.arrays import RowList
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.domains import Domains, LabelDomains, joined
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.network.patterns import Names

_STEPS_PER_REQUIREMENT = 4
_MOST_FAULTS = 10  # logged for one HyperNode


class _Budget:
    """Limits the work of matching one HyperNode's members. An exactMatch is free."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > MEMBER_STEPS:
            raise ValueError(
                f"matching its members takes more than moorage's limit of {MEMBER_STEPS:,} steps; "
                "use fewer or simpler patterns and selectors"
            )


@dataclass(frozen=True, slots=True)
class _Match:
    rows: frozenset[int]
    steps: int  # charged on every use, so that the limit does not depend on what is cached


class _NodePatterns:
    """The nodes that patterns match. A cached pattern is tried only on the nodes that changed."""

    def __init__(
        self, names: Mapping[int, str], changed: set[int], known: dict[str, _Match]
    ) -> None:
        self.found: dict[str, _Match] = {}
        self._changed, self._known = changed, known
        new = [row for row in changed if row in names]
        self._all, self._new = ((r, Names([names[n] for n in r])) for r in (list(names), new))

    def rows(self, pattern: str, budget: _Budget) -> frozenset[int]:
        if pattern in self.found:
            budget.spend(self.found[pattern].steps)
            return self.found[pattern].rows
        before, known = budget.spent, self._known.get(pattern, _Match(frozenset(), 0))
        rows, names = self._new if known.steps else self._all
        places = names.matching(pattern, budget.spend).tolist() if rows or not known.steps else []
        budget.spend(max(before + known.steps - budget.spent, 0))
        matched = (known.rows - self._changed).union(rows[place] for place in places)
        self.found[pattern] = _Match(matched, budget.spent - before)
        return matched


class Network(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._handle = cluster.shared(Handle)
        self._specs: dict[str, HyperNodeSpec] = {}
        self._labels: dict[int, Mapping[str, str]] = {}  # by row, for each node
        self._matches: dict[str, _Match] = {}  # by pattern
        self._changed: set[int] = set()  # the rows that changed since those were matched
        self._fabric: Domains | None = None

    def fabric(self, label_keys: tuple[str, ...]) -> Domains:
        """The labels serve only while there is no HyperNode."""
        if not self._specs:
            return self.cluster.shared(LabelDomains).of(label_keys)
        self._fabric = self._fabric or self._from_specs()
        return self._fabric

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if sign > 0 and self._labels.get(row) != node.metadata.labels:
            self._labels[row] = node.metadata.labels
            self._fabric = None
            self._changed.add(row)
        elif self.cluster.nodes[row] is None:
            del self._labels[row]
            self._fabric = None
            self._changed.add(row)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is not HYPER_NODE:
            return
        current = self.cluster.objects(HYPER_NODE).get(item.key)
        if current is None:
            del self._specs[item.key]
        elif current.spec != self._specs.get(item.key):
            self._specs[item.key] = current.spec
        else:
            return
        self._fabric = None
        self._handle.wake()

    def _from_specs(self) -> Domains:
        specs = dict(sorted(self._specs.items()))
        by_row = {row: self.cluster.names[row] for row in self._labels}
        patterns = _NodePatterns(by_row, self._changed, self._matches)
        listed = list(specs)
        hypernodes = Names(listed)
        own: dict[str, RowList] = {}
        children: dict[str, list[str]] = {name: [] for name in specs}
        for name, spec in specs.items():
            budget, nodes, faults = _Budget(), np.zeros(self.cluster.size, np.bool_), []
            for number, member in enumerate(spec.members):
                try:
                    if member.type == "HyperNode":
                        children[name] += self._children(member, listed, hypernodes, budget)
                    else:
                        nodes[self._rows(member, patterns, budget)] = True
                except ValueError as error:
                    faults.append(f"HyperNode {name}: spec.members[{number}] is left out: {error}")
            own[name] = nodes.nonzero()[0]
            if len(faults) > _MOST_FAULTS:
                more = len(faults) - _MOST_FAULTS
                faults[_MOST_FAULTS:] = [f"HyperNode {name}: {more:,} more members are left out"]
            for fault in faults:
                self._handle.notice(fault)
        self._matches, self._changed = patterns.found, set()
        rows = [
            np.unique(joined([own[each] for each in _family(name, children)])) for name in specs
        ]
        owners = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
        tiers = [spec.tier for spec in specs.values()]
        highest_first = sorted(specs.values(), key=lambda spec: -spec.tier)
        names = {spec.tier_name: spec.tier for spec in highest_first if spec.tier_name}
        levels = {tier: f"HyperNode of tier {tier}" for tier in sorted(set(tiers))}
        return Domains(joined(rows), owners, np.array(tiers), listed, levels, names)

    def _children(
        self, member: HyperNodeMember, listed: list[str], names: Names, budget: _Budget
    ) -> list[str]:
        if exact := member.selector.exact_match:
            return [exact.name] if exact.name in self._specs else []
        if regex := member.selector.regex_match:
            return [listed[place] for place in names.matching(regex.pattern, budget.spend).tolist()]
        raise ValueError("select a HyperNode by exactMatch or regexMatch")

    def _rows(self, member: HyperNodeMember, patterns: _NodePatterns, budget: _Budget) -> RowList:
        cluster, selector = self.cluster, member.selector
        if member.type != "Node":
            raise ValueError(f'its type is "{brief(member.type)}"; make it Node or HyperNode')
        if selector.exact_match:
            row = cluster.node_row(selector.exact_match.name)
            return np.array([] if row is None else [row], np.intp)
        if selector.regex_match:
            return np.fromiter(patterns.rows(selector.regex_match.pattern, budget), np.intp)
        if selector.label_match is None:
            raise ValueError("give it an exactMatch, a regexMatch or a labelMatch")
        size = len(selector.label_match.match_labels) + len(selector.label_match.match_expressions)
        budget.spend(_STEPS_PER_REQUIREMENT * (size + 1))
        nodes = cluster.usable.copy()
        for requirement in selector.label_match.compile():
            cluster.labels.narrow(nodes, requirement)
        return nodes.nonzero()[0]


def _family(name: str, children: Mapping[str, list[str]]) -> Iterator[str]:
    """A HyperNode and all below it, each once even if they form a loop."""
    seen, ahead = {name}, [name]
    while ahead:
        yield (name := ahead.pop())
        new = set(children[name]) - seen
        seen |= new
        ahead += new
