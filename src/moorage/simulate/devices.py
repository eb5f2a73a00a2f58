"""What the controller manager and the scheduler's writes do to ResourceClaims."""

from collections.abc import Container, Iterable
from typing import Any

from msgspec.structs import replace

from moorage.api.devices import (
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    ClaimSpec,
    ClaimStatus,
    ResourceClaim,
    claim_name,
)
from moorage.api.meta import Kind, ObjectMeta, OwnerReference
from moorage.api.node import Node
from moorage.api.pod import POD, Pod, PodResourceClaim, ResourceClaimStatus
from moorage.api.scheduling import NATIVE_GROUP, NativeGroup, native_kind
from moorage.engine import PodError, PodInfo
from moorage.engine.engine import Engine
from moorage.plugins.devices.counts import DeviceCounts
from moorage.plugins.devices.extended import ServedResources
from moorage.plugins.devices.ledger import Booking, Ledger
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.devices.writes import BookClaims, DeleteClaims, ReleaseClaim
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import RESOURCE_CLAIM_TEMPLATE
from moorage.simulate.names import generated_names
from moorage.simulate.world import World


def with_generated_claims(world: World, pod: Pod) -> Pod:
    """Make the claims that a pod's templates call for, and name them in its status."""
    if not pod.spec.resource_claims or pod.finished:
        return pod
    statuses = list(pod.status.resource_claim_statuses)
    for entry in pod.spec.resource_claims:
        if claim_name(pod, entry) == "":
            made = _claim_of_group(world, pod, entry) or _generate(world, POD, pod.metadata, entry)
            statuses += [made] if made else []
    return replace(pod, status=replace(pod.status, resource_claim_statuses=tuple(statuses)))


def _claim_of_group(world: World, pod: Pod, entry: PodResourceClaim) -> ResourceClaimStatus | None:
    """If the pod's PodGroup has the same entry, one claim is made for all its members."""
    kind, named = native_kind(world.features), pod.spec.scheduling_group
    if kind is None or named is None:
        return None
    group = world.objects[kind].get(f"{pod.metadata.namespace}/{named.pod_group_name}")
    if not isinstance(group, NativeGroup) or entry not in group.spec.resource_claims:
        return None
    statuses = group.status.resource_claim_statuses
    made = next((each for each in statuses if each.name == entry.name), None)
    if made is None and (made := _generate(world, kind, group.metadata, entry)):
        status = replace(group.status, resource_claim_statuses=(*statuses, made))
        world.objects[kind][group.key] = replace(group, status=status)
    return made


def _generate(
    world: World, kind: Kind[Any], owner: ObjectMeta, entry: PodResourceClaim
) -> ResourceClaimStatus | None:
    key = f"{owner.namespace}/{entry.resource_claim_template_name}"
    template, claims = (
        world.objects[RESOURCE_CLAIM_TEMPLATE].get(key),
        world.objects[RESOURCE_CLAIM],
    )
    if template is None:
        world.findings.note("pods name ResourceClaimTemplates that the input lacks", key)
        return None
    names = generated_names(f"{owner.name}-{entry.name}-")
    name = next(name for name in names if f"{owner.namespace}/{name}" not in claims)
    claims[f"{owner.namespace}/{name}"] = claim_owned_by(kind, owner, name, template.spec.spec)
    return ResourceClaimStatus(entry.name, name)


def claim_owned_by(kind: Kind[Any], owner: ObjectMeta, name: str, spec: ClaimSpec) -> ResourceClaim:
    reference = OwnerReference(kind.api_version, kind.name, owner.name, owner.uid, controller=True)
    uid = f"{owner.namespace}/{name}"
    return ResourceClaim(
        ObjectMeta(name, owner.namespace, uid, owner_references=(reference,)), spec
    )


def is_a_groups(claim: ResourceClaim) -> bool:
    """Whether it was made from a PodGroup's template, and not from a pod's."""
    owner = claim.metadata.controller
    return owner is not None and owner.kind == NATIVE_GROUP.name


