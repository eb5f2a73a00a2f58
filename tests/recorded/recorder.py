"""The engine's decisions as lines of text, whoever drives it."""

from contextlib import contextmanager
from unittest.mock import patch

from moorage.engine import decisions
from moorage.engine.engine import Engine


@contextmanager
def recording():
    """Gives a list, to which every engine adds its decisions meanwhile."""
    lines, decide = [], Engine.decide

    def recorded(engine):
        decision = decide(engine)
        if decision is not None:
            lines.extend(describe(decision))
        return decision

    with patch.object(Engine, "decide", recorded):
        yield lines


def describe(decision):
    """A line for each pod. Only this function knows the classes of decisions."""

    def evicting(victims):
        return f" evict={','.join(victim.key for victim in victims)}" if victims else ""

    match decision:
        case decisions.Placement():
            return [f"bind {decision.pod.key} {decision.node}"]
        case decisions.Rejection():
            nominated = f" nominate={decision.nominated}" if decision.nominated else ""
            outcome = f"{nominated}{evicting(decision.victims)} {decision.reason}"
            return [f"wait {decision.pod.key}{outcome}: {decision.message}"]
        case decisions.GangPlacement():
            return [line for part in decision.placements for line in describe(part)]
        case decisions.GangRejection():
            return [line for part in decision.rejections for line in describe(part)]
        case decisions.GangOverdue():
            return [f"overdue {decision.group.key}{evicting(decision.victims)}: {decision.message}"]
    raise NotImplementedError(f"no recorded scenario had a {type(decision).__name__} before")
