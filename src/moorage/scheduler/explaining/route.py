"""The route on which the leader answers `moorage explain`."""

import asyncio
import time
from functools import partial

import msgspec
from aiohttp import web

from moorage.engine.engine import Engine
from moorage.explain.inquiry import explain
from moorage.explain.subject import Subject, UnknownSubject
from moorage.runtime.engine_lock import EngineLock
from moorage.runtime.manager import Manager

PATH = "/explain"
SECONDS = 0.5  # for one answer, during which nothing is scheduled
_REST_PER_SECOND_SPENT = 4  # so that answers take at most a fifth of the time
_MOST_CALLERS = 8


class ExplainRoute:
    def __init__(self, manager: Manager, engine: Engine) -> None:
        self._leading, self._engine = manager.leading, engine
        self._one_at_a_time = asyncio.Lock()
        self._callers = 0
        self._rests_until = 0.0
        manager.add_route(PATH, self._serve, private=True)

    async def _serve(self, request: web.Request) -> web.Response:
        pod, group = request.query.get("pod", ""), request.query.get("podGroup", "")
        if bool(pod) == bool(group):
            raise web.HTTPBadRequest(text="give pod=NAMESPACE/NAME or podGroup=NAMESPACE/NAME\n")
        if not self._leading.is_set():
            raise web.HTTPServiceUnavailable(text="this replica is not the leader\n")
        if self._callers >= _MOST_CALLERS:
            raise web.HTTPTooManyRequests(text="others are asking\n", headers={"Retry-After": "1"})
        self._callers += 1
        try:
            async with self._one_at_a_time:
                await asyncio.sleep(max(self._rests_until - time.monotonic(), 0))
                answer = partial(self._answer, Subject(pod or group, is_gang=bool(group)))
                return await self._engine.cluster.shared(EngineLock).run(answer)
        finally:
            self._callers -= 1

    def _answer(self, subject: Subject) -> web.Response:
        started = time.monotonic()
        try:
            found = explain(self._engine, subject, clock=time.monotonic, seconds=SECONDS)
        except UnknownSubject as error:
            body = {"code": 404, "reason": "NotFound", "message": str(error)}
            return web.json_response(body, status=404)
        finally:
            now = time.monotonic()
            self._rests_until = now + (now - started) * _REST_PER_SECOND_SPENT
        found.source = "leader"
        return web.Response(body=msgspec.json.encode(found), content_type="application/json")
