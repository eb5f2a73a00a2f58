import json
import ssl
import uuid

import aiohttp
import msgspec
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from moorage.errors import UserError
from moorage.runtime.serving.access import is_listed
from moorage.runtime.settings import ServingSettings
from moorage.sandbox.credentials import Authority
from tests.runtime.support import grant
from tests.support.waiting import eventually


@pytest.fixture
def serve(sandbox, new_manager, background):
    """Starts a manager, and returns a function that fetches a path from it."""

    async def serve(settings, kubeconfig=sandbox.kubeconfig):
        port = sandbox.free_port()
        serving = msgspec.convert({"port": port, **settings}, ServingSettings)
        manager = new_manager(kubeconfig, serving=serving, configz={"password": "p", "qps": 5})

        async def explain(_):
            return web.Response(text="because")

        manager.add_route("/explain", explain)
        running = background(manager.run())
        await eventually(lambda: running.result() if running.done() else manager.leading.is_set())

        async def get(path, headers=None, tls=False, *, port=port, scheme="https"):
            url = f"{scheme}://127.0.0.1:{port}{path}"
            async with aiohttp.ClientSession() as session:
                reply = await session.get(url, headers=headers, ssl=tls)
                return reply.status, await reply.text()

        return get

    return serve


@pytest.fixture
def write(tmp_path):
    def write(content, name=None):
        path = tmp_path / (name or str(uuid.uuid4()))
        path.write_bytes(content)
        return str(path)

    return write


@pytest.fixture
def presenting(write):
    def presenting(authority, user, groups=()):
        pair, context = authority.client(user, groups), unverified()
        context.load_cert_chain(write(pair.certificate + pair.key))
        return context

    return presenting


