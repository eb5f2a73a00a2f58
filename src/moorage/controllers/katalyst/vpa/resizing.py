"""Where one pod stands against its wanted sizes, and the patches that would resize it."""

from enum import Enum
from typing import Any, NamedTuple

import msgspec

from moorage.api.katalyst.autoscalers import ResourcePolicy
from moorage.api.pod import Container, Pod, Resources
from moorage.api.quantity import ResourceList, nanos
from moorage.controllers.katalyst.sizes import RESIZABLE
from moorage.controllers.katalyst.vpa.targets import SIDES, Sizes, size_of

RESIZE_RESOURCES = "pod.kubernetes.io/resizeResources"
RESIZE_POLICY = "pod.kubernetes.io/resizePolicy"


class State(Enum):
    APPLIED = "applied"
    DIFFERS = "differs"  # in cpu or memory, by its spec
    UNRESIZABLE = "unresizable"  # it differs only in other resources
    REFUSED = "refused"  # no pod of that size would be valid, or be the same kind of pod
    IN_PROGRESS = "in progress"
    DEFERRED = "deferred"
    INFEASIBLE = "infeasible"


class Standing(NamedTuple):
    pod: Pod
    state: State
    changes: Sizes  # the containers whose spec differs, with all that is wanted of each
    why_refused: str = ""


def standing(pod: Pod, wanted: Sizes) -> Standing:
    changes = {
        each.name: wanted[each.name]
        for each in pod.spec.containers
        if _differing(each, wanted.get(each.name, {}))
    }
    if not changes:
        is_covered = any(wanted.get(each.name) for each in pod.spec.containers)
        return Standing(pod, _on_its_node(pod) if is_covered else State.APPLIED, {})
    if why := _refusal(pod, changes):
        return Standing(pod, State.REFUSED, changes, why)
    can_resize = any(
        _differing(each, changes.get(each.name, {})) & set(RESIZABLE)
        for each in pod.spec.containers
    )
    return Standing(pod, State.DIFFERS if can_resize else State.UNRESIZABLE, changes)


def _differing(container: Container, wanted: dict[str, ResourceList]) -> set[str]:
    return {
        resource
        for side, sizes in wanted.items()
        for resource, size in sizes.items()
        if nanos(size_of(container, side).get(resource, 0)) != nanos(size)
    }


def _on_its_node(pod: Pod) -> State:
    """For a pod whose spec is right."""
    if pending := pod.status.condition("PodResizePending"):
        if 0 < pending.observed_generation < pod.metadata.generation:
            return State.IN_PROGRESS  # the verdict was on an earlier size
        return State.INFEASIBLE if pending.reason == "Infeasible" else State.DEFERRED
    actual = {each.name: each.resources for each in pod.status.container_statuses}
    lags = any(
        _amounts(reported) != _amounts(each.resources)
        for each in pod.spec.containers
        if (reported := actual.get(each.name)) is not None
    )
    is_busy = pod.status.condition("PodResizeInProgress") is not None
    return State.IN_PROGRESS if lags or is_busy else State.APPLIED


def _amounts(resources: Resources | None) -> list[int]:
    sides = (getattr(resources, side, None) or {} for side in SIDES)
    return [nanos(sizes.get(resource, 0)) for sizes in sides for resource in RESIZABLE]


def _refusal(pod: Pod, changes: Sizes) -> str:
    before = [*pod.spec.containers, *pod.spec.init_containers]
    after = [_resized(each, changes.get(each.name, {})) for each in before]
    for container in after:
        for resource, limit in size_of(container, "limits").items():
            if nanos(size_of(container, "requests").get(resource, 0)) > nanos(limit):
                return f"the {resource} request of {container.name} would be above its limit"
    old, new = qos_class(before), qos_class(after)
    return f"the QoS class would change from {old} to {new}" if old != new else ""


def _resized(container: Container, wanted: dict[str, ResourceList]) -> Container:
    requests, limits = (size_of(container, side) | wanted.get(side, {}) for side in SIDES)
    return Container(container.name, resources=Resources(limits | requests, limits))


def qos_class(containers: list[Container]) -> str:
    amounts = [_amounts(each.resources) for each in containers]
    if not any(map(any, amounts)):
        return "BestEffort"
    is_guaranteed = all(all(each) and each[:2] == each[2:] for each in amounts)
    return "Guaranteed" if is_guaranteed else "Burstable"


def annotations(standing: Standing, policy: ResourcePolicy) -> dict[str, str | None]:
    """What a kubelet that is patched for Katalyst reads. Entries of other containers stay."""
    old = standing.pod.metadata.annotations
    try:
        sizes = msgspec.json.decode(old.get(RESIZE_RESOURCES, "{}"), type=dict[str, dict[str, Any]])
    except (ValueError, RecursionError):
        sizes = {}
    for name, wanted in standing.changes.items():
        sizes[name] = {
            side: {resource: str(size) for resource, size in amounts.items()}
            for side, amounts in wanted.items()
        }
    restarts = {name: "Restart" for name in sizes if _restarts(name, policy)}
    return {
        RESIZE_RESOURCES: msgspec.json.encode(sizes, order="sorted").decode(),
        RESIZE_POLICY: msgspec.json.encode(restarts, order="sorted").decode() if restarts else None,
    }


def resize_patch(standing: Standing) -> dict[str, Any]:
    """A strategic merge patch for `pods/resize`."""
    containers = []
    for name, wanted in standing.changes.items():
        resources = {
            side: {resource: size for resource, size in sizes.items() if resource in RESIZABLE}
            for side, sizes in wanted.items()
        }
        containers.append({"name": name, "resources": resources})
    return {"metadata": {"uid": standing.pod.metadata.uid}, "spec": {"containers": containers}}


def _restarts(container: str, policy: ResourcePolicy) -> bool:
    own = policy.of(container)
    return own is not None and own.resource_resize_policy == "Restart"
