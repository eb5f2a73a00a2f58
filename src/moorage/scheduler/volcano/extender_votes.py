"""A Volcano extender's verbs on jobs, queues and victims."""

from typing import Any

import msgspec

from moorage.plugins.volcano.extender import Service
from moorage.plugins.volcano.extender_answers import READY, Answer, Query
from moorage.plugins.volcano.framework.job import JobQueue
from moorage.scheduler.extenders.client import ExtenderError, lower_keys
from moorage.scheduler.volcano.extender_sessions import Sessions
from moorage.scheduler.volcano.extender_wire import Wire


class _Vote(msgspec.Struct):
    status: int = 0
    victims: list[dict[str, Any]] = []


class _Ready(msgspec.Struct):
    status: bool = False


class _Overused(msgspec.Struct):
    overused: bool = False


async def vote_on(query: Query, service: Service, sessions: Sessions, wire: Wire) -> Answer:
    try:
        return await _ask(query, service, sessions, wire)
    except ExtenderError as error:
        return Answer(failure=str(error))


async def _ask(query: Query, service: Service, sessions: Sessions, wire: Wire) -> Answer:
    hook, subject = query.hook, query.subject
    if query.evictor:
        evictees = [wire.task(pod) for pod in query.evictees.values()]
        request = {"evictor": wire.task(query.evictor), "evictees": evictees}
        vote = await sessions.call(service, hook, request, _Vote)
        return Answer(vote.status, frozenset(str(v.get("uid")) for v in lower_keys(vote.victims)))
    if isinstance(subject, JobQueue):
        key, described = "queue", wire.queue(subject)
    else:
        key, described = "job", wire.job(subject, query.seats)
    if described is None:
        return Answer(-1)  # it has been deleted meanwhile
    request = {key: described}
    if isinstance(subject, JobQueue):
        return Answer(-(await sessions.call(service, hook, request, _Overused)).overused)
    if hook == READY:
        return Answer(1 if (await sessions.call(service, hook, request, _Ready)).status else -1)
    return Answer((await sessions.call(service, hook, request, _Vote)).status)
