"""The entry of one type that each node should have by now, and how many have theirs."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from moorage.api.katalyst.configs import Progress
from moorage.api.katalyst.nodes import ConfigType, CustomNodeConfig, TargetConfig
from moorage.controllers.katalyst.kcc.offers import Offers, target_key


class _Standing(NamedTuple):
    """The key of the target that wins a node, and the key and hash in its entry. Empty for none."""

    winner: str = ""
    held: str = ""
    hash: str = ""


class Affected(NamedTuple):
    nodes: set[str]  # whose entry may be due for a change
    targets: set[str]  # whose progress may have changed


class Rollout:
    """A target's canaries are the first of its nodes by name."""

    def __init__(self, type: ConfigType) -> None:
        self.offers = Offers({})
        self._type = type
        self._standings: dict[str, _Standing] = {}
        self._nodes: dict[str, list[str]] = {}  # by winner, sorted
        self._holders: Counter[tuple[str, str, bool]] = Counter()  # by entry, and if it also wins

    def update(self, cncs: Mapping[str, CustomNodeConfig | None]) -> Affected:
        """Give it each CNC that has changed or that new `offers` concern; None if not served."""
        affected = Affected(set(cncs), set())
        moves: Counter[str] = Counter()
        for name, cnc in cncs.items():
            old, new = self._standings.pop(name, _Standing()), self._standing(cnc)
            if any(new):
                self._standings[name] = new
            if old != new:
                affected.targets.update(filter(None, (old.winner, old.held, new.winner, new.held)))
                self._count(old, -1)
                self._count(new, 1)
            if old.winner != new.winner:
                self._move(name, old.winner, new.winner)
                moves.update(filter(None, (old.winner, new.winner)))
        # Each node that comes or goes shifts the others by one place, and the cutoff by one.
        for key, count in moves.items():
            nodes = self._nodes.get(key, [])
            if nodes and self.offers.by_key[key].claim.canary is not None:
                cutoff = self._canaries(key)
                affected.nodes.update(nodes[max(0, cutoff - 2 * count) : cutoff])
        return affected

    def choose(self, node: CustomNodeConfig, present: TargetConfig | None) -> TargetConfig | None:
        """While the choice is in doubt a node keeps what it has, for as long as that exists.

        One that a rollout has yet to reach keeps it even then, since its agent has a copy.
        """
        winners = self.offers.winners(node)
        if len(winners) == 1:
            claim, entry = self.offers.by_key[key := winners[0]]
            is_canary = bisect_left(self._nodes[key], node.key) < self._canaries(key)
            if claim.paused or not is_canary:
                return present
            if entry:
                return entry
        held = self.offers.by_key.get(target_key(present)) if present else None
        return present if held and (winners or held.claim.paused or not held.entry) else None

    def progress(self, key: str) -> Progress:
        digest = self.offers.by_key[key].claim.hash
        return Progress(
            current_hash=digest,
            target_nodes=len(self._nodes.get(key, ())),
            canary_nodes=self._canaries(key),
            updated_target_nodes=self._holders[key, digest, True],
            updated_nodes=self._holders[key, digest, True] + self._holders[key, digest, False],
        )

    def _canaries(self, key: str) -> int:
        return self.offers.by_key[key].claim.canaries(len(self._nodes.get(key, ()))) or 0

    def _standing(self, cnc: CustomNodeConfig | None) -> _Standing:
        if cnc is None:
            return _Standing()
        winners = self.offers.winners(cnc)
        winner = winners[0] if len(winners) == 1 else ""
        for entry in cnc.status.katalyst_custom_config_list:
            if entry.config_type == self._type:
                return _Standing(winner, target_key(entry), entry.hash)
        return _Standing(winner)

    def _count(self, standing: _Standing, sign: int) -> None:
        if standing.held:
            group = standing.held, standing.hash, standing.held == standing.winner
            self._holders[group] += sign
            if not self._holders[group]:
                del self._holders[group]

    def _move(self, name: str, source: str, destination: str) -> None:
        if source:
            nodes = self._nodes[source]
            del nodes[bisect_left(nodes, name)]
            if not nodes:
                del self._nodes[source]
        if destination:
            insort(self._nodes.setdefault(destination, []), name)
