"""Finding the CNCs that a target's change may concern, without a look at the others."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain

from moorage.api import selectors
from moorage.api.katalyst.nodes import ConfigType, CustomNodeConfig
from moorage.api.selector_index import anchors
from moorage.controllers.katalyst.kcc.claims import Claim
from moorage.controllers.katalyst.kcc.offers import target_key


class NodeIndex:
    """`cncs` is the live store; tell `changed` of each change to it."""

    def __init__(self, cncs: Mapping[str, CustomNodeConfig]) -> None:
        self._cncs = cncs
        self._names: dict[Hashable, set[str]] = {}  # by label, and by the target that they name

    def changed(self, old: CustomNodeConfig | None, new: CustomNodeConfig | None) -> bool:
        """Returns whether anything that kcc reads or writes has changed."""
        if old and new and _inputs(old) == _inputs(new):
            return False
        if old:
            for place in set(_places(old)):
                self._names[place].discard(old.key)
                if not self._names[place]:
                    del self._names[place]
        if new:
            for place in _places(new):
                self._names.setdefault(place, set()).add(new.key)
        return True

    def concerned(self, type: ConfigType, key: str, claim: Claim) -> Iterator[str]:
        """Those that name the target, and those that it claims."""
        yield from self._names.get((type, key), ())
        yield from claim.nodes & self._cncs.keys()
        if claim.form in ("global", "selector"):
            for name in self._candidates(claim.selector):
                if selectors.matches(claim.selector, self._cncs[name].metadata.labels):
                    yield name

    def _candidates(self, selector: selectors.Selector) -> Iterable[str]:
        choices = ([self._names.get(each, ()) for each in labels] for labels in anchors(selector))
        fewest = min(choices, key=lambda groups: sum(map(len, groups)), default=None)
        return self._cncs if fewest is None else chain(*fewest)


def _inputs(cnc: CustomNodeConfig) -> object:
    meta = cnc.metadata
    return meta.labels, meta.deletion_timestamp, cnc.status.katalyst_custom_config_list


def _places(cnc: CustomNodeConfig) -> Iterator[Hashable]:
    yield from cnc.metadata.labels.items()
    for entry in cnc.status.katalyst_custom_config_list:
        yield entry.config_type, target_key(entry)
