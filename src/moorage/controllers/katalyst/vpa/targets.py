"""From a recommendation to the sizes that pods should have, and to what status shows of them."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from moorage.api.katalyst.autoscalers import (
    Amounts,
    Autoscaler,
    AutoscalerStatus,
    ContainerPolicy,
    ContainerRecommendation,
    ContainerTargets,
    PodRecommendation,
    PodTargets,
    RecommendationSpec,
    ResourcePolicy,
    Targets,
)
from moorage.api.pod import Container, Pod
from moorage.api.quantity import ResourceList, nanos
from moorage.controllers.katalyst.sizes import check_bounds, clamp

SIDES = ("requests", "limits")

# By container, then by side. It is also the form of the annotation that asks for a resize.
Sizes = dict[str, dict[str, ResourceList]]

_LEFT_OUT = {"RequestsOnly": "limits", "LimitsOnly": "requests"}


def bounded(spec: RecommendationSpec, policy: ResourcePolicy) -> AutoscalerStatus:
    """The status without `current` and conditions. A `ValueError` says what is unusable."""
    _check(policy)
    by_pod = {each.pod_name: each.container_recommendations for each in spec.pod_recommendations}
    return AutoscalerStatus(
        container_resources=_containers(spec.container_recommendations, policy),
        pod_resources=tuple(
            PodTargets(name, _containers(by_pod[name], policy))
            for name in sorted(by_pod, reverse=True)
        ),
    )


def kept(status: AutoscalerStatus, policy: ResourcePolicy) -> AutoscalerStatus:
    """Like `bounded`, for targets that no recommendation backs. Only the bounds change them."""
    _check(policy)

    def containers(targets: Iterable[ContainerTargets]) -> tuple[ContainerTargets, ...]:
        return tuple(
            ContainerTargets(
                each.container_name,
                *(_kept(getattr(each, side), policy.of(each.container_name)) for side in SIDES),
            )
            for each in targets
        )

    return AutoscalerStatus(
        container_resources=containers(status.container_resources),
        pod_resources=tuple(
            PodTargets(each.pod_name, containers(each.container_recommendations))
            for each in status.pod_resources
        ),
    )


def _kept(targets: Targets | None, policy: ContainerPolicy | None) -> Targets | None:
    if targets is None:
        return None
    _check_sizes(targets.target)
    least, most = (policy.min_allowed, policy.max_allowed) if policy else ({}, {})
    target = {n: clamp(size, least.get(n), most.get(n)) for n, size in targets.target.items()}
    if target == targets.target:
        return targets
    return replace(targets, target=target, uncapped_target=targets.target | targets.uncapped_target)


def _check_sizes(sizes: ResourceList) -> None:
    for resource, size in sizes.items():
        if nanos(size) < 0:
            raise ValueError(f"the recommendation for {resource} is negative")


def _check(policy: ResourcePolicy) -> None:
    for index, each in enumerate(policy.container_policies):
        for resource in each.controlled_resources:
            try:
                check_bounds(each.min_allowed.get(resource), each.max_allowed.get(resource))
            except ValueError as error:
                path = f"spec.resourcePolicy.containerPolicies[{index}]"
                raise ValueError(f"{path}: {resource}: {error}") from None


def _containers(
    recommended: Iterable[ContainerRecommendation], policy: ResourcePolicy
) -> tuple[ContainerTargets, ...]:
    by_name = {each.container_name: each for each in recommended}
    return tuple(
        ContainerTargets(
            name, *(_targets(getattr(by_name[name], side), side, policy.of(name)) for side in SIDES)
        )
        for name in sorted(by_name, reverse=True)
    )


def _targets(amounts: Amounts | None, side: str, policy: ContainerPolicy | None) -> Targets | None:
    if amounts is None or not amounts.resources:
        return None
    _check_sizes(amounts.resources)
    if policy is None:
        return Targets(amounts.resources, amounts.resources)
    if _LEFT_OUT.get(policy.controlled_values) == side:
        return None
    least, most = policy.min_allowed, policy.max_allowed
    target = {
        resource: clamp(size, least.get(resource), most.get(resource))
        for resource, size in amounts.resources.items()
        if resource in policy.controlled_resources
    }
    return Targets(target, amounts.resources, least, most)


def as_recommendation(status: AutoscalerStatus) -> RecommendationSpec:
    """The targets alone, as a recommendation's status repeats them."""

    def containers(targets: Iterable[ContainerTargets]) -> tuple[ContainerRecommendation, ...]:
        return tuple(
            ContainerRecommendation(
                each.container_name,
                *(Amounts(side.target) if side else None for side in (each.requests, each.limits)),
            )
            for each in targets
        )

    return RecommendationSpec(
        containers(status.container_resources),
        tuple(
            PodRecommendation(each.pod_name, containers(each.container_recommendations))
            for each in status.pod_resources
        ),
    )


