"""The network's tiers as one profile sees them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from moorage.api.gang_topology import Closeness
from moorage.api.limits import brief
from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Floats
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.domains import Domains
from moorage.engine.gangs.demand import Locality
from moorage.errors import suggest
from moorage.plugins.gang_topology import WEIGHT
from moorage.plugins.volcano.framework.network.hypernodes import Network


@dataclass(frozen=True)
class Fabric:
    cluster: Cluster
    setting: str  # where users give the labels
    labels: tuple[str, ...] = ()  # they stand for tiers while there is no HyperNode
    weight: int = WEIGHT
    tightness: Callable[[Domains, Amounts, Floats], list[Floats]] | None = None

    @property
    def domains(self) -> Domains:
        return self.cluster.index(Network).fabric(self.labels)

    def locality(self, closeness: Closeness) -> Locality:
        """For a gang with no member placed."""
        domains, allowed = self.domains, np.ones(len(self.domains.tiers), np.bool_)
        if closeness.limit is not None:
            tier = self._number_of(closeness.limit)
            allowed &= tier is not None and domains.tiers <= tier
        locality = Locality(domains, allowed, closeness.is_hard)
        if self.tightness:
            return replace(locality, tightness=partial(self.tightness, domains))
        return locality

    def problem(self, limit: int | str) -> str:
        """Why no gang could ever stay within this tier, if so."""
        domains, tier = self.domains, self._number_of(limit)
        if not domains.levels:
            return f"no tiers exist; create HyperNodes, or give {self.setting}"
        if tier is None:
            names = domains.tiers_by_name
            fix = suggest(brief(limit), names) if names else "give its number"
            return f'no network tier is named "{brief(limit)}"; {fix}'
        lowest = min(domains.levels)
        return f"the lowest network tier is {lowest}; allow that one" if tier < lowest else ""

    def _number_of(self, limit: int | str) -> int | None:
        return self.domains.tiers_by_name.get(limit) if isinstance(limit, str) else limit
