"""An autoscaler's conditions."""

from collections import Counter
from collections.abc import Sequence

from moorage.api.katalyst.conditions import Condition
from moorage.controllers.katalyst.vpa.resizing import Standing, State

UPDATED, APPLIED = "RecommendationUpdated", "RecommendationApplied"

RESIZING_IS_OFF = "would be resized in place with resizePods (--vpa-resize-pods)"
EVICTING_IS_OFF = "would be evicted with evictPods (--vpa-evict-pods)"

_NOTES = {
    State.DIFFERS: "being resized",
    State.IN_PROGRESS: "being resized",
    State.UNRESIZABLE: "not resized: only cpu and memory can change in place",
    State.DEFERRED: "waiting for room on the node (Deferred)",
    State.INFEASIBLE: "too large for the node (Infeasible)",
}


def note(standing: Standing) -> str:
    """What keeps a pod from its size, unless what was done about it says more. Empty if nothing."""
    if standing.state is State.REFUSED:
        return f"refused: {standing.why_refused}"
    return _NOTES.get(standing.state, "")


def stuck(reason: str, message: str) -> list[Condition]:
    """There is nothing to hold pods against."""
    return [Condition.of(UPDATED, False, reason, message), Condition(APPLIED, "Unknown", reason)]


def matched(why_none: str) -> Condition:
    reason = "NoPodsMatched" if why_none else "PodsMatched"
    return Condition.of("NoPodsMatched", bool(why_none), reason, why_none)


def conditions(notes: Sequence[str], failure: str) -> list[Condition]:
    """`notes` has one for each pod."""
    updated = Condition.of(UPDATED, not failure, "Illegal" if failure else "Updated", failure)
    counts = Counter(filter(None, notes))
    if not counts:
        return [updated, Condition.of(APPLIED, True, "PodSpecUpdated")]
    details = "; ".join(f"{count} {text}" for text, count in sorted(counts.items()))
    message = f"{counts.total()} of {len(notes)} pods lack the recommended size: {details}"
    return [updated, Condition.of(APPLIED, False, "PodSpecNoUpdate", message)]
