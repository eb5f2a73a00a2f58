"""Which nodes keep a gang in the fewest domains, and which member gets which of them."""

import math
from collections.abc import Iterable

import numpy as np

from moorage.engine.cache.arrays import Ints, Mask, mask_of
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.domains import Domains
from moorage.engine.cache.shape import PodInfo

_RANK_LABELS = (
    "batch.kubernetes.io/job-completion-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
)
_LONGEST_RANK = 9  # digits
_NO_RANK = 10**_LONGEST_RANK


def rank_of(pod: PodInfo) -> int:
    """Its index in its job: from its controller's label, or else the number that ends its name."""
    meta = pod.pod.metadata
    for key in _RANK_LABELS:
        if text := meta.labels.get(key) or meta.annotations.get(key):
            break
    else:
        text = meta.name.rpartition("-")[2]
    return int(text) if text.isdecimal() and len(text) <= _LONGEST_RANK else _NO_RANK


def in_topology_order(cluster: Cluster, domains: Domains, rows: Iterable[int]) -> list[int]:
    """Nodes of one domain come together, by name. Shorter names go first, so n9 precedes n10."""
    names, places = cluster.names, domains.places(cluster.size)
    return sorted(rows, key=lambda row: (places.item(row), len(names[row]), names[row]))


def fewest_domains(domains: Domains, copies: Ints, count: int, near: Mask) -> tuple[Ints, Ints]:
    """Splits `copies`, the room by node, into what to fill and what to choose the rest from.

    The roomiest domains are filled until what remains of `count` fits in one. That one is the
    narrowest and tightest, and where possible one with a node in `near`.
    """
    filled, below, size = np.zeros_like(copies), math.inf, len(copies)
    is_far = domains.sums(near) == 0
    while True:
        room = domains.sums(copies)
        usable = ((domains.tiers < below) & (room > 0)).nonzero()[0]
        if not len(usable):
            return filled, copies
        if len(fitting := usable[room.take(usable) >= count]):
            keys = (room.take(fitting), is_far.take(fitting), domains.tiers.take(fitting))
            best = fitting.item(np.lexsort(keys).item(0))
            copies, below = copies * mask_of(domains.rows_of(best), size), domains.tiers.item(best)
            continue
        widest = usable[domains.tiers.take(usable) == domains.tiers.take(usable).max()]
        widest = widest.take(np.lexsort((-room.take(widest), is_far.take(widest))))
        whole = widest[room.take(widest).cumsum() < count]
        taken = copies * domains.nodes(mask_of(whole, len(room)), size)
        filled, copies, count = filled + taken, copies - taken, count - int(taken.sum())
