"""Evicting a pod through the Eviction API, which respects disruption budgets."""

from moorage.api.pod import POD, Pod
from moorage.kube.client import Client
from moorage.kube.errors import ApiError, has_gone


async def evict(client: Client, pod: Pod, *, rehearsal: bool = False) -> bool:
    """False if this very pod had gone already. A budget's refusal is an `ApiError` of code 429.

    A `Conflict` means that the pod stays for now, as when many evictions draw on one budget.
    A `rehearsal` is refused as an eviction would be, and evicts nothing.
    """
    meta = pod.metadata
    options = {"preconditions": {"uid": meta.uid}, **({"dryRun": ["All"]} if rehearsal else {})}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": meta.name, "namespace": meta.namespace},
        "deleteOptions": options,
    }
    try:
        await client.create(POD, body, meta.namespace, name=meta.name, subresource="eviction")
    except ApiError as error:
        if not has_gone(error):
            raise
        return False
    return True
