"""How much of each resource a pod takes from its node."""

from collections.abc import Mapping

from moorage.api.pod import Container, ContainerStatus, Pod
from moorage.api.quantity import ResourceList, nanos, scheduling_units

# Millicores for cpu, whole units for the rest.
Amounts = dict[str, int]

CPU, MEMORY, EPHEMERAL_STORAGE, PODS = "cpu", "memory", "ephemeral-storage", "pods"
BASIC_RESOURCES = (CPU, MEMORY, EPHEMERAL_STORAGE)

_STAND_INS = {CPU: nanos("100m"), MEMORY: nanos("200Mi")}


def is_counted(resource: str) -> bool:
    return (
        resource in BASIC_RESOURCES
        or "/" in resource
        or resource.startswith(("hugepages-", "attachable-volumes-"))
    )


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")


def allocatable_amounts(allocatable: ResourceList) -> Amounts:
    return {
        resource: max(0, scheduling_units(resource, nanos(quantity)))
        for resource, quantity in allocatable.items()
        if resource == PODS or is_counted(resource)
    }


def pod_requests(pod: Pod) -> Amounts:
    return _total(pod, {})


def non_zero_requests(pod: Pod, requests: Amounts) -> Amounts:
    """Requests for scoring, where a container that asks for no cpu or memory still counts."""
    if _pod_level(pod):
        stand_ins = {name: amount for name, amount in _STAND_INS.items() if name not in requests}
        return _total(pod, stand_ins)
    containers = pod.spec.containers + pod.spec.init_containers
    if all(c.resources and c.resources.requests.keys() >= _STAND_INS.keys() for c in containers):
        return requests if not pod.status.container_statuses else _total(pod, _STAND_INS)
    return _total(pod, _STAND_INS)


def resize_is_infeasible(pod: Pod) -> bool:
    pending = pod.status.condition("PodResizePending")
    return pending is not None and pending.reason == "Infeasible"


def _total(pod: Pod, stand_ins: Mapping[str, int]) -> Amounts:
    statuses = {
        status.name: status
        for status in pod.status.container_statuses + pod.status.init_container_statuses
    }

    infeasible = bool(statuses) and resize_is_infeasible(pod)

    def request(container: Container, resizable: bool) -> dict[str, int]:
        status = statuses.get(container.name) if resizable else None
        return {**stand_ins, **_container_request(container, status, infeasible=infeasible)}

    total: dict[str, int] = {}
    sidecars: dict[str, int] = {}
    start_up: dict[str, int] = {}
    for container in pod.spec.containers:
        _add(total, request(container, resizable=True))
    for container in pod.spec.init_containers:
        own = request(container, resizable=container.is_sidecar)
        if container.is_sidecar:
            _add(sidecars, own)
        else:
            # What only the sidecars ask for is in the total anyway.
            _raise_to(start_up, {name: n + sidecars.get(name, 0) for name, n in own.items()})
    _add(total, sidecars)
    _raise_to(total, start_up)
    for claim in pod.status.node_allocatable_resource_claim_statuses:
        _add(total, _exact(claim.resources))
        for each in claim.mapping + claim.overhead:
            per_containers = nanos(each.per_container) * len(claim.containers)
            _add(total, {each.name: nanos(each.quantity) + nanos(each.per_pod) + per_containers})
    total.update(_pod_level(pod))
    _add(total, _exact(pod.spec.overhead))
    return {
        resource: max(0, scheduling_units(resource, amount))
        for resource, amount in total.items()
        if is_counted(resource)
    }


def _container_request(
    container: Container, status: ContainerStatus | None, *, infeasible: bool
) -> dict[str, int]:
    wanted = _exact(container.resources.requests if container.resources else None)
    if status is None or status.resources is None:
        return wanted
    # While a resize is under way the container may hold the old or the new size.
    held = {} if infeasible else wanted
    _raise_to(held, _exact(status.resources.requests))
    _raise_to(held, _exact(status.allocated_resources))
    return held


def _pod_level(pod: Pod) -> dict[str, int]:
    if pod.spec.resources is None:
        return {}
    requests = _exact(pod.spec.resources.requests)
    return {resource: amount for resource, amount in requests.items() if is_pod_level(resource)}


def _exact(resources: ResourceList | None) -> dict[str, int]:
    return {name: nanos(quantity) for name, quantity in resources.items()} if resources else {}


def _add(total: dict[str, int], more: Mapping[str, int]) -> None:
    for resource, amount in more.items():
        total[resource] = total.get(resource, 0) + amount


def _raise_to(total: dict[str, int], other: Mapping[str, int]) -> None:
    for resource, amount in other.items():
        total[resource] = max(total.get(resource, 0), amount)
