"""From a plain pod to the PodGroup that is made for it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.api.gang_topology import PREFERRED_ANNOTATION, REQUIRED_ANNOTATION
from moorage.api.meta import ObjectMeta, OwnerReference
from moorage.api.network_topology import MODE_ANNOTATION, TIER_ANNOTATION
from moorage.api.pod import POD, Container, Pod, Resources
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.quantity import format_amount
from moorage.api.requests import BASIC_RESOURCES, PODS, Amounts, spec_requests
from moorage.api.volcano import PENDING, PREEMPTABLE, QUEUE_ANNOTATION

MIN_MEMBER = "scheduling.volcano.sh/group-min-member"

_INHERITED_PREFIX = "volcano.sh/"
_LABELS = (PREEMPTABLE, "volcano.sh/cooldown-time")
_TOPOLOGY = (MODE_ANNOTATION, TIER_ANNOTATION, REQUIRED_ANNOTATION, PREFERRED_ANNOTATION)
_ANNOTATIONS = (*_LABELS, "volcano.sh/revocable-zone", *_TOPOLOGY)
_BUDGETS = ("volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable")  # the first counts


class AutomaticGroup(NamedTuple):
    manifest: dict[str, Any]
    problems: list[str]  # annotations that could not be read, and were left out


def automatic_group(pod: Pod, name: str, owner_annotations: Mapping[str, str]) -> AutomaticGroup:
    meta = pod.metadata
    size, problems = _min_member(owner_annotations)
    needs = quota_quantities({key: amount * size for key, amount in quota_usage(pod).items()})
    optional = {
        "queue": meta.annotations.get(QUEUE_ANNOTATION),
        "priorityClassName": pod.spec.priority_class_name,
    }
    manifest = {
        "apiVersion": VOLCANO_GROUP.api_version,
        "kind": VOLCANO_GROUP.name,
        "metadata": {
            "name": name,
            "namespace": meta.namespace,
            "labels": {key: meta.labels[key] for key in _LABELS if key in meta.labels},
            "annotations": _annotations(meta.annotations, owner_annotations),
            "ownerReferences": [msgspec.to_builtins(owner) for owner in _owners(meta)],
        },
        "spec": {"minMember": size, "minResources": needs}
        | {key: value for key, value in optional.items() if value},
        "status": {"phase": PENDING},
    }
    return AutomaticGroup(manifest, problems)


def quota_usage(pod: Pod) -> Amounts:
    """Under every name by which a ResourceQuota or a queue could count it."""
    usage = {PODS: 1, "count/pods": 1}
    for name, amount in spec_requests(pod.spec).items():
        usage |= {name: amount, f"requests.{name}": amount}
    limits = _limits(pod)
    return usage | {f"limits.{name}": limits[name] for name in BASIC_RESOURCES if name in limits}


def quota_quantities(usage: Amounts) -> dict[str, str]:
    return {key: _quantity(key, amount) for key, amount in usage.items()}


def _quantity(key: str, amount: int) -> str:
    return format_amount(key.removeprefix("requests.").removeprefix("limits."), amount)


def _limits(pod: Pod) -> Amounts:
    """They add up as requests do, but overhead adds only to what has a limit."""

    def as_requests(resources: Resources | None) -> Resources | None:
        return resources and Resources(resources.limits or {})

    def converted(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=as_requests(each.resources)) for each in containers)

    spec = replace(
        pod.spec,
        containers=converted(pod.spec.containers),
        init_containers=converted(pod.spec.init_containers),
        resources=as_requests(pod.spec.resources),
    )
    limited = spec_requests(replace(spec, overhead=None))
    totals = spec_requests(spec)
    return {name: totals[name] for name in limited}


def _owners(pod: ObjectMeta) -> tuple[OwnerReference, ...]:
    if pod.controller:
        return pod.owner_references
    return (OwnerReference(POD.api_version, POD.name, pod.name, pod.uid, controller=True),)


def _annotations(own: Mapping[str, str], owners: Mapping[str, str]) -> dict[str, str]:
    inherited = {key: text for key, text in owners.items() if key.startswith(_INHERITED_PREFIX)}
    budget = [key for key in _BUDGETS if key in own][:1]
    return inherited | {key: own[key] for key in (*_ANNOTATIONS, *budget) if key in own}


def _min_member(owner_annotations: Mapping[str, str]) -> tuple[int, list[str]]:
    text = owner_annotations.get(MIN_MEMBER, "1")
    if re.fullmatch(r"\+?[0-9]{1,9}", text):
        return int(text), []
    fault = f'its owner\'s annotation {MIN_MEMBER} is ignored, because it is "{text[:40]}"'
    return 1, [f'{fault}; write a whole number, such as "2"']
