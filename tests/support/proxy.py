"""An HTTPS proxy on loopback, in front of a sandbox, that records requests and injects faults.

    with FaultProxy(sandbox) as proxy:
        lost = proxy.drop_reply("POST", "/binding$")
        ...  # connect with proxy.kubeconfig
        assert lost.hits == 1

A rule matches by method (`None` for any; a watch's method is "WATCH") and by a regular
expression searched for in the path. It applies `times` times (`None` for ever), or until
`rule.remove()`. The oldest matching rule wins. The proxy has its own thread, so a test may block.
"""

import asyncio
import json
import re
import ssl
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from moorage.sandbox import flags
from moorage.sandbox.control_plane import ADMIN, ADMIN_GROUPS
from moorage.sandbox.credentials import write_private
from moorage.sandbox.processes import LOOPBACK

_REQUEST_HEADERS = ("Accept", "Authorization", "Content-Type", "User-Agent")
_REPLY_HEADERS = ("Content-Type", "Retry-After", "Warning")
_REASONS = {
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    409: "Conflict",
    410: "Expired",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    certified: bool  # sent with a client certificate
    status: int | None = None  # the API server's or the injected one, even if the reply was dropped

    def json(self):
        return json.loads(self.body)

    def matches(self, method, path):
        return method in (None, self.method) and re.search(path, self.path) is not None


@dataclass
class Rule:
    method: str | None
    path: str
    times: int | None
    act: Callable[[web.Request, Request], Awaitable[web.StreamResponse]]
    applies: Callable[[Request], bool] = lambda _: True
    hits: int = 0

    def remove(self):
        self.times = 0

    def claims(self, request):
        spent = self.times is not None and self.hits >= self.times
        if spent or not request.matches(self.method, self.path) or not self.applies(request):
            return False
        self.hits += 1
        return True


@dataclass(eq=False)
class _Watch:
    request: Request
    connection: web.Request
    silent: bool = False


class FaultProxy:
    """Holders of `kubeconfig` act as `user`. A client that sends a token acts as that token."""

    def __init__(self, sandbox, user=ADMIN, groups=None):
        self.requests = []
        self._sandbox = sandbox
        self._user = user
        self._groups = groups if groups is not None else ADMIN_GROUPS if user == ADMIN else ()
        self._rules = []
        self._watches = set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())
        self.kubeconfig = self._sandbox.kubeconfig_for(self._user, self._groups, server=self.url)
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, method=None, path=""):
        """The requests so far that match, in order of arrival."""
        return [request for request in list(self.requests) if request.matches(method, path)]

    def answer(self, method, path, status, *, retry_after=None, times=1):
        """Reply with an error `Status` and keep the request from the API server."""

        async def act(_, request):
            request.status = status
            headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
            return web.json_response(_status(status), status=status, headers=headers)

        return self._add(Rule(method, path, times, act))

    def reply(self, method, path, body):
        """Answer every such request with this JSON, as it is at the time."""

        async def act(_, request):
            request.status = 200
            return web.json_response(body)

        return self._add(Rule(method, path, None, act))

    def drop_request(self, method, path, *, times=1):
        """Break the connection without telling the API server."""

        async def act(connection, _):
            return _hang_up(connection)

        return self._add(Rule(method, path, times, act))

    def drop_reply(self, method, path, *, times=1):
        """Let the request commit, then break the connection instead of replying."""

        async def act(connection, request):
            async with self._send(connection, request) as reply:
                request.status = reply.status
            return _hang_up(connection)

        return self._add(Rule(method, path, times, act))

    def delay(self, method, path, seconds, *, times=1):
        """Hold the request. It then reaches the API server even if its sender has given up."""

        async def act(connection, request):
            await asyncio.sleep(seconds)
            return await self._forward(connection, request)

        return self._add(Rule(method, path, times, act))

    def hold(self, method, path):
        """Hold every such request until the function that this returns is called."""
        released = asyncio.Event()

        async def act(connection, request):
            await released.wait()
            return await self._forward(connection, request)

        self._add(Rule(method, path, None, act))
        return lambda: self._loop.call_soon_threadsafe(released.set)

    def expire_watch(self, path="", *, as_event=False, times=1):
        """Answer a watch that resumes from a version with 410, as a status or an ERROR event."""

        async def act(_, request):
            request.status = 200 if as_event else 410
            body = {"type": "ERROR", "object": _status(410)} if as_event else _status(410)
            text = json.dumps(body) + "\n"
            return web.Response(text=text, status=request.status, content_type="application/json")

        def resumes(request):
            return request.query.get("resourceVersion", "") not in ("", "0")

        return self._add(Rule("WATCH", path, times, act, resumes))

    def clear_rules(self):
        self._rules = []

    def open_watches(self, path=""):
        """How many watches the API server has accepted that are still open."""
        return self._each_watch(path, lambda _: None)

    def silence_watches(self, path=""):
        """Keep open watches open but pass on nothing more, not even their end. Returns how many."""
        return self._each_watch(path, lambda watch: setattr(watch, "silent", True))

    def cut_watches(self, path=""):
        """Break the connections of open watches, silent ones too. Returns how many."""

        def cut(watch):
            self._watches.remove(watch)
            watch.silent = True
            _hang_up(watch.connection)

        return self._each_watch(path, cut)

    def _add(self, rule):
        self._rules.append(rule)
        return rule

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    def _each_watch(self, path, change):
        async def visit():
            watches = [watch for watch in self._watches if watch.request.matches(None, path)]
            for watch in watches:
                change(watch)
            return len(watches)

        return self._call(visit())

    async def _start(self):
        folder, ca_file = self._sandbox.folder, self._sandbox.ca_file
        port = self._sandbox.free_port()
        self.url = f"https://{LOOPBACK}:{port}"
        pair = self._sandbox.authority.client(self._user, self._groups)
        self._as_user = ssl.create_default_context(cafile=ca_file)
        self._as_user.load_cert_chain(
            write_private(folder / f"proxy-{port}.pem", pair.certificate + pair.key)
        )
        self._as_nobody = ssl.create_default_context(cafile=ca_file)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=None)
        )
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca_file)
        serving.load_cert_chain(
            folder / flags.SERVING_CERTIFICATE_FILE, folder / flags.SERVING_KEY_FILE
        )
        serving.verify_mode = ssl.CERT_OPTIONAL
        app = web.Application(client_max_size=16 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, port, ssl_context=serving, backlog=1024).start()

    async def _stop(self):
        for site in self._runner.sites:
            await site.stop()
        for handler in self._runner.server.connections:
            if handler.transport is not None:
                handler.transport.abort()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, connection):
        watching = connection.query.get("watch") in ("1", "true")
        request = Request(
            "WATCH" if watching else connection.method,
            connection.path,
            dict(connection.query),
            dict(connection.headers),
            await connection.read(),
            certified=bool(connection.get_extra_info("peercert")),
        )
        self.requests.append(request)
        act = next((rule.act for rule in self._rules if rule.claims(request)), self._forward)
        work = _hanging_up_on_errors(act, connection, request)
        # A request that has been sent goes on when its sender leaves; a watch does not.
        return await (work if watching else asyncio.shield(work))

    def _send(self, connection, request):
        return self._session.request(
            connection.method,
            URL(self._sandbox.url + connection.raw_path, encoded=True),
            data=request.body or None,
            headers=_only(connection.headers, _REQUEST_HEADERS),
            ssl=self._as_user if request.certified else self._as_nobody,
        )

    async def _forward(self, connection, request):
        async with self._send(connection, request) as reply:
            request.status = reply.status
            headers = _only(reply.headers, _REPLY_HEADERS)
            if request.method == "WATCH" and reply.status == 200:
                return await self._stream(_Watch(request, connection), reply, headers)
            return web.Response(status=reply.status, headers=headers, body=await reply.read())

    async def _stream(self, watch, reply, headers):
        response = web.StreamResponse(headers=headers)
        self._watches.add(watch)
        try:
            await response.prepare(watch.connection)
            try:
                async for chunk in reply.content.iter_any():
                    if not watch.silent:
                        await response.write(chunk)
            except aiohttp.ClientError:
                if not watch.silent:
                    raise
            if watch.silent:
                await asyncio.Event().wait()
            return response
        finally:
            self._watches.discard(watch)


async def _hanging_up_on_errors(act, connection, request):
    try:
        return await act(connection, request)
    except (aiohttp.ClientError, OSError):
        return _hang_up(connection)


def _hang_up(connection):
    if connection.transport is not None:
        connection.transport.abort()
    return web.Response(status=502)


def _only(headers, names):
    return {name: headers[name] for name in names if name in headers}


def _status(code):
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": _REASONS.get(code, ""),
        "message": f"injected {code}",
    }
