"""Keeps from the scheduler what no cluster would know: how long each pod is going to run."""

import dataclasses
from typing import Any, TypeVar

from msgspec.structs import replace

from moorage.api.meta import Object
from moorage.api.pod import Pod
from moorage.simulate.clock import PREFIX
from moorage.simulate.load import Scenario
from moorage.simulate.whatif.timetable import Timetable

T = TypeVar("T", bound=Object)


def without_times(scenario: Scenario, table: Timetable) -> Scenario:
    """Where a workload's deadline is how long each pod runs, it is shown as the pods' own."""
    pods = [
        _limited(pod, table.durations[pod.key]) if pod.key in table.stand_ins else pod
        for pod in map(_hidden, scenario.pods)
    ]
    objects = {kind: list(map(_hidden, own)) for kind, own in scenario.objects.items()}
    return dataclasses.replace(scenario, objects=objects, pods=pods)


def _limited(pod: Pod, seconds: float) -> Pod:
    return replace(pod, spec=replace(pod.spec, active_deadline_seconds=int(seconds)))


def _hidden(item: T) -> T:
    if (marks := item.metadata.annotations) and len(kept := _others(marks)) < len(marks):
        item = replace(item, metadata=replace(item.metadata, annotations=kept))
    return item


def _others(annotations: dict[str, Any]) -> dict[str, Any]:
    """`kubectl apply` repeats the annotations inside one of its own."""
    return {k: v for k, v in annotations.items() if not k.startswith(PREFIX) and PREFIX not in v}
