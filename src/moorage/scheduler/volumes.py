"""Asks for a placed pod's volumes, and waits until its claims are bound."""

import asyncio
from typing import Any

from moorage.api.storage import (
    BOUND_BY_CONTROLLER,
    CLAIM,
    PERSISTENT_VOLUME,
    SELECTED_NODE,
    PersistentVolume,
)
from moorage.engine import PodError
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.updates import patch_or_update
from moorage.plugins.volumes.storage import Promise, Storage
from moorage.plugins.volumes.work import VolumeWork
from moorage.scheduler.failures import DOUBT_SECONDS


async def bind_volumes(work: VolumeWork, client: Client) -> None:
    try:
        for promise in work.promises:
            if work.storage.stands(promise):
                await _keep(promise, work.storage, client)
        if not client.dry_run:
            await _until_bound(work)
    except errors.WriteRefused:
        raise
    except (PodError, errors.KubeError) as error:
        raise PodError(
            f'running PreBind plugin "VolumeBinding": binding volumes: {error}'
        ) from error


async def _keep(promise: Promise, storage: Storage, client: Client) -> None:
    """Send the write. While it might still land, the volume stays promised to the claim."""
    loop = asyncio.get_running_loop()
    promise.sends += not client.dry_run
    try:
        await _send(promise, client)
    except (errors.Conflict, errors.NotFound):
        pass  # the watch will show who was first, perhaps a pod that shares the claim
    except (errors.KubeError, asyncio.CancelledError) as error:
        if isinstance(error, errors.KubeError) and not error.may_have_committed:
            storage.send_failed(promise)
        else:
            loop.call_later(DOUBT_SECONDS, storage.send_failed, promise)
        raise


async def _send(promise: Promise, client: Client) -> None:
    claim, destination = promise.claim.metadata, promise.destination
    metadata: dict[str, Any]
    if not isinstance(destination, PersistentVolume):
        annotations = {SELECTED_NODE: destination}
        metadata = {"resourceVersion": claim.resource_version, "annotations": annotations}
        await patch_or_update(client, CLAIM, claim.name, {"metadata": metadata}, claim.namespace)
        return
    metadata = {"resourceVersion": destination.metadata.resource_version}
    if destination.spec.claim_ref is None:
        # This lets the volume controller free the volume again if the claim gets another.
        metadata["annotations"] = {BOUND_BY_CONTROLLER: "yes"}
    reference = {
        "apiVersion": CLAIM.api_version,
        "kind": CLAIM.name,
        "namespace": claim.namespace,
        "name": claim.name,
        "uid": claim.uid,
        "resourceVersion": claim.resource_version,
    }
    patch = {"metadata": metadata, "spec": {"claimRef": reference}}
    await patch_or_update(client, PERSISTENT_VOLUME, destination.key, patch)


async def _until_bound(work: VolumeWork) -> None:
    changed = asyncio.Event()
    keys = [work.node, *(claim.key for claim, _ in work.claims)]
    try:
        with work.storage.listening(keys, changed.set):
            async with asyncio.timeout(work.timeout_seconds):
                while not work.is_done():
                    await changed.wait()
                    changed.clear()
    except TimeoutError:
        raise PodError("context deadline exceeded") from None
