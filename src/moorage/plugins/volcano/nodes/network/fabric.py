"""The network's domains, as arrays. They may nest or overlap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList, mask_of
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.labels import MISSING


@dataclass(frozen=True)
class Fabric:
    """`rows` and `owners` are parallel: an entry for each node of each domain."""

    rows: RowList
    owners: RowList
    tiers: Ints  # by domain
    levels: Sequence[int]  # the tiers that are defined, lowest first, even if they have no node
    names: Mapping[str, int]  # of tiers

    def sums(self, by_row: Ints | Mask) -> Floats:
        """By domain, the sum over its nodes."""
        sums = np.bincount(self.owners, by_row.take(self.rows), len(self.tiers))
        return sums.astype(np.float64, copy=False)

    def spread(self, by_domain: Floats, size: int) -> Floats:
        """By row, the sum over the node's domains."""
        sums = np.bincount(self.rows, by_domain.take(self.owners), size)
        return sums.astype(np.float64, copy=False)

    def nodes(self, domains: Mask, size: int) -> Mask:
        return mask_of(self.rows[domains.take(self.owners)], size)

    def nodes_of(self, domain: int, size: int) -> Mask:
        return mask_of(self.rows[self.owners == domain], size)


def joined(parts: Sequence[RowList]) -> RowList:
    return np.concatenate([np.zeros(0, np.intp), *parts])


def from_labels(cluster: Cluster, keys: Sequence[str]) -> Fabric:
    """The first key is tier 1. Racks of one name in two zones are two domains."""
    rows, owners, tiers = [], [], list[int]()
    above = np.zeros(cluster.size, np.intp)
    for tier, key in reversed(list(enumerate(keys, 1))):
        column = cluster.labels[key]
        above = np.unique(above * column.domains + column.ids, return_inverse=True)[1]
        labelled = (column.ids != MISSING).nonzero()[0]
        domains, numbers = np.unique(above.take(labelled), return_inverse=True)
        rows.append(labelled)
        owners.append(numbers + len(tiers))
        tiers += [tier] * len(domains)
    names = {key.rpartition("/")[2]: tier for tier, key in reversed(list(enumerate(keys, 1)))}
    names |= {key: tier for tier, key in enumerate(keys, 1)}
    levels = range(1, len(keys) + 1)
    return Fabric(joined(rows), joined(owners), np.array(tiers, np.int64), levels, names)
