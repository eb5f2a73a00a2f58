"""Pods get the devices that their ResourceClaims ask for."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from moorage.api.devices import (
    DEVICE_CLASS,
    MAX_CONSUMERS,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    ResourceClaim,
    claim_name,
)
from moorage.api.duration import seconds
from moorage.api.meta import Settings
from moorage.engine.arrays import Mask
from moorage.engine.cluster import Cluster
from moorage.engine.node_selection import NodeSelection
from moorage.engine.plugin import Plugin, PodError, Refusal, Veto
from moorage.engine.remedy import Failure, Remedy
from moorage.engine.shape import PodInfo
from moorage.plugins.devices.allocation import allocation_for
from moorage.plugins.devices.allocator import CANNOT_ALLOCATE, Allocator, steps_for
from moorage.plugins.devices.cel_runtime import CelError
from moorage.plugins.devices.demand import (
    Demand,
    Unschedulable,
    alternatives,
    demand_of,
    selectors_of,
)
from moorage.plugins.devices.ledger import Ledger
from moorage.plugins.devices.search import SelectorFailed
from moorage.plugins.devices.selector import compiled
from moorage.plugins.devices.writes import BookClaims, ReleaseClaim

_NOT_AVAILABLE = "resourceclaim not available on the node"
_NOTHING_TO_DEALLOCATE = Remedy("no new claims to deallocate")


class DynamicResourcesArgs(Settings, frozen=True):
    filter_timeout: Annotated[
        str, Meta(description="Bounds the search for a pod's devices. 0 means no bound.")
    ] = "10s"
    binding_timeout: Annotated[
        str, Meta(description="How long a pod waits for its devices' binding conditions.")
    ] = "10m"

    def __post_init__(self) -> None:
        seconds(self.filter_timeout, "filterTimeout")
        if seconds(self.binding_timeout, "bindingTimeout") < 1:
            raise ValueError("bindingTimeout: must be at least 1s")


class DynamicResources(Plugin):
    Args = DynamicResourcesArgs
    reads = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM)

    def __init__(self, args: DynamicResourcesArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._classes = cluster.objects(DEVICE_CLASS)
        self._claims = cluster.objects(RESOURCE_CLAIM)
        self._ledger = cluster.index(Ledger)
        self._selection = cluster.index(NodeSelection)
        self._allocator = Allocator(cluster, steps_for(seconds(args.filter_timeout)))

    def is_steady(self, pod: PodInfo) -> bool:
        return not pod.shape.spec.resource_claims

    def gate(self, pod: PodInfo) -> str | None:
        # With no class in sight the claim may never come, and a gated pod would not be told.
        if pod.shape.spec.resource_claims and self._classes:
            try:
                self._claims_of(pod)
            except Unschedulable as reason:
                return str(reason)
        return None

    def pre_filter(self, pod: PodInfo) -> Veto | None:
        if pod.shape.spec.resource_claims:
            try:
                self._assess(pod)
            except Unschedulable as reason:
                return Veto(str(reason))
        return None

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        if not pod.shape.spec.resource_claims:
            return ()
        try:
            claims, demand = self._assess(pod)
        except Unschedulable as reason:
            return [Refusal(survivors.copy(), str(reason), hopeless=True)]
        refused: list[tuple[Mask, str]] = []
        if demand.wants:
            try:
                refused += self._allocator.refusals(demand, survivors)
            except SelectorFailed as failure:
                raise self._explain(failure, claims) from None
        refused += [(away, _NOT_AVAILABLE) for _, away in self._confined(claims)]
        return [Refusal(nodes, reason, hopeless=True) for nodes, reason in refused]

    def post_filter(self, pod: PodInfo, failure: Failure) -> Remedy:
        if not pod.shape.spec.resource_claims or failure.fit.veto:
            return _NOTHING_TO_DEALLOCATE
        try:
            claims = self._claims_of(pod)
        except Unschedulable:
            return _NOTHING_TO_DEALLOCATE
        blocked = [
            nodes for _, why, nodes in failure.fit.reported() if why.reason == _NOT_AVAILABLE
        ]
        for claim, away in self._confined(claims):
            if any((nodes & away).any() for nodes in blocked):
                if self._ledger.consumers(claim) <= {pod.uid}:
                    chore = ReleaseClaim(claim, deallocate=True)
                    return Remedy("deallocation of ResourceClaim completed", chores=(chore,))
                if claim.is_reserved_for(pod.uid):  # by a binding that failed
                    chore = ReleaseClaim(claim, deallocate=False)
                    return Remedy("still not schedulable", chores=(chore,))
        return Remedy("still not schedulable") if claims else _NOTHING_TO_DEALLOCATE

    def reserve(self, pod: PodInfo, row: int) -> BookClaims | None:
        if not pod.shape.spec.resource_claims:
            return None
        try:
            claims, demand = self._assess(pod)
            picks = self._allocator.allocate(demand, row)
        except Unschedulable as reason:
            raise PodError(str(reason)) from None
        except SelectorFailed as failure:
            raise self._explain(failure, claims) from None
        if picks is None:
            raise PodError(CANNOT_ALLOCATE)
        if any(away[row] for _, away in self._confined(claims)):
            raise PodError(_NOT_AVAILABLE)
        remaining, bookings = iter(picks), []
        for claim in claims:
            allocation = claim.status.allocation or allocation_for(
                claim, remaining, self._classes, self.cluster.names[row]
            )
            bookings.append(self._ledger.book(claim, pod.uid, allocation))
        return BookClaims(tuple(bookings)) if bookings else None

    def unreserve(self, pod: PodInfo) -> None:
        self._ledger.close(pod.uid)

    def _claims_of(self, pod: PodInfo) -> list[ResourceClaim]:
        """Raises `Unschedulable` until all are there to be used."""
        claims: dict[str, ResourceClaim] = {}
        for entry in pod.shape.spec.resource_claims:
            name = claim_name(pod.pod, entry)
            if name is None:
                continue
            key = f"{pod.shape.namespace}/{name}"
            claim = self._claims.get(key)
            if claim is None:
                raise Unschedulable(self._why_missing(pod, key if name else ""))
            if claim.metadata.deletion_timestamp:
                raise Unschedulable(f'resourceclaim "{name}" is being deleted')
            owner = claim.metadata.controller
            if not entry.resource_claim_name and (owner is None or owner.uid != pod.uid):
                raise Unschedulable(
                    f"ResourceClaim {key} was not created for pod {pod.key} (pod is not owner)"
                )
            claims[key] = claim
        return list(claims.values())

    def _why_missing(self, pod: PodInfo, key: str) -> str:
        if key:
            reason = f'could not find ResourceClaim "{key}"'
        else:
            reason = f'pod "{pod.key}": ResourceClaim not created yet'
        if self._classes:
            return reason
        return f"{reason}, and moorage sees no DeviceClass of {DEVICE_CLASS.api_version}"

    def _assess(self, pod: PodInfo) -> tuple[list[ResourceClaim], Demand]:
        """The pod's claims, and what the unallocated ones ask for. Raises `Unschedulable`."""
        claims = self._claims_of(pod)
        for claim in claims:
            if self._ledger.is_being_allocated(claim):
                raise Unschedulable(
                    f"resource claim {claim.key} is in the process of being allocated"
                )
            if len(self._ledger.consumers(claim) - {pod.uid}) >= MAX_CONSUMERS:
                raise Unschedulable(
                    f"resource claim {claim.key} already has {MAX_CONSUMERS} consumers"
                )
        return claims, demand_of(_unallocated(claims), self._classes, self.cluster.time_limit)

    def _confined(self, claims: list[ResourceClaim]) -> list[tuple[ResourceClaim, Mask]]:
        """The allocated claims that not every node can use, each with the nodes that cannot."""
        return [
            (claim, ~self._selection.matching(allocation.node_selector))
            for claim in claims
            if (allocation := claim.status.allocation) and allocation.node_selector
        ]

    def _explain(self, failure: SelectorFailed, claims: list[ResourceClaim]) -> PodError:
        requests = [(c, r) for c in _unallocated(claims) for r in c.spec.devices.requests]
        claim, request = requests[failure.want]
        _, exact = alternatives(request)[failure.option]
        offer = failure.offer
        for place, selector in selectors_of(claim, exact, self._classes):
            assert selector.cel is not None
            try:
                compiled(selector.cel.expression).matches(offer.spec.driver, offer.device)
            except CelError as error:
                device = "/".join(offer.id)
                return PodError(f"{place}: CEL runtime error: {error} (on device {device})")
        raise AssertionError("a selector that failed must fail again")


def _unallocated(claims: list[ResourceClaim]) -> list[ResourceClaim]:
    return [claim for claim in claims if claim.status.allocation is None]
