"""Odd URLs and names: a clear error or a working call, and never a password in a message."""

import base64

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from msgspec.structs import replace

from moorage.scheduler.extenders.client import ExtenderClient, ExtenderError
from moorage.scheduler.extenders.settings import ExtenderSettings, ExtenderTls


@pytest.fixture
async def address():
    """Of a server that answers with the request's credentials."""

    async def handle(request):
        return web.json_response(request.headers.get("Authorization", ""))

    application = web.Application()
    application.router.add_post("/x/filter", handle)
    async with Server(application, host="127.0.0.1") as server:
        yield f"127.0.0.1:{server.port}"


async def call(settings):
    client = ExtenderClient(settings)
    try:
        return await client.call("filter", {}, str)
    finally:
        await client.close()


@pytest.mark.parametrize(
    ("login", "sent"),
    [("", ""), ("u@", "u:"), ("u:a%2Fb@", "u:a/b"), ("u:€@", "u:€"), ("a%3Ab:c@", "a:b:c")],
)
async def test_a_login_in_the_url_is_sent_as_utf_8(address, login, sent):
    header = await call(ExtenderSettings(f"http://{login}{address}/x/"))
    assert base64.b64decode(header.removeprefix("Basic ")).decode() == sent


@pytest.mark.parametrize(
    "url",
    [
        "http://u:secret/more@127.0.0.1/x",
        "http://u:secret#more@127.0.0.1/x",
        "http://u:1/secret@127.0.0.1/x",
        "http://secret?more@127.0.0.1/x",
        "http://u:secret\N{ACCOUNT OF}@127.0.0.1/x",
        "http://u:secret@a..invalid/x",
        "http://u:secret@127.0.0.1:99999/x",
    ],
)
def test_a_broken_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="urlPrefix must be a URL") as caught:
        ExtenderSettings(url)
    assert "secret" not in str(caught.value)


async def test_a_server_name_that_tls_cannot_send_fails_only_the_call(address):
    settings = ExtenderSettings(f"https://{address}/x", tls_config=ExtenderTls(server_name="a..b"))
    with pytest.raises(ExtenderError, match="cannot make the request"):
        await call(settings)


@pytest.mark.parametrize("enable_https", [False, True])
async def test_https_is_verified_unless_it_is_called_insecure(serve, self_signed, enable_https):
    served, calls = await serve(self_signed, filter=lambda _: "answer")
    settings = ExtenderSettings(served["urlPrefix"], enable_https=enable_https)
    with pytest.raises(ExtenderError, match=r"not trusted: .*; check its CA"):
        await call(settings)
    assert calls == []
    assert await call(replace(settings, tls_config=ExtenderTls(insecure=True))) == "answer"


async def test_a_failure_names_the_extender_without_its_credentials(address):
    url = f"http://secret:my secret@{address}/hooks/secret0123456789AB?sig=secret#secret"
    with pytest.raises(ExtenderError) as caught:
        await call(ExtenderSettings(url))
    name = f"http://{address}/hooks/[redacted]"
    assert str(caught.value) == f"extender {name} failed filter: status 404"
