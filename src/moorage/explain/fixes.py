"""The smallest changes after which the engine finds room for a pod."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from moorage.api.requests import PODS
from moorage.engine import Fit, PodInfo
from moorage.engine.engine import Engine
from moorage.explain.edits import Edit, edited, grain, guess, is_editable, smaller, supposing
from moorage.explain.model import Fix

MOST_FIXES = 3
_MOST_NODES = 24
_NODES_PER_CAUSE = 4
_MOST_STEPS = 6


def pod_fixes(engine: Engine, pod: PodInfo) -> Iterator[Fix]:
    """Nearest first, and no two of one sort."""
    for_quota = _within_quota(engine, pod)
    if for_quota is None:
        return
    proposal = engine.propose(edited(engine, pod, for_quota), evicting=False)
    assert proposal.fit is not None
    found: Iterable[tuple[int, list[Edit]]] = ()
    if proposal.fits:
        found = [(proposal.seats[0].row, for_quota)]
    elif not proposal.fit.feasible.any():
        found = node_edits(engine, pod, proposal.fit, for_quota)
    for row, edits in found:
        if edits and _is_placed(engine, pod, row, edits):
            node = engine.cluster.names[row]
            yield fix(f"fits on {node}", node, edits)


def fix(lead: str, node: str, edits: Sequence[Edit], tail: str = "") -> Fix:
    changes = [edit.change for edit in edits]
    how = " and ".join(change.description for change in changes)
    return Fix(f"{lead} {how}{tail}", node, changes)


def largest(works: Callable[[int], bool], below: int, step: int = 1) -> int:
    """The largest multiple of `step` that was seen to work, or 0."""
    if below <= step or not works(step):
        return 0
    good, bad = 1, -(-below // step)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if works(middle * step) else (good, middle)
    return good * step


def node_edits(
    engine: Engine, pod: PodInfo, fit: Fit, start: Sequence[Edit] = ()
) -> Iterator[tuple[int, list[Edit]]]:
    """Refused nodes, each with the edits that get the pod through its filters."""
    sorts: set[frozenset[tuple[str, str]]] = set()
    for row in _nearest_rows(engine, edited(engine, pod, start), fit):
        if edits := _open_up(engine, pod, row, list(start)):
            sort = frozenset((edit.change.type, edit.change.key) for edit in edits)
            if not any(sort >= other for other in sorts):
                sorts.add(sort)
                yield row, edits


def _within_quota(engine: Engine, pod: PodInfo) -> list[Edit] | None:
    """None if no smaller pod would be admitted."""

    def admitted(edits: list[Edit]) -> bool:
        engine.cluster.time_limit.check()
        return not engine.view.profile_of(pod).admit([edited(engine, pod, edits)])

    if admitted([]):
        return []
    requests = {name: n for name, n in pod.shape.requests.items() if name != PODS}
    least = {name: smaller(name, n, min(n, grain(name))) for name, n in requests.items()}
    if not admitted(list(least.values())):
        return None

    def enough(name: str) -> list[Edit]:
        others, request = [edit for key, edit in least.items() if key != name], requests[name]
        if admitted(others):
            return []
        most = largest(
            lambda n: admitted([*others, smaller(name, request, n)]), request, grain(name)
        )
        return [smaller(name, request, most)]

    return [edit for name in requests for edit in enough(name)]


def _nearest_rows(engine: Engine, pod: PodInfo, fit: Fit) -> list[int]:
    """Those with the fewest obstacles and the least missing, a few for each set of obstacles."""
    cluster, hopeful = engine.cluster, fit.tried & ~fit.feasible
    for plugin, _, nodes in fit.reported():
        if not is_editable(plugin):
            hopeful &= ~nodes
    masks = [refusal.nodes for _, refusals in fit.refusals for refusal in refusals]
    if fit.pod_status or not masks:
        return []
    obstacles, shortfall = np.array(masks), np.zeros(cluster.size)
    for _, request, free in engine.view.room_for(pod):
        shortfall += np.clip(1 - free / float(request), 0, None)
    rows = hopeful.nonzero()[0]
    by_cause: dict[bytes, list[int]] = {}
    order = rows[np.lexsort((shortfall[rows], obstacles.sum(axis=0)[rows]))].tolist()
    nearest = []
    for row in order:
        alike = by_cause.setdefault(obstacles[:, row].tobytes(), [])
        if len(alike) < _NODES_PER_CAUSE:
            alike.append(row)
            nearest.append(row)
            if len(nearest) == _MOST_NODES:
                break
    return nearest


def _open_up(engine: Engine, pod: PodInfo, row: int, edits: list[Edit]) -> list[Edit]:
    """Answer one refusal after another. Empty if one has no answer."""
    for _ in range(_MOST_STEPS):
        changed = edited(engine, pod, edits)
        with supposing(engine, row, edits):
            fit = engine.view.fit(changed, engine.cluster.mask(row))
            if fit.feasible[row]:
                break
            plugin = next((plugin for plugin, _, _ in fit.reported()), None)
            more = guess(engine, changed, row, plugin) if plugin else []
        if not more:
            return []
        edits = _joined(pod, edits, more)
    else:
        return []
    for edit in list(edits):  # a guess may have been needless
        fewer = [other for other in edits if other is not edit]
        if fewer and not edit.target and _passes(engine, pod, row, fewer):
            edits = fewer
    return edits


def _joined(pod: PodInfo, edits: list[Edit], more: list[Edit]) -> list[Edit]:
    """A second cut of a request replaces the first, and is told from the pod's real size."""
    for edit in more:
        if edit.target:
            name = edit.change.key
            edits = [each for each in edits if not (each.target and each.change.key == name)]
            edits.append(smaller(name, pod.shape.requests[name], edit.target))
        else:
            edits = [*edits, edit]
    return edits


def _passes(engine: Engine, pod: PodInfo, row: int, edits: Sequence[Edit]) -> bool:
    """Whether the filters would take it, whatever its quota says."""
    with supposing(engine, row, edits):
        fit = engine.view.fit(edited(engine, pod, edits), engine.cluster.mask(row))
        return bool(fit.feasible[row])


def _is_placed(engine: Engine, pod: PodInfo, row: int, edits: Sequence[Edit]) -> bool:
    with supposing(engine, row, edits):
        changed, nodes = edited(engine, pod, edits), engine.cluster.mask(row)
        return engine.propose(changed, nodes=nodes, evicting=False).fits
