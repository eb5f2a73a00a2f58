import inspect
import ssl
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from moorage.sandbox.credentials import Authority
from tests.support.live import Live


@pytest.fixture
def live(clean_cluster, client, namespace):
    return Live(client, namespace)


@pytest.fixture
async def serve():
    """Start an extender with a function for each verb. Gives its settings and its requests."""
    async with AsyncExitStack() as stack:

        async def start(tls=None, **verbs):
            calls = []

            async def handle(request):
                verb, body = request.match_info["verb"], await request.json()
                calls.append((verb, body))
                reply = verbs[verb](body)
                reply = await reply if inspect.isawaitable(reply) else reply
                return reply if isinstance(reply, web.Response) else web.json_response(reply)

            application = web.Application(client_max_size=1 << 24)
            application.router.add_post("/x/{verb}", handle)
            runner = web.AppRunner(application, shutdown_timeout=0.01)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            url = f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}/x/"
            settings = {"urlPrefix": url, "weight": 1, "nodeCacheCapable": True}
            return settings | {f"{verb}Verb": verb for verb in verbs}, calls

        yield start


@pytest.fixture
def self_signed(tmp_path):
    """For `serve`: TLS with a certificate that nobody trusts."""
    pair = Authority().loopback_server()
    (tmp_path / "server.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    return tls
