"""Keeps room for the rest of a half-bound gang as it frees up, until that gang's timeout."""

from collections.abc import Sequence

from moorage.engine.cache.nominations import Precedence
from moorage.engine.gangs.demand import Demand
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.reservations.endings import Endings
from moorage.engine.placement.reservations.forecast import Forecaster, Seats
from moorage.engine.placement.reservations.keeping import move_nominations
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod


def room_for_the_rest(
    state: EngineState, queued: QueuedGang, demand: Demand, members: Sequence[QueuedPod]
) -> Seats:
    """Its bound members idle meanwhile, so it waits even behind services. Raises `PodError`."""
    cluster = state.cluster
    rows = ((entry, cluster.node_row(node)) for entry, node in _held(state, members).items())
    previous = {entry: row for entry, row in rows if row is not None}
    # Rules between members make the choice depend on their order, so it could swap for ever.
    if queued.kept_at == state.tracker.changes and len(previous) == demand.missing:
        return previous
    queued.kept_at = state.tracker.changes
    timeline = cluster.index(Endings).timeline(without=queued.gang.members, services_too=True)
    forecaster = Forecaster(state, timeline, cluster.usable, previous, keeps_idle_room=True)
    forecast = forecaster.by_planning(demand, members)
    return forecast.seats if forecast else {}


def keep_for_the_rest(
    state: EngineState, queued: QueuedGang, members: Sequence[QueuedPod], seats: Seats
) -> None:
    precedence = Precedence(queued.priority(state.cluster))
    move_nominations(state, _held(state, members), seats, precedence)


def _held(state: EngineState, members: Sequence[QueuedPod]) -> dict[QueuedPod, str]:
    nominations = ((entry, state.nominations.of(entry.pod.uid)) for entry in members)
    return {entry: each.node for entry, each in nominations if each and not each.published}
