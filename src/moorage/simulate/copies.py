"""Another pod like a given one."""

from collections.abc import Mapping

from msgspec.structs import replace

from moorage.api.devices import RESOURCE_CLAIM, ResourceClaim
from moorage.api.pod import POD, Pod
from moorage.engine.engine import Engine
from moorage.simulate.devices import claim_owned_by, is_a_groups
from moorage.simulate.lifecycle import unplaced


def copy_of(pod: Pod, name: str, engine: Engine, claims: Mapping[str, ResourceClaim]) -> Pod:
    """It gets device claims of its own, like those in `claims` that were made for the original."""
    namespace = pod.metadata.namespace
    meta = replace(pod.metadata, name=name, uid=f"{namespace}/{name}", deletion_timestamp="")
    statuses = []
    for status in pod.status.resource_claim_statuses:
        own_name = status.resource_claim_name
        original = claims.get(f"{namespace}/{own_name}")
        if original and not is_a_groups(original):
            own_name = f"{name}-{status.name}"
            engine.observe(RESOURCE_CLAIM, None, claim_owned_by(POD, meta, own_name, original.spec))
        statuses.append(replace(status, resource_claim_name=own_name))
    own_status = replace(pod.status, resource_claim_statuses=tuple(statuses))
    return unplaced(replace(pod, metadata=meta, status=own_status))