@pytest.fixture
async def reader(client, namespace):
    """A service account that may read /metrics: its user name and its Authorization header."""
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    await client.request("POST", accounts, {"metadata": {"name": "reader"}})
    reply = await client.request("POST", f"{accounts}/reader/token", {"spec": {}})
    user = f"system:serviceaccount:{namespace}:reader"
    await grant(client, namespace, user, {"nonResourceURLs": ["/metrics"], "verbs": ["get"]})

    async def granted():
        spec = {"user": user, "nonResourceAttributes": {"verb": "get", "path": "/metrics"}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return json.loads(await client.request("POST", reviews, {"spec": spec}))["status"][
            "allowed"
        ]

    await eventually(granted)
    return user, {"Authorization": f"Bearer {json.loads(reply)['status']['token']}"}


def unverified():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def trusting(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pem.decode())
    return context


@pytest.mark.parametrize(
    ("path", "pattern", "listed"),
    [
        ("/healthz", "/healthz", True),
        ("/healthz", "healthz", True),
        ("/healthz/ping", "/healthz", False),
        ("/healthz/ping", "/healthz/*", True),
        ("/metrics", "/healthz*", False),
        ("/metrics", "*", True),
    ],
)
def test_path_patterns(path, pattern, listed):
    assert is_listed(path, (pattern,)) == listed


async def test_open_ports_serve_only_their_own_endpoints(sandbox, serve):
    probes = sandbox.free_port()
    extra = {"port": probes, "access": "open", "endpoints": ["health"]}
    get = await serve({"access": "open", "extraListeners": [extra]})
    assert await get("/readyz", scheme="http", port=probes) == (200, "ok")
    assert await get("/readyz/shutdown", scheme="http", port=probes) == (200, "ok")
    _, verbose = await get("/readyz?verbose&exclude=shutdown", scheme="http")
    assert "[+]informer-sync ok\n[+]rights ok\n[+]shutdown excluded: ok\n" in verbose
    for path in ("/metrics", "/configz", "/explain"):
        assert (await get(path, scheme="http", port=probes))[0] == 404
    assert await get("/explain", scheme="http") == (200, "because")
    assert await get("/configz", scheme="http") == (200, '{"password":"[redacted]","qps":5}')

    _, text = await get("/metrics", scheme="http")
    samples = {s.name: s for family in text_string_to_metric_families(text) for s in family.samples}
    host = sandbox.url.removeprefix("https://")
    requests = samples["rest_client_requests_total"]
    assert requests.labels == {"code": "200", "method": "GET", "host": host}
    assert samples["rest_client_request_duration_seconds_count"].value == requests.value > 0
    assert [name for name in samples if name.endswith("_created")] == []


async def test_tokens_are_reviewed_for_all_but_health(proxy, serve, reader):
    _, token = reader
    get = await serve({}, proxy.kubeconfig)
    for path in ("/healthz", "/livez", "/readyz"):
        assert await get(path) == (200, "ok")
    assert proxy.seen("POST") == []
    assert [(await get("/metrics", token))[0] for _ in range(2)] == [200, 200]
    assert len(proxy.seen("POST", "/tokenreviews")) == len(proxy.seen("POST", "/subject")) == 1
    for path in ("/configz", "/explain", "/nothing"):
        assert (await get(path, token))[0] == 403
    assert await get("/metrics") == (
        403,
        "forbidden: user 'system:anonymous' cannot get path '/metrics'\n",
    )
    assert (await get("/metrics", {"Authorization": "Bearer wrong"}))[0] == 401


async def test_reviews_use_their_own_kubeconfigs_and_fail_closed(proxy, serve, reader):
    _, token = reader
    own = {"kubeconfig": str(proxy.kubeconfig)}
    get = await serve({"authentication": own, "authorization": own | {"allowedTtl": "0s"}})
    assert (await get("/metrics", token))[0] == 200
    assert proxy.seen("POST", "/tokenreviews")
    proxy.answer("POST", "reviews", 500, times=None)
    assert (await get("/metrics", token))[0] == 503
    assert await get("/livez", token) == (200, "ok")


async def test_client_certificates_of_the_clusters_ca_are_known(
    sandbox, client, serve, reader, presenting
):
    maps = "/api/v1/namespaces/kube-system/configmaps"

    async def published():
        return b"client-ca-file" in await client.request("GET", maps)

    await eventually(published)
    get = await serve({})
    assert (await get("/metrics", tls=presenting(sandbox.authority, reader[0])))[0] == 200
    assert (await get("/metrics", tls=presenting(sandbox.authority, "stranger")))[0] == 403


async def test_a_failed_look_up_of_cas_stops_start_up_only_if_asked(sandbox, serve):
    powerless = sandbox.kubeconfig_for("powerless")
    strict = {"tolerateLookupFailure": False}
    with pytest.raises(UserError, match="extension-apiserver-authentication-reader"):
        await serve({"authentication": strict}, powerless)
    for authentication in ({}, strict | {"skipLookup": True}):
        get = await serve({"authentication": authentication}, powerless)
        assert await get("/livez") == (200, "ok")


async def test_only_the_front_proxy_may_name_a_user(proxy, serve, reader, write, presenting):
    users, proxies = Authority(), Authority()
    front = {"clientCaFile": write(proxies.certificate), "allowedNames": ["front"]}
    get = await serve(
        {"authentication": {"clientCaFile": write(users.certificate), "requestHeader": front}},
        proxy.kubeconfig,
    )
    headers = {"X-Remote-User": reader[0], "X-Remote-Group": "g", "X-Remote-Extra-A%2Fb": "c"}
    assert (await get("/metrics", headers, presenting(proxies, "front")))[0] == 200
    spec = proxy.seen("POST", "/subjectaccessreviews")[0].json()["spec"]
    assert (spec["groups"], spec["extra"]) == (["g", "system:authenticated"], {"a/b": ["c"]})
    assert (await get("/metrics", headers, presenting(proxies, reader[0])))[0] == 401
    assert (await get("/metrics", headers, presenting(users, "front")))[0] == 403
    assert (await get("/metrics", headers))[0] == 403


async def test_without_delegation_only_the_always_allowed_pass(
    proxy, serve, reader, write, presenting
):
    old, new = Authority(), Authority()
    authentication = {"delegate": False, "clientCaFile": write(old.certificate, "ca")}
    authorization = {"delegate": False, "alwaysAllowPaths": ["/expl*"]}
    get = await serve(
        {"authentication": authentication, "authorization": authorization}, proxy.kubeconfig
    )
    assert (await get("/explain"))[0] == 200
    assert (await get("/metrics", reader[1]))[0] == 401
    assert (await get("/metrics", tls=presenting(old, reader[0])))[0] == 403
    assert (await get("/metrics", tls=presenting(old, "root", ["system:masters"])))[0] == 200
    assert proxy.seen("POST") == []

    write(new.certificate, "ca")
    assert (await get("/metrics", tls=presenting(new, "root", ["system:masters"])))[0] == 200
    with pytest.raises(aiohttp.ClientError):
        await get("/metrics", tls=presenting(old, "root", ["system:masters"]))


async def test_a_rotated_certificate_is_served_once_its_key_matches(serve, write):
    old, new = Authority(), Authority()
    first, second = old.loopback_server(), new.loopback_server()
    tls = {"certFile": write(first.certificate, "crt"), "keyFile": write(first.key, "key")}
    get = await serve({"access": "open", "tls": tls})
    write(second.certificate, "crt")
    assert await get("/livez", tls=trusting(old.certificate)) == (200, "ok")
    write(second.key, "key")
    assert await get("/livez", tls=trusting(new.certificate)) == (200, "ok")


async def test_a_self_signed_certificate_is_kept_in_its_folder(serve, tmp_path):
    settings = {"tls": {"certDir": str(tmp_path / "certs")}}
    await serve(settings)
    first = (tmp_path / "certs/tester.crt").read_bytes()
    get = await serve(settings)
    assert await get("/livez", tls=trusting(first)) == (200, "ok")
    assert (tmp_path / "certs/tester.key").stat().st_mode & 0o077 == 0


async def test_a_python_without_memory_files_serves_https_too(serve, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    get = await serve({})
    assert await get("/livez") == (200, "ok")


async def test_versions_and_cipher_suites_are_limited(serve):
    def tls12(cipher):
        context = unverified()
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(cipher)
        return context

    allowed, other = tls12("ECDHE-RSA-AES256-GCM-SHA384"), tls12("ECDHE-RSA-AES128-GCM-SHA256")
    suites = await serve({"tls": {"cipherSuites": ["TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"]}})
    newest = await serve({"tls": {"minVersion": "VersionTLS13"}})
    assert await suites("/livez", tls=allowed) == await newest("/livez") == (200, "ok")
    for get, context in ((suites, other), (newest, allowed)):
        with pytest.raises(aiohttp.ClientError):
            await get("/livez", tls=context)


async def test_unusable_files_are_named(serve, write):
    pair, junk = Authority().loopback_server(), write(b"junk", "junk")
    cert, wrong_key = write(pair.certificate), write(Authority().loopback_server().key)
    for settings, message in [
        ({"tls": {"certFile": cert, "keyFile": f"{junk}.absent"}}, "junk.absent: No such file"),
        ({"tls": {"certFile": cert, "keyFile": wrong_key}}, "KEY_VALUES_MISMATCH"),
        ({"tls": {"certFile": junk, "keyFile": junk}}, "junk can't be served"),
        ({"authentication": {"clientCaFile": junk}}, r"junk \(clientCaFile\) is not a CA bundle"),
    ]:
        with pytest.raises(UserError, match=message):
            await serve(settings)
