import asyncio
import json
import ssl
import sys
import tempfile
from datetime import UTC, datetime, timedelta

import pytest

from moorage.api.meta import Kind, Object
from moorage.errors import UserError
from moorage.kube import exec_plugin
from moorage.kube.credentials import REREAD_SECONDS, Credentials
from moorage.kube.errors import CredentialError, Unauthorized
from moorage.kube.kubeconfig import load_connection
from moorage.kube.tls import build_context
from moorage.sandbox.credentials import Authority
from tests.kube.support import Clock, Recorder, base64, client_for, running, write_kubeconfig
from tests.support.waiting import eventually

ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", Object)
V1 = "client.authentication.k8s.io/v1"
PLUGIN = """
import os, pathlib
folder = pathlib.Path(os.environ["FOLDER"])
(folder / "request").write_text(os.environ["KUBERNETES_EXEC_INFO"])
print((folder / "reply").read_text())
"""


def plugin_user(folder, script=PLUGIN, **fields):
    plugin = {
        "apiVersion": V1,
        "interactiveMode": "Never",
        "command": sys.executable,
        "args": ["-S", "-c", script],
        "env": [{"name": "FOLDER", "value": str(folder)}],
    }
    return {"exec": plugin | fields}


def plugin_replies(folder, **status):
    (folder / "reply").write_text(json.dumps({"apiVersion": V1, "status": status}))


def credentials_for(folder, user, **options):
    return Credentials(load_connection(write_kubeconfig(folder / "config", user=user)), **options)


@pytest.fixture
def connect_as(sandbox, tmp_path):
    def connect(user, **cluster):
        cluster = {"server": sandbox.url, "certificate-authority": str(sandbox.ca_file)} | cluster
        return client_for(write_kubeconfig(tmp_path / "config", cluster, user))

    return connect


@pytest.fixture
async def token(client, namespace):
    await client.create(ACCOUNT, {"metadata": {"name": "robot"}}, namespace)
    reply = await client.create(ACCOUNT, {"spec": {}}, namespace, name="robot", subresource="token")
    return json.loads(reply)["status"]["token"]


async def who_is(client):
    reply = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return json.loads(reply)["status"]["userInfo"]


async def test_a_token_file_wins_is_reread_and_outlasts_a_bad_read(tmp_path):
    file, clock = tmp_path / "token", Clock()
    file.write_text(" one\n")
    credentials = credentials_for(tmp_path, {"token": "inline", "tokenFile": "token"}, clock=clock)
    assert (await credentials.current()).authorization == "Bearer one"
    file.write_text("two")
    assert (await credentials.current()).authorization == "Bearer one"
    for change in (lambda: None, lambda: file.write_text(""), file.unlink):
        change()
        clock.now += REREAD_SECONDS
        assert (await credentials.current()).authorization == "Bearer two"


async def test_certificate_files_reload_only_as_a_matching_pair(tmp_path):
    authority, clock = Authority(), Clock()
    old, new = authority.client("old"), authority.client("new")
    (tmp_path / "crt").write_bytes(old.certificate)
    (tmp_path / "key").write_bytes(old.key)
    user = {"client-certificate": "crt", "client-key": "key"}
    credentials = credentials_for(tmp_path, user, clock=clock)
    first = await credentials.current()
    (tmp_path / "crt").write_bytes(new.certificate)
    clock.now += REREAD_SECONDS
    assert await credentials.current() is first
    (tmp_path / "key").write_bytes(new.key)
    clock.now += REREAD_SECONDS
    assert (await credentials.current()).tls is not first.tls


def test_tls_checks_chain_and_host_and_leaves_no_key_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    authority = Authority()
    pair = authority.client("someone")
    context = build_context(authority.certificate, pair.certificate, pair.key)
    assert (context.check_hostname, context.verify_mode) == (True, ssl.CERT_REQUIRED)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert list(tmp_path.iterdir()) == []


async def test_a_plugin_runs_once_for_many_and_again_at_expiry(tmp_path):
    clock, observer = Clock(), Recorder()
    in_an_hour = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    plugin_replies(tmp_path, token="one", expirationTimestamp=in_an_hour)
    user = plugin_user(tmp_path, provideClusterInfo=True)
    credentials = credentials_for(tmp_path, user, observer=observer, clock=clock)
    await asyncio.gather(*(credentials.current() for _ in range(5)))
    assert observer.plugin_runs == [(0, "no_error")]
    assert json.loads((tmp_path / "request").read_text()) == {
        "apiVersion": V1,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": {"server": "https://k8s.test"}},
    }
    plugin_replies(tmp_path, token="two")
    clock.now = 3000
    assert (await credentials.current()).authorization == "Bearer one"
    clock.now = 3600
    assert (await credentials.current()).authorization == "Bearer two"


