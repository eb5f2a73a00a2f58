import json
import os

import pytest

from moorage.errors import UserError
from moorage.kube import kubeconfig
from moorage.kube.connection import Connection
from moorage.kube.kubeconfig import load_connection
from moorage.kube.proxies import choose_proxy
from moorage.sandbox.credentials import Authority
from tests.kube.support import base64, write_kubeconfig

AUTHORITY = Authority()
PAIR = AUTHORITY.client("someone")
CA = {"certificate-authority-data": base64(AUTHORITY.certificate)}
CERTIFICATE = {"client-certificate-data": base64(PAIR.certificate)}
IDENTITY = {**CERTIFICATE, "client-key-data": base64(PAIR.key)}
EXEC = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "login"}


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("KUBE", "POD_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path / "account")


@pytest.fixture
def in_a_pod(monkeypatch, tmp_path):
    account = tmp_path / "account"
    account.mkdir()
    (account / "token").write_text("secret\n")
    (account / "namespace").write_text("home\n")
    (account / "ca.crt").write_bytes(AUTHORITY.certificate)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "fd00::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    return account


def test_order_is_flag_variable_pod_home(tmp_path, monkeypatch, in_a_pod):
    flag = write_kubeconfig(tmp_path / "flag", {"server": "https://flag"})
    variable = write_kubeconfig(tmp_path / "variable", {"server": "https://variable"})
    write_kubeconfig(tmp_path / ".kube/config", {"server": "https://home"})
    monkeypatch.setenv("KUBECONFIG", variable)
    assert load_connection(flag).server == "https://flag"
    assert load_connection().server == "https://variable"
    monkeypatch.delenv("KUBECONFIG")
    assert load_connection().server == "https://[fd00::1]:6443"
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    assert load_connection().server == "https://home"


def test_in_a_pod_the_token_and_ca_stay_files(in_a_pod, monkeypatch):
    connection = load_connection()
    assert (connection.token_file, connection.ca) == (in_a_pod / "token", in_a_pod / "ca.crt")
    assert connection.namespace == "home"
    monkeypatch.setenv("POD_NAMESPACE", "other")
    assert load_connection().namespace == "other"


def test_a_pod_without_a_token_is_told_so(in_a_pod):
    (in_a_pod / "token").unlink()
    with pytest.raises(UserError, match="automountServiceAccountToken"):
        load_connection()


def test_nothing_to_connect_to(monkeypatch):
    with pytest.raises(UserError, match=r"\.kube/config does not exist; pass --kubeconfig"):
        load_connection()
    assert load_connection(server="localhost:8080").server == "http://localhost:8080"
    monkeypatch.setenv("KUBECONFIG", "/no/such/file")
    with pytest.raises(UserError, match="no file in KUBECONFIG exists"):
        load_connection()


def test_first_file_wins_and_entries_are_taken_whole(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    (tmp_path / "comment").write_text("# nothing yet\n")
    files = [
        "",
        os.devnull,
        str(tmp_path / "comment"),
        str(tmp_path / "missing"),
        str(tmp_path / "empty"),
        write_kubeconfig(tmp_path / "1", {"server": "https://first"}),
        write_kubeconfig(tmp_path / "2", {"server": "https://second"}, {"token": "t"}),
        write_kubeconfig(tmp_path / "3", {"server": "https://third"}, name="other"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    connection = load_connection()
    assert (connection.server, connection.token) == ("https://first", "")
    assert load_connection(context="other").server == "https://third"
    with pytest.raises(UserError, match='did you mean "other"'):
        load_connection(context="othre")


def test_paths_resolve_against_the_file_that_holds_them(tmp_path):
    folder = tmp_path / "folder"
    path = write_kubeconfig(
        folder / "config", {"certificate-authority": "ca.pem"}, {"tokenFile": "token"}
    )
    (folder / "ca.pem").write_bytes(AUTHORITY.certificate)
    (folder / "token").write_text("t")
    connection = load_connection(path)
    assert (connection.ca, connection.token_file) == (folder / "ca.pem", folder / "token")
    for command, expected in [("login", "login"), ("bin/login", str(folder / "bin/login"))]:
        write_kubeconfig(folder / "config", user={"exec": {**EXEC, "command": command}})
        assert load_connection(path).exec_plugin.command == expected


def test_master_replaces_the_server_and_its_tls_name(tmp_path):
    cluster = {"server": "https://a/prefix/", "tls-server-name": "inner", **CA}
    path = write_kubeconfig(tmp_path / "config", cluster)
    plain, replaced = load_connection(path), load_connection(path, server="b:6443")
    assert (plain.server, plain.tls_server_name) == ("https://a/prefix", "inner")
    assert (replaced.server, replaced.tls_server_name) == ("https://b:6443", "")


def test_credentials_are_not_sent_over_plain_http(tmp_path):
    path = write_kubeconfig(tmp_path / "config", {"server": "http://a"}, {"token": "t"})
    assert load_connection(path).token == ""


@pytest.mark.parametrize("static", [{"token": "t"}, {"username": "u", "password": "p"}, IDENTITY])
def test_a_static_credential_disables_exec(tmp_path, static):
    path = write_kubeconfig(tmp_path / "config", user={"exec": EXEC, **static})
    assert load_connection(path).exec_plugin is None


@pytest.mark.parametrize(
    "user",
    [
        {"token": "hunter2", **IDENTITY},
        {"username": "u", "password": "hunter2"},
        {"exec": {**EXEC, "args": ["hunter2"], "env": [{"name": "A", "value": "hunter2"}]}},
    ],
)
def test_repr_shows_no_credential(tmp_path, user):
    cluster = {"server": "https://u:hunter2@a", "proxy-url": "http://u:hunter2@proxy"}
    shown = repr(load_connection(write_kubeconfig(tmp_path / "config", cluster, user)))
    assert "https://a" in shown
    assert "hunter2" not in shown
    assert "PRIVATE" not in shown


@pytest.mark.parametrize(
    ("cluster", "user", "expected"),
    [
        ({"server": ""}, {}, "has no server"),
        ({"server": "ftp://hunter2"}, {}, "server: must be a URL"),
        ({"server": "https://a:hunter2"}, {}, "server: must be a URL"),
        ({"server": "https://a:1/hunter2@b"}, {}, "server: must be a URL"),
        ({"server": 5}, {}, r"clusters\[0\].cluster.server"),
        ({**CA, "certificate-authority": "x"}, {}, "both certificate-authority and"),
        ({**CA, "insecure-skip-tls-verify": True}, {}, "insecure-skip-tls-verify; keep one"),
        ({"certificate-authority": "absent"}, {}, "certificate-authority: cannot read .*absent"),
        ({"certificate-authority-data": "é!"}, {}, "not base64"),
        ({"certificate-authority-data": base64(b"text")}, {}, "no valid PEM certificate"),
        ({"proxy-url": "gopher://u:hunter2@p"}, {}, "proxy-url must be"),
        ({}, CERTIFICATE, "certificate but no key"),
        ({}, {**CERTIFICATE, "client-key-data": base64(b"hunter2")}, "client-key must be"),
        (
            {},
            {**CERTIFICATE, "client-key-data": base64(AUTHORITY.client("other").key)},
            "matches client-key",
        ),
        ({}, {"token": "hunter2", "username": "u"}, "both a token and a username"),
        ({}, {"token": "hunter2\r\nX: y"}, "one line"),
        ({}, {"tokenFile": "absent"}, "cannot read tokenFile"),
        ({}, {"auth-provider": {"name": "gcp"}}, "replace it with an exec plugin"),
        ({}, {"as-groups": ["g"]}, 'add "as"'),
        ({}, {"as": "a\nb"}, "line break"),
        ({}, {"exec": {**EXEC, "command": ""}}, "exec.command is missing"),
        ({}, {"exec": {**EXEC, "apiVersion": "v1alpha1"}}, "is not supported; use"),
        ({}, {"exec": {**EXEC, "apiVersion": "client.authentication.k8s.io/v1"}}, "interactiveM"),
    ],
)
def test_a_wrong_setting_names_the_file_and_no_secret(tmp_path, cluster, user, expected):
    path = write_kubeconfig(tmp_path / "config", cluster, user)
    with pytest.raises(UserError, match=expected) as raised:
        load_connection(path)
    assert str(raised.value).startswith(path)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("users:\n- user:\n    token: [hunter2\n", r"config:\d"),
        ("just words", "not a valid kubeconfig"),
        ("kind: Pod", "holds a Pod"),
        ("clusters: null\ncontexts: null", "has no contexts"),
        ("contexts: [{name: a}]", "current-context is not set; set it to one of: a"),
        ("contexts: [{name: a}, {name: a}]", "defined twice"),
        (
            json.dumps(
                {"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "b"}}]}
            ),
            'there is no cluster "b"',
        ),
    ],
)
def test_a_wrong_file(tmp_path, text, expected):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UserError, match=expected) as raised:
        load_connection(str(tmp_path / "config"))
    assert "hunter2" not in str(raised.value)


def test_an_explicit_file_must_exist(tmp_path):
    write_kubeconfig(tmp_path / ".kube/config")
    with pytest.raises(UserError, match="absent"):
        load_connection(str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://k8s.test", "", True),
        ("http://k8s.test", "", False),
        ("https://127.0.0.1:6443", "", False),
        ("https://localhost", "", False),
        ("https://k8s.test", "*", False),
        ("https://api.k8s.test", "other, .k8s.test", False),
        ("https://api.k8s.test", "K8S.test", False),
        ("https://notk8s.test", "k8s.test", True),
        ("https://k8s.test:6443", "k8s.test:6443", False),
        ("https://k8s.test:6443", "k8s.test:443", True),
        ("https://10.96.0.1", "10.96.0.0/12", False),
        ("https://10.200.0.1", "10.96.0.0/12", True),
        ("https://[fd00::1]", "fd00::/8", False),
    ],
)
def test_proxy_variables(monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert str(choose_proxy(Connection(server))) == (
        "http://proxy.test:3128" if proxied else "None"
    )
