"""Offers moves as a fix."""

from collections.abc import Iterator

from moorage.api.pod_group import GroupKey
from moorage.engine import PodInfo
from moorage.engine.engine import Engine
from moorage.explain.model import MOST_LISTED, Change, Fix

_MOST_NAMED = 3  # in the message


def move_fixes(engine: Engine, subject: PodInfo | GroupKey) -> Iterator[Fix]:
    """The cheapest moves that make room, if any do."""
    proposal = engine.propose(subject, evicting=False, moving=True)
    if not (moves := proposal.moves):
        return
    changes = [
        Change("move", f"{move.pod.key} moves to {move.target}", move.pod.key, move.target)
        for move in moves[:MOST_LISTED]
    ]
    parts = [change.description for change in changes[:_MOST_NAMED]]
    parts += [f"{more:,} more pod(s) move"] if (more := len(moves) - _MOST_NAMED) > 0 else []
    node = engine.cluster.names[proposal.seats[0].row] if isinstance(subject, PodInfo) else ""
    yield Fix(f"fits {f'on {node} ' if node else ''}if {' and '.join(parts)}", node, changes)
