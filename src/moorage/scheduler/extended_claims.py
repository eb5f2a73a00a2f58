"""Creating and deleting the claim that serves a pod's extended resources."""

import asyncio
from contextlib import suppress

import msgspec

from moorage.api.decode import decode
from moorage.api.devices import CLAIM_FINALIZER, RESOURCE_CLAIM, ResourceClaim
from moorage.api.meta import ObjectMeta
from moorage.api.pod import POD, ExtendedClaimStatus, Pod
from moorage.engine import PodError
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.kube.updates import patch_or_update
from moorage.plugins.devices.writes import DeleteClaims
from moorage.scheduler.status import read_pod

_WATCH_SECONDS = 120.0


async def create_claim(client: Client, planned: ResourceClaim) -> ResourceClaim:
    """If the reply is lost, the claim has no device, and the next attempt deletes it."""
    meta = planned.metadata
    body = {
        "apiVersion": RESOURCE_CLAIM.api_version,
        "kind": RESOURCE_CLAIM.name,
        "metadata": {
            "generateName": meta.name,
            "annotations": meta.annotations,
            "ownerReferences": meta.owner_references,
        },
        "spec": planned.spec,
    }
    reply = await client.create(RESOURCE_CLAIM, body, meta.namespace)
    try:
        return decode(reply, ResourceClaim)
    except msgspec.DecodeError as error:
        raise errors.MalformedReply(f"cannot decode the new claim: {error}") from None


async def until_watched(informers: Informers, claim: ResourceClaim) -> None:
    informer, seen = informers.of(RESOURCE_CLAIM), asyncio.Event()
    if claim.key in informer.store:
        return

    def notice(old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if new is not None and new.metadata.uid == claim.metadata.uid:
            seen.set()

    informer.subscribe(notice)
    try:
        await asyncio.wait_for(seen.wait(), _WATCH_SECONDS)
    except TimeoutError:
        raise PodError(f"the watch did not show the new claim {claim.key}") from None
    finally:
        informer.unsubscribe(notice)


async def name_claim(client: Client, pod: Pod, status: ExtendedClaimStatus | None) -> None:
    """Tell the kubelet which claim serves the pod, or that none does."""
    meta = pod.metadata
    patch = {"metadata": {"uid": meta.uid}, "status": {"extendedResourceClaimStatus": status}}
    reply = await patch_or_update(
        client, POD, meta.name, patch, meta.namespace, subresource="status"
    )
    if status and b'"extendedResourceClaimStatus"' not in reply:
        raise PodError(
            "the API server dropped status.extendedResourceClaimStatus; "
            "turn on its feature gate DRAExtendedResource"
        )


async def delete_claim(client: Client, claim: ResourceClaim) -> None:
    meta = claim.metadata
    patch = {
        "metadata": {"uid": meta.uid, "$deleteFromPrimitiveList/finalizers": [CLAIM_FINALIZER]}
    }
    with suppress(errors.NotFound):
        await client.patch(RESOURCE_CLAIM, meta.name, patch, meta.namespace, patch_type="strategic")
        await client.delete(RESOURCE_CLAIM, meta.name, meta.namespace, uid=meta.uid)


async def delete_claims(work: DeleteClaims, client: Client) -> None:
    deletions = (_delete_unless_used(client, claim) for claim in work.claims)
    for outcome in await asyncio.gather(*deletions, return_exceptions=True):
        if outcome is not None:
            raise outcome


async def _delete_unless_used(client: Client, claim: ResourceClaim) -> None:
    """The watch may not yet show that an earlier leader has bound the pod."""
    owner = claim.metadata.controller
    assert owner is not None
    pod = await read_pod(client, Pod(ObjectMeta(owner.name, claim.metadata.namespace, owner.uid)))
    named = pod and pod.status.extended_resource_claim_status
    if pod and named and named.resource_claim_name == claim.metadata.name:
        if pod.spec.node_name:
            return
        await name_claim(client, pod, None)
    await delete_claim(client, claim)
