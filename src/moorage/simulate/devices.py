"""What the controller manager and the scheduler's writes do to ResourceClaims."""

from collections.abc import Iterable

from msgspec.structs import replace

from moorage.api.devices import (
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    ClaimSpec,
    ClaimStatus,
    ResourceClaim,
    claim_name,
)
from moorage.api.meta import ObjectMeta, OwnerReference
from moorage.api.node import Node
from moorage.api.pod import Pod, ResourceClaimStatus
from moorage.engine import PodError, PodInfo
from moorage.engine.engine import Engine
from moorage.plugins.devices.counts import DeviceCounts
from moorage.plugins.devices.extended import ServedResources
from moorage.plugins.devices.ledger import Booking, Ledger
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.devices.writes import BookClaims, DeleteClaims, ReleaseClaim, consumer_for
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import RESOURCE_CLAIM_TEMPLATE
from moorage.simulate.names import generated_names
from moorage.simulate.world import World


def with_generated_claims(world: World, pod: Pod) -> Pod:
    """Make the claims that a pod's templates call for, and name them in its status."""
    if not pod.spec.resource_claims or pod.finished:
        return pod
    meta, claims = pod.metadata, world.objects[RESOURCE_CLAIM]
    statuses = list(pod.status.resource_claim_statuses)
    for entry in pod.spec.resource_claims:
        if claim_name(pod, entry) != "":
            continue
        key = f"{meta.namespace}/{entry.resource_claim_template_name}"
        template = world.objects[RESOURCE_CLAIM_TEMPLATE].get(key)
        if template is None:
            world.findings.note("pods name ResourceClaimTemplates that the input lacks", key)
            continue
        names = generated_names(f"{meta.name}-{entry.name}-")
        name = next(name for name in names if f"{meta.namespace}/{name}" not in claims)
        claims[f"{meta.namespace}/{name}"] = claim_owned_by(meta, name, template.spec.spec)
        statuses.append(ResourceClaimStatus(entry.name, name))
    return replace(pod, status=replace(pod.status, resource_claim_statuses=tuple(statuses)))


def claim_owned_by(pod: ObjectMeta, name: str, spec: ClaimSpec) -> ResourceClaim:
    owner = OwnerReference("v1", "Pod", pod.name, pod.uid, controller=True)
    uid = f"{pod.namespace}/{name}"
    return ResourceClaim(ObjectMeta(name, pod.namespace, uid, owner_references=(owner,)), spec)


def write_claims(engine: Engine, work: Iterable[object], pod: PodInfo) -> None:
    """Of a decision's pre-bind or post-filter writes, carry out those to claims."""
    for item in work:
        if isinstance(item, ReleaseClaim):
            _release(engine, item.claim, pod)
        elif isinstance(item, DeleteClaims):
            for claim in item.claims:
                engine.observe(RESOURCE_CLAIM, claim, None)
        elif isinstance(item, BookClaims):
            if item.mappings:
                _create(engine, item.bookings[-1])
            for booking in item.bookings:
                claim = engine.cluster.objects(RESOURCE_CLAIM)[booking.claim.key]  # as it now is
                added = () if claim.is_reserved_for(pod.uid) else (consumer_for(pod),)
                status = ClaimStatus(booking.allocation, claim.status.reserved_for + added)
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
            _release(engine, claim, pod)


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


def _release(engine: Engine, claim: ResourceClaim, pod: PodInfo) -> None:
    others = tuple(each for each in claim.status.reserved_for if each.uid != pod.uid)
    status = ClaimStatus(claim.status.allocation if others else None, others)
    engine.observe(RESOURCE_CLAIM, claim, replace(claim, status=status))
