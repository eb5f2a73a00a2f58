"""How a plugin says no: to some nodes, to the whole pod, or because it cannot tell."""

from collections.abc import Callable

import msgspec

from moorage.engine.cache.arrays import Ints, Mask

# Reasons of the PodScheduled condition.
UNSCHEDULABLE = "Unschedulable"  # autoscalers add nodes for this one alone
SCHEDULER_ERROR = "SchedulerError"
WAITING_FOR_GANG = "WaitingForGang"
AWAITING_ANSWER = "AwaitingAnswer"  # an extender's is due any moment, so this is never written


class NodeStatus(msgspec.Struct, frozen=True):
    """Nodes where the pod may not go. A node reports only the first status that covers it."""

    nodes: Mask
    reason: str
    # Whether evicting pods could never help: for all these nodes, or a way to find out which.
    unresolvable: bool | Callable[[], Mask] = False
    # Report this one too on nodes that an earlier status of the same plugin covers.
    cumulative: bool = False
    # Saves preemption a look at each node. It is given, by node, the most pods that could be
    # evicted among those that the plugin depends on, and returns the nodes that it would still
    # refuse without them.
    outlasts: Callable[[Ints], Mask] | None = None


class Status(msgspec.Struct, frozen=True):
    """The pod may go on no node. Give the reason Unschedulable only if more nodes could help."""

    reason: str
    message: str
    unresolvable: bool = False  # evicting pods would not help, nor would their ending
    cause: str = ""  # of several with that reason. A waiting job is told anew when it changes.


def unresolvable(message: str) -> Status:
    return Status(UNSCHEDULABLE, message, unresolvable=True)


class PodError(Exception):
    """This pod cannot be judged now. It is retried after a backoff; others are unaffected."""


class TooSlow(PodError):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"the decision was given up after {seconds:.3g}s, so that other pods can be scheduled; "
            "it will be tried again. Use fewer or simpler terms, constraints and device selectors"
        )
        self.seconds = seconds


def plugin_failure(stage: str, plugin: str, error: Exception) -> PodError:
    detail = str(error) if isinstance(error, PodError) else f"{type(error).__name__}: {error}"
    return PodError(f'running {stage} plugin "{plugin}": {detail}')