@pytest.mark.parametrize(
    ("script", "fields", "expected"),
    [
        ("exit(3)", {}, "exit status 3"),
        ("print('hunter2')", {}, "did not print an ExecCredential"),
        ("""print('{"apiVersion": "v0"}')""", {}, "make them match"),
        (f"""print('{{"apiVersion": "{V1}"}}')""", {}, "neither a token nor a certificate"),
        ("", {"command": "no-such-login", "installHint": "get it\nhere"}, "get it here"),
        ("", {"interactiveMode": "Always"}, "no terminal"),
    ],
)
async def test_a_failing_plugin(tmp_path, script, fields, expected):
    observer = Recorder()
    user = plugin_user(tmp_path, f"from sys import exit\n{script}", **fields)
    credentials = credentials_for(tmp_path, user, observer=observer, clock=Clock())
    for _ in range(3):
        with pytest.raises(CredentialError, match=expected) as raised:
            await credentials.current()
    assert "hunter2" not in str(raised.value)
    assert len(observer.plugin_runs) <= 1


async def test_a_hung_plugin_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT_SECONDS", 0.05)
    credentials = credentials_for(tmp_path, plugin_user(tmp_path, "import time; time.sleep(600)"))
    with pytest.raises(CredentialError, match="did not finish"):
        await credentials.current()


async def test_a_caller_who_gives_up_does_not_restart_the_plugin(tmp_path):
    wait_for_reply = """
import os, time
os.chdir(os.environ["FOLDER"])
with open("runs", "a") as runs:
    runs.write("x")
while not os.path.exists("go"):
    time.sleep(0.01)
"""
    plugin_replies(tmp_path, token="one")
    credentials = credentials_for(tmp_path, plugin_user(tmp_path, wait_for_reply + PLUGIN))
    runs = tmp_path / "runs"
    async with running(credentials.current()):
        await eventually(lambda: runs.exists() and runs.read_text())
    (tmp_path / "go").touch()
    assert (await credentials.current()).authorization == "Bearer one"
    assert runs.read_text() == "x"


async def test_a_401_rereads_the_token_file_and_resends(connect_as, tmp_path, token):
    (tmp_path / "token").write_text("stale")
    async with connect_as({"tokenFile": "token"}) as client:
        with pytest.raises(Unauthorized):
            await who_is(client)
        (tmp_path / "token").write_text(token)
        assert (await who_is(client))["username"].endswith(":robot")


async def test_a_401_runs_the_plugin_again_and_resends(connect_as, tmp_path, token):
    plugin_replies(tmp_path, token=token)
    (tmp_path / "reply").rename(tmp_path / "next")
    plugin_replies(tmp_path, token="stale")
    script = PLUGIN + "(folder / 'next').exists() and (folder / 'next').replace(folder / 'reply')"
    async with connect_as(plugin_user(tmp_path, script)) as client:
        users = await asyncio.gather(*(who_is(client) for _ in range(4)))
    assert all(user["username"].endswith(":robot") for user in users)


async def test_a_plugin_can_issue_a_certificate(connect_as, tmp_path, sandbox):
    pair = sandbox.authority.client("issued")
    plugin_replies(
        tmp_path, clientCertificateData=pair.certificate.decode(), clientKeyData=pair.key.decode()
    )
    async with connect_as(plugin_user(tmp_path)) as client:
        assert (await who_is(client))["username"] == "issued"


async def test_a_new_certificate_replaces_open_connections(
    connect_as, tmp_path, sandbox, monkeypatch
):
    def issue(user):
        pair = sandbox.authority.client(user)
        (tmp_path / "pem").write_bytes(pair.certificate + pair.key)

    monkeypatch.setattr("moorage.kube.credentials.REREAD_SECONDS", 0)
    issue("before")
    async with connect_as({"client-certificate": "pem", "client-key": "pem"}) as client:
        assert (await who_is(client))["username"] == "before"
        issue("after")
        assert (await who_is(client))["username"] == "after"


async def test_impersonation(connect_as, sandbox):
    pair = sandbox.authority.client("admin", ["system:masters"])
    user = {
        "client-certificate-data": base64(pair.certificate),
        "client-key-data": base64(pair.key),
        "as": "guest",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"k8s.test/scope": ["x"]},
    }
    async with connect_as(user) as client:
        assert await who_is(client) == {
            "username": "guest",
            "uid": "7",
            "groups": ["a", "b", "system:authenticated"],
            "extra": {"k8s.test/scope": ["x"]},
        }


@pytest.mark.parametrize(
    "cluster",
    [
        {"tls-server-name": "localhost"},
        {"certificate-authority": "", "insecure-skip-tls-verify": True},
    ],
)
async def test_check_reachable_returns_the_version(connect_as, token, cluster):
    async with connect_as({"token": token}, **cluster) as client:
        assert (await client.check_reachable()).git_version.startswith("v1.")


@pytest.mark.parametrize(
    ("user", "cluster", "expected"),
    [
        ({"token": "hunter2"}, {}, "refused the credentials"),
        ({}, {}, "does not know this user"),
        ({}, {"certificate-authority": ""}, "no trusted TLS connection.*issuer"),
        ({}, {"tls-server-name": "other.test"}, "no trusted TLS connection.*other.test"),
    ],
)
async def test_check_reachable_says_what_is_wrong(connect_as, user, cluster, expected):
    async with connect_as(user, **cluster) as client:
        with pytest.raises(UserError, match=expected) as raised:
            await client.check_reachable()
    assert "hunter2" not in str(raised.value)
