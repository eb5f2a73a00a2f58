"""Places a pod only where single cards have room for it, and says which they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from moorage.api import gpu_cards
from moorage.engine.cache.arrays import Ints, Mask, RowList, mask_of
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.plugin import Filter, Plugin, PreFilter, Reserve, Score
from moorage.engine.framework.status import NodeStatus, Status, unresolvable
from moorage.plugins.volcano.devices.deviceshare.cards import (
    BINPACK,
    SPREAD,
    CardRoom,
    CardWant,
    binpack_rating,
    no_rating,
    spread_rating,
)
from moorage.plugins.volcano.devices.deviceshare.fragmentation import SharedCards
from moorage.plugins.volcano.devices.deviceshare.ledger import AssignCards, CardLedger
from moorage.plugins.volcano.devices.deviceshare.numbered import NumberedCards
from moorage.plugins.volcano.devices.deviceshare.virtual import (
    PER_CARD,
    Labels,
    Sharing,
    VirtualCards,
)
from moorage.plugins.volcano.devices.node_parts import TAKEN, TOO_SMALL, UNSUITED, Rate
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin

_SHARING = "deviceshare.GPUSharingEnable"
_NUMBER = "deviceshare.GPUNumberEnable"
_VIRTUAL = "deviceshare.VGPUEnable"
_POLICY = "deviceshare.SchedulePolicy"
_RESOURCES = {_SHARING: gpu_cards.GPU_MEMORY, _NUMBER: gpu_cards.GPU_NUMBER}
_RATINGS: dict[str, Rate] = {"": no_rating, BINPACK: binpack_rating, SPREAD: spread_rating}
_EXCLUSIVE = "deviceshare.GPUExclusiveRules"
_ASCEND = ("deviceshare.AscendHAMiVNPUEnable", "deviceshare.AscendMindClusterVNPUEnable")
_MIG_LAYOUTS = ("deviceshare.KnownGeometriesCMName", "deviceshare.KnownGeometriesCMNamespace")
_MIG_ONLY = "node(s) had GPU cards in mig mode, which moorage does not give out"


class Packer(Protocol):
    """A policy that chooses the cards as well as the node."""

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None: ...

    def grant(self, room: CardRoom, want: CardWant) -> gpu_cards.Slices | None: ...


PACKERS: dict[str, Callable[[CardLedger], Packer]] = {"fragmentation": SharedCards}


class DeviceShare(JobPlugin, PreFilter, Filter, Score, Reserve):
    pod_annotations = (
        gpu_cards.USE_TYPES,
        gpu_cards.AVOID_TYPES,
        gpu_cards.USE_IDS,
        gpu_cards.AVOID_IDS,
        gpu_cards.GROUP_POLICY,
        gpu_cards.MODE,
    )
    node_annotations = (gpu_cards.UNHEALTHY_IDS, gpu_cards.REGISTER)

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        for key in _ASCEND:
            if args.flag(key, default=False):
                raise ValueError(f"{key}: moorage cannot share Ascend cards; remove the argument")
        for key in _MIG_LAYOUTS:
            args.text(key)  # a pod that needs a MIG card is told
        modes = [mode for mode in (_SHARING, _NUMBER, _VIRTUAL) if args.flag(mode, default=False)]
        if len(modes) > 1:
            raise ValueError(f"{' and '.join(modes)} would each give out the cards; keep one")
        if not modes:
            args.warn(f"it does nothing; set {_SHARING}, {_NUMBER} or {_VIRTUAL} to true")
        self._mode = modes[0] if modes else ""
        self._ledger: CardLedger = cluster.index(
            VirtualCards if self._mode == _VIRTUAL else NumberedCards
        )
        if self._mode == _VIRTUAL and args.switch("enablePredicate"):
            self.accounts_for = PER_CARD
        # No device plugin unlocks a node after handing out whole cards.
        locks = args.flag("deviceshare.NodeLockEnable", default=False) and self._mode != _NUMBER
        self._lock = self._ledger.lock if locks else ""
        policy = args.choice(_POLICY, (BINPACK, SPREAD, *PACKERS), default="")
        packs = policy in PACKERS
        self._packer = PACKERS[policy](self._ledger) if packs and self._mode else None
        self._weight = args.integer("deviceshare.ScheduleWeight", 1 if packs else 0)
        self._sharing = Sharing("" if packs else policy, _exclusive_rules(args))
        self._rate = _RATINGS.get(policy, no_rating) if self._mode == _VIRTUAL else no_rating

    def filters(self) -> Sequence[Plugin]:
        return (self,) if self._mode else ()

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        scores = self._packer or self._rate is not no_rating
        return ((self, self._weight),) if self._weight and scores else ()

    def pre_filter(self, pod: PodInfo) -> Status | None:
        mode = pod.shape.annotations.get(gpu_cards.MODE, gpu_cards.HAMI_CORE)
        if mode == gpu_cards.HAMI_CORE or self._mode != _VIRTUAL or not self._want(pod.shape):
            return None
        return unresolvable(
            f"moorage cannot honour the pod's annotation {gpu_cards.MODE}; "
            f'remove it, or make it "{gpu_cards.HAMI_CORE}"'
        )

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        want = self._want(pod.shape)
        if want is None:
            return ()
        verdicts = self._ledger.verdicts(want, self._rate)
        unsuited = verdicts == UNSUITED
        mig_rows = self._ledger.mig_rows if isinstance(self._ledger, VirtualCards) else ()
        mig = mask_of(np.fromiter(mig_rows, np.intp), len(verdicts))
        return [
            NodeStatus(unsuited & mig, _MIG_ONLY, unresolvable=True),
            NodeStatus(unsuited & ~mig, "node(s) had no suitable GPU card", unresolvable=True),
            NodeStatus(
                verdicts == TOO_SMALL,
                "node(s) had too few or too small GPU cards",
                unresolvable=True,
            ),
            NodeStatus(verdicts == TAKEN, "node(s) had too little room on their GPU cards"),
        ]

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        if self._packer:
            return self._packer.score(pod, rows)
        want = self._want(pod.shape)
        if want is None:
            return None
        return np.maximum(self._ledger.verdicts(want, self._rate).take(rows), 0)

    def reserve(self, pod: PodInfo, row: int) -> AssignCards | None:
        want = self._want(pod.shape)
        if want is None:
            return None
        pick = self._packer.grant if self._packer else CardRoom.grant
        given = self._ledger.give(pod, want, row, pick)
        annotations = partial(self._ledger.annotations, given.node, given.grant)
        return AssignCards(given.node, annotations, self._lock, given.if_taken_back)

    def unreserve(self, pod: PodInfo) -> None:
        self._ledger.take_back(pod)

    def depends_on_pods(self, pod: PodInfo) -> bool:
        return self._want(pod.shape) is not None

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        return self.depends_on_pods(pod) and self._ledger.want_of(other) is not None

    def _want(self, shape: Shape) -> CardWant | None:
        if isinstance(self._ledger, VirtualCards):
            self._ledger.follow(self._sharing)  # not sooner, since a conf may yet be refused
        resource = _RESOURCES.get(self._mode)
        return None if resource and resource not in shape.requests else self._ledger.want_of(shape)


def _exclusive_rules(args: Arguments) -> tuple[Labels, ...]:
    rules = args.structured(_EXCLUSIVE, list[dict[str, str]], '[{app: "train"}]') or ()
    return tuple(frozenset(rule.items()) for rule in rules if rule)
