"""The status that the quota controller would give ResourceQuotas, which admission goes by."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from moorage.api.amounts import sum_of
from moorage.api.pod import Pod
from moorage.api.quantity import nanos
from moorage.api.resource_quota import RESOURCE_QUOTA, ResourceQuotaStatus
from moorage.controllers.volcano.automatic import quota_quantities, quota_usage
from moorage.simulate.world import World


def fill_quota_statuses(world: World, pods: Iterable[Pod]) -> None:
    """A dump's figure covers the pods that the cluster had. Scopes are not evaluated."""
    if not (manifests := world.given[RESOURCE_QUOTA]):
        return
    by_namespace: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_namespace[pod.metadata.namespace].append(pod)
    quotas = world.objects[RESOURCE_QUOTA]
    for key, quota in quotas.items():
        spec, known = manifests[key].spec, quota.status.used
        is_scoped = spec.get("scopes") or spec.get("scopeSelector")
        neighbours = () if is_scoped else by_namespace[quota.metadata.namespace]
        new = (pod for pod in neighbours if not (known and pod.metadata.creation_timestamp))
        more = quota_quantities(sum_of(map(quota_usage, new)))
        hard = spec.get("hard", quota.status.hard)
        used = {name: f"{nanos(known.get(name, 0)) + nanos(more.get(name, 0))}n" for name in hard}
        quotas[key] = replace(quota, status=ResourceQuotaStatus(dict(hard), dict(used)))
