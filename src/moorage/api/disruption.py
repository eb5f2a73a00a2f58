"""Disruption budgets, and the mark that preemption leaves on its victims."""

import re

import msgspec

from moorage.api.meta import Kind, Model, Object
from moorage.api.pod import Pod
from moorage.api.selectors import LabelSelector

DISRUPTION_TARGET = "DisruptionTarget"
PREEMPTION_BY_SCHEDULER = "PreemptionByScheduler"
# A pod's conditions and events: its queue's `maxRuntime` is soon to end it, or has.
MAX_RUNTIME_NEAR, MAX_RUNTIME_EXCEEDED = "MaxRuntimeNear", "MaxRuntimeExceeded"
PERCENTAGE = re.compile(r"(100|[0-9]{1,2})%")


class BudgetSpec(Model, frozen=True):
    selector: LabelSelector | None = None
    # The scheduler reads the status. These are for snapshots, from which drains are simulated.
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Model, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class PodDisruptionBudget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)


DISRUPTION_BUDGET = Kind(
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", PodDisruptionBudget
)


def is_being_preempted(pod: Pod) -> bool:
    return bool(pod.metadata.deletion_timestamp) and has_preemption_mark(pod)


def has_preemption_mark(pod: Pod) -> bool:
    mark = pod.status.condition(DISRUPTION_TARGET)
    return mark is not None and (mark.status, mark.reason) == ("True", PREEMPTION_BY_SCHEDULER)