def write_claims(engine: Engine, work: Iterable[object], pod: PodInfo) -> None:
    """Of a decision's pre-bind or post-filter writes, carry out those to claims."""
    for item in work:
        if isinstance(item, ReleaseClaim):
            leaving = item.claim.status.reserved_for if item.deallocate else ()
            _release(engine, item.claim, {pod.uid, *(each.uid for each in leaving)})
        elif isinstance(item, DeleteClaims):
            for claim in item.claims:
                engine.observe(RESOURCE_CLAIM, claim, None)
        elif isinstance(item, BookClaims):
            if item.mappings:
                _create(engine, item.bookings[-1])
            for booking in item.bookings:
                claim = engine.cluster.objects(RESOURCE_CLAIM)[booking.claim.key]  # as it now is
                added = () if claim.is_reserved_for(booking.consumer.uid) else (booking.consumer,)
                status = ClaimStatus(booking.allocation, claim.status.reserved_for + added)
                if added or claim.status.allocation is None:  # a group's is written only once
                    engine.observe(RESOURCE_CLAIM, claim, replace(claim, status=status))
                booking.close()


def allocate_for_bound(engine: Engine, pods: Iterable[Pod], findings: Findings) -> None:
    """A bound pod has its devices, even where the input lacks the allocation."""
    cluster = engine.cluster
    plugins = (each for profile in engine.profiles.values() for each in profile.reserves)
    plugin = next((each for each in plugins if isinstance(each, DynamicResources)), None)
    if plugin is None or not cluster.objects(RESOURCE_SLICE):
        return
    for pod in filter(None, (cluster.placed(each.metadata.uid) for each in pods)):
        if pod.uid in cluster.singled_out:  # its claim for extended resources is there
            continue
        try:
            work = plugin.reserve(pod, cluster.pod_rows[pod.uid])
        except PodError:
            findings.note("bound pods' devices are not counted; add their ResourceClaims", pod.key)
            continue
        if work and any(booking.allocates for booking in work.bookings):
            write_claims(engine, [work], pod)
        plugin.unreserve(pod)


def release_claims_of(engine: Engine, pod: PodInfo) -> None:
    """The pod is gone."""
    for own in engine.cluster.index(Ledger).extended_claims(pod.uid):
        engine.observe(RESOURCE_CLAIM, own, None)
    claims = engine.cluster.objects(RESOURCE_CLAIM)
    for entry in pod.shape.spec.resource_claims:
        claim = claims.get(f"{pod.shape.namespace}/{claim_name(pod.pod, entry)}")
        if claim is not None and claim.is_reserved_for(pod.uid):
            _release(engine, claim, {pod.uid})


def release_claims_of_group(engine: Engine, group: NativeGroup) -> None:
    """The group is gone. Until then it keeps its claims, even with no pod on a node."""
    claims, meta = engine.cluster.objects(RESOURCE_CLAIM), group.metadata
    named = [entry.resource_claim_name for entry in group.spec.resource_claims]
    made = [status.resource_claim_name for status in group.status.resource_claim_statuses]
    for name in (*named, *made):
        claim = claims.get(f"{meta.namespace}/{name}")
        if claim is not None and claim.is_reserved_for(meta.uid):
            _release(engine, claim, {meta.uid})


def with_device_counts(engine: Engine, nodes: list[Node]) -> list[Node]:
    """For reports: the nodes, with their devices as the extended resources that those serve."""
    cluster = engine.cluster
    served = cluster.index(ServedResources).classes
    shown = [name for name, of in served.items() if name == of.spec.extended_resource_name]
    shown += [name for name in served if cluster.resources[name].asked_of_devices(cluster.usable)]
    if not shown:
        return nodes
    totals, counted = {name: cluster.shared(DeviceCounts).by_row(name) for name in shown}, []
    for node in nodes:
        row = cluster.rows[node.key]
        counts = {
            name: total.item(row)
            for name, total in totals.items()
            if total[row] and not cluster.resources[name].offered[row]
        }
        status = replace(node.status, allocatable=node.status.allocatable | counts)
        counted.append(replace(node, status=status))
    return counted


def _create(engine: Engine, booking: Booking) -> None:
    planned, claims = booking.claim, engine.cluster.objects(RESOURCE_CLAIM)
    meta = planned.metadata
    name = next(n for n in generated_names(meta.name) if f"{meta.namespace}/{n}" not in claims)
    booking.was_created(replace(planned, metadata=replace(meta, name=name)))
    engine.observe(RESOURCE_CLAIM, None, booking.claim)


def _release(engine: Engine, claim: ResourceClaim, consumers: Container[str]) -> None:
    others = tuple(each for each in claim.status.reserved_for if each.uid not in consumers)
    status = ClaimStatus(claim.status.allocation if others else None, others)
    engine.observe(RESOURCE_CLAIM, claim, replace(claim, status=status))