def is_matched(pod: Pod, autoscaler: Autoscaler) -> bool:
    strategy = autoscaler.spec.update_policy.pod_matching_strategy
    is_fresh = pod.metadata.creation_timestamp >= autoscaler.metadata.creation_timestamp
    match strategy.removeprefix("PodMatchingStrategy"):
        case "ForFreshPod":
            return is_fresh
        case "ForHistoricalPod":
            return not is_fresh
    return True


def wanted_sizes(status: AutoscalerStatus, pods: Sequence[Pod], *, group: bool) -> list[Sizes]:
    """For each pod. Its own entry for a container beats the group's."""
    shared = _sizes(status.container_resources) if group else {}
    own = {each.pod_name: _sizes(each.container_recommendations) for each in status.pod_resources}
    return [shared | own.get(pod.metadata.name, {}) for pod in pods]


def _sizes(containers: Iterable[ContainerTargets]) -> Sizes:
    return {
        each.container_name: {
            side: targets.target
            for side in SIDES
            if (targets := getattr(each, side)) and targets.target
        }
        for each in containers
    }


def size_of(container: Container, side: str) -> ResourceList:
    return getattr(container.resources, side, None) or {}


def with_current(status: AutoscalerStatus, pods: Sequence[Pod], *, group: bool) -> AutoscalerStatus:
    by_name = {pod.metadata.name: pod for pod in pods}
    own = {
        (each.pod_name, container.container_name)
        for each in status.pod_resources
        for container in each.container_recommendations
    }

    def followers(container: str) -> list[Pod]:
        return [pod for pod in pods if group and (pod.metadata.name, container) not in own]

    return replace(
        status,
        container_resources=tuple(
            _current(each, followers(each.container_name)) for each in status.container_resources
        ),
        pod_resources=tuple(_current_of_one(each, by_name) for each in status.pod_resources),
    )


def _current_of_one(targets: PodTargets, pods: Mapping[str, Pod]) -> PodTargets:
    found = [pods[targets.pod_name]] if targets.pod_name in pods else []
    containers = (_current(each, found) for each in targets.container_recommendations)
    return PodTargets(targets.pod_name, tuple(containers))


def _current(container: ContainerTargets, pods: Sequence[Pod]) -> ContainerTargets:
    """The target if every pod has it, and else the smallest other size, which may be none."""
    name = container.container_name
    found = [each for pod in pods for each in pod.spec.containers if each.name == name]

    def one_side(targets: Targets | None, side: str) -> Targets | None:
        if targets is None or not found:
            return targets
        current: ResourceList = {}
        for resource, target in targets.target.items():
            sizes = [size_of(each, side) for each in found]
            if all(resource in each for each in sizes):
                others = (s[resource] for s in sizes if nanos(s[resource]) != nanos(target))
                current[resource] = min(others, key=nanos, default=target)
        return replace(targets, current=current)

    return ContainerTargets(name, *(one_side(getattr(container, side), side) for side in SIDES))
