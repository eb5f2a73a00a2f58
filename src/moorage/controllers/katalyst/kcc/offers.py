"""Which target of one type applies to a node."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from moorage.api import selectors
from moorage.api.katalyst.nodes import TargetConfig
from moorage.api.meta import Object
from moorage.api.selector_index import SelectorIndex
from moorage.controllers.katalyst.kcc.claims import Claim


class Offer(NamedTuple):
    """A live target. `entry` is None unless it is valid, and an agent that reads it can tell."""

    claim: Claim
    entry: TargetConfig | None


class Offers:
    def __init__(self, offers: Mapping[str, Offer]) -> None:
        self.by_key = offers
        self._global: list[str] = []
        self._by_node: defaultdict[str, list[str]] = defaultdict(list)
        self._by_label: SelectorIndex[str] = SelectorIndex()
        for key, offer in offers.items():
            if offer.claim.form == "global":
                self._global.append(key)
            elif offer.claim.form == "selector":
                self._by_label.add(key, offer.claim.selector)
            for node in offer.claim.nodes:
                self._by_node[node].append(key)

    def winners(self, node: Object) -> list[str]:
        """The keys of the targets with the best claim to the node. Several are a tie."""
        return self._by_node.get(node.key) or self._by_labels(node) or self._global

    def differences(self, before: "Offers") -> Iterator[tuple[str, Claim]]:
        """The key of each target that has changed, with what it claimed or claims."""
        for key in self.by_key.keys() | before.by_key.keys():
            old, new = before.by_key.get(key), self.by_key.get(key)
            if old != new:
                yield from {(key, offer.claim) for offer in (old, new) if offer}

    def _by_labels(self, node: Object) -> list[str]:
        labels = node.metadata.labels
        claims = ((key, self.by_key[key].claim) for key in self._by_label.candidates(labels))
        matching = {key: c.priority for key, c in claims if selectors.matches(c.selector, labels)}
        highest = max(matching.values(), default=0)
        return [key for key, priority in matching.items() if priority == highest]


def target_key(entry: TargetConfig) -> str:
    return f"{entry.config_namespace}/{entry.config_name}".removeprefix("/")
