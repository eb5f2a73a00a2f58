"""How much of each resource a pod takes from its node."""

from collections.abc import Callable, Mapping

from moorage.api.pod import INFEASIBLE, Container, ContainerStatus, Pod, PodSpec, PodStatus
from moorage.api.quantity import ResourceList, nanos, scheduling_units
from moorage.api.versions import Features

# Millicores for cpu, whole units for the rest.
Amounts = dict[str, int]
_Exact = dict[str, int]  # in billionths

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


def spec_requests(spec: PodSpec) -> Amounts:
    """What a pod asks for, whatever it holds now."""
    return _rounded(spec, _of_containers(spec, _asked, {}) | _pod_level(spec))


def pod_requests(pod: Pod, features: Features) -> Amounts:
    """What a pod takes. During a resize it may hold the old size or the new one."""
    return _total(pod, features, {})


def non_zero_requests(pod: Pod, features: Features, requests: Amounts) -> Amounts:
    """Requests for scoring, where a container that asks for no cpu or memory still counts."""
    if _pod_level(pod.spec):
        stand_ins = {name: amount for name, amount in _STAND_INS.items() if name not in requests}
        return _total(pod, features, stand_ins)
    containers = pod.spec.containers + pod.spec.init_containers
    if not _reports_sizes(pod.status) and all(
        c.resources and c.resources.requests.keys() >= _STAND_INS.keys() for c in containers
    ):
        return requests
    return _total(pod, features, _STAND_INS)


def reported_sizes(status: PodStatus) -> object:
    """All of a status that requests depend on, or None."""
    if not _reports_sizes(status):
        return None
    statuses = status.container_statuses + status.init_container_statuses
    sizes = [(each.name, each.resources, each.allocated_resources) for each in statuses]
    return sizes, status.resources, status.allocated_resources, status.resize_pending == INFEASIBLE


def _reports_sizes(status: PodStatus) -> bool:
    return bool(status.container_statuses or status.init_container_statuses or status.resources)


def _total(pod: Pod, features: Features, stand_ins: Mapping[str, int]) -> Amounts:
    spec, status = pod.spec, pod.status
    whole = _pod_level(spec)
    if not _reports_sizes(status):
        return _rounded(spec, _with_claims(_of_containers(spec, _asked, stand_ins), status) | whole)
    by_totals = features.on("LargestOfThreeTotals")
    reads_pod_level = features.on("InPlacePodLevelResourcesVerticalScaling")
    if by_totals:
        total = _largest_total(pod, stand_ins, reads_pod_level=reads_pod_level)
    else:
        total = _total_of_largest(pod, stand_ins)
    if whole and reads_pod_level and status.resources is not None:
        held = _held(whole, status, infeasible=status.resize_pending == INFEASIBLE)
        names = filter(is_pod_level, held) if by_totals else whole
        whole = {name: held.get(name, 0) for name in names}
    return _rounded(spec, total | whole)


def _total_of_largest(pod: Pod, stand_ins: Mapping[str, int]) -> _Exact:
    """Each container counts with the largest of its sizes."""
    statuses, infeasible = _by_name(pod.status), pod.status.resize_pending == INFEASIBLE
    for container in pod.spec.init_containers:
        if not container.is_sidecar:
            statuses.pop(container.name, None)

    def largest(container: Container) -> _Exact:
        status = statuses.get(container.name)
        if status is None or status.resources is None:
            return _asked(container)
        return _held(_asked(container), status, infeasible=infeasible)

    return _with_claims(_of_containers(pod.spec, largest, stand_ins), pod.status)


def _largest_total(pod: Pod, stand_ins: Mapping[str, int], *, reads_pod_level: bool) -> _Exact:
    """The largest of three sums: of what is asked for, what is allocated, and what is in force."""
    spec, status = pod.spec, pod.status
    statuses, infeasible = _by_name(status), status.resize_pending == INFEASIBLE

    def allocated(container: Container) -> _Exact:
        own = statuses.get(container.name)
        if own and own.allocated_resources:
            return _exact(own.allocated_resources)
        return {} if infeasible else _asked(container)

    def in_force(container: Container) -> _Exact:
        own = statuses.get(container.name)
        if own and own.resources and own.resources.requests:
            return _exact(own.resources.requests)
        return allocated(container)

    total = {} if infeasible else _with_claims(_of_containers(spec, _asked, stand_ins), status)
    has_both = status.allocated_resources and status.resources and status.resources.requests
    if reads_pod_level and has_both:
        return _held(total, status, infeasible=infeasible)
    _raise_to(total, _with_claims(_of_containers(spec, allocated, stand_ins), status))
    _raise_to(total, _of_containers(spec, in_force, stand_ins))
    return total


def _of_containers(
    spec: PodSpec, size_of: Callable[[Container], _Exact], stand_ins: Mapping[str, int]
) -> _Exact:
    total: _Exact = {}
    sidecars: _Exact = {}
    start_up: _Exact = {}
    for container in spec.containers:
        _add(total, {**stand_ins, **size_of(container)})
    for container in spec.init_containers:
        own = {**stand_ins, **size_of(container)}
        if container.is_sidecar:
            _add(sidecars, own)
        else:
            # What only the sidecars ask for is in the total anyway.
            _raise_to(start_up, {name: n + sidecars.get(name, 0) for name, n in own.items()})
    _add(total, sidecars)
    _raise_to(total, start_up)
    return total


def _with_claims(total: _Exact, status: PodStatus) -> _Exact:
    """Add what its devices take of the node's own resources."""
    for claim in status.node_allocatable_resource_claim_statuses:
        _add(total, _exact(claim.resources))
        for each in claim.mapping + claim.overhead:
            per_containers = nanos(each.per_container) * len(claim.containers)
            _add(total, {each.name: nanos(each.quantity) + nanos(each.per_pod) + per_containers})
    return total


def _rounded(spec: PodSpec, total: _Exact) -> Amounts:
    """With the overhead."""
    _add(total, _exact(spec.overhead))
    return {
        resource: max(0, scheduling_units(resource, amount))
        for resource, amount in total.items()
        if is_counted(resource)
    }


def _asked(container: Container) -> _Exact:
    return _exact(container.resources.requests if container.resources else None)


def _held(asked: _Exact, status: ContainerStatus | PodStatus, *, infeasible: bool) -> _Exact:
    held = {} if infeasible else dict(asked)
    _raise_to(held, _exact(status.resources.requests if status.resources else None))
    _raise_to(held, _exact(status.allocated_resources))
    return held


def _by_name(status: PodStatus) -> dict[str, ContainerStatus]:
    return {each.name: each for each in status.container_statuses + status.init_container_statuses}


def _pod_level(spec: PodSpec) -> _Exact:
    if spec.resources is None:
        return {}
    requests = _exact(spec.resources.requests)
    return {resource: amount for resource, amount in requests.items() if is_pod_level(resource)}


def _exact(resources: ResourceList | None) -> dict[str, int]:
    return {name: nanos(quantity) for name, quantity in resources.items()} if resources else {}


def _add(total: dict[str, int], more: Mapping[str, int]) -> None:
    for resource, amount in more.items():
        total[resource] = total.get(resource, 0) + amount


def _raise_to(total: dict[str, int], other: Mapping[str, int]) -> None:
    for resource, amount in other.items():
        total[resource] = max(total.get(resource, 0), amount)
