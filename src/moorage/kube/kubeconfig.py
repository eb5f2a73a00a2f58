"""Finding the cluster: a flag, then KUBECONFIG, then the pod's own account, then ~/.kube/config."""

import base64
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from yarl import URL

from moorage.api.urls import has_stray_at_sign
from moorage.errors import UserError, suggest
from moorage.kube.connection import Connection, ExecPlugin
from moorage.kube.errors import CredentialError
from moorage.kube.kubeconfig_file import Cluster, Entry, Exec, Kubeconfig, User, read_kubeconfig
from moorage.kube.tls import build_context, read_pem
from moorage.kube.tokens import clean_token, read_token

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_EXEC_V1 = "client.authentication.k8s.io/v1"
_EXEC_VERSIONS = (_EXEC_V1, "client.authentication.k8s.io/v1beta1")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_INTERACTIVE_MODES = ("Never", "IfAvailable", "Always")
_PROXY_SCHEMES = ("http", "https", "socks5")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def load_connection(kubeconfig: str = "", *, context: str = "", server: str = "") -> Connection:
    """Raise `UserError` for anything wrong. `server` replaces the address, as `--master` does."""
    connection = _find(kubeconfig, context, server)
    try:
        if connection.token_file and not connection.token:
            read_token(connection.token_file)
        if connection.uses_tls:
            pems = (connection.ca, connection.certificate, connection.key)
            build_context(*map(read_pem, pems), insecure=connection.insecure)
    except CredentialError as error:
        raise UserError(f"{connection.source}: {error}") from None
    return connection


def _find(kubeconfig: str, context: str, server: str) -> Connection:
    if kubeconfig:
        return _from_files([Path(os.path.expanduser(kubeconfig))], context, server)
    if listed := os.environ.get("KUBECONFIG"):
        candidates = [Path(entry) for entry in dict.fromkeys(listed.split(os.pathsep)) if entry]
        missing = f"no file in KUBECONFIG exists ({listed})"
    elif in_a_pod() and not context:
        return _in_cluster(server)
    else:
        candidates = [Path(os.path.expanduser("~/.kube/config"))]
        missing = f"KUBECONFIG is not set and {candidates[0]} does not exist"
    if paths := [path for path in candidates if os.path.exists(path)]:
        return _from_files(paths, context, server)
    if server and not context:
        return Connection(_server_url(server, "--master"), source="--master")
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not listed:
        missing += ", and this pod has no service account token (automountServiceAccountToken)"
    raise UserError(
        f"no cluster to connect to: {missing}; pass --kubeconfig FILE, "
        "or start a local cluster with `moorage sandbox`"
    )


def in_a_pod() -> bool:
    return bool(
        os.environ.get("KUBERNETES_SERVICE_HOST")
        and os.environ.get("KUBERNETES_SERVICE_PORT")
        and os.path.exists(SERVICE_ACCOUNT / "token")
    )


def _in_cluster(server: str) -> Connection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    address = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace = os.environ.get("POD_NAMESPACE", "")
    if not namespace and (SERVICE_ACCOUNT / "namespace").is_file():
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    ca = SERVICE_ACCOUNT / "ca.crt"
    return Connection(
        _server_url(server or address, "--master" if server else "KUBERNETES_SERVICE_HOST"),
        source="the pod's service account",
        namespace=namespace or "default",
        ca=ca if ca.exists() else None,
        token_file=SERVICE_ACCOUNT / "token",
    )


def _from_files(paths: list[Path], context_name: str, server: str) -> Connection:
    config = read_kubeconfig(paths)
    files = ", ".join(map(str, paths))
    name = context_name or config.current_context
    if not name and server:
        return Connection(_server_url(server, "--master"), source="--master")
    if name not in config.contexts:
        raise UserError(f"{files}: {_no_context(name, config)}")
    context = config.contexts[name]
    cluster = _named_by(context, "cluster", config.clusters)
    connection = _connect_to(cluster, server)
    if context.value.user:
        connection = _as_user(connection, _named_by(context, "user", config.users), cluster)
    return replace(
        connection,
        source=f'{context.file}, context "{name}"',
        namespace=context.value.namespace or "default",
    )


def _no_context(name: str, config: Kubeconfig) -> str:
    if not config.contexts:
        return "has no contexts; add one with `kubectl config set-context`"
    if not name:
        return f"current-context is not set; set it to one of: {', '.join(sorted(config.contexts))}"
    return f'there is no context "{name}"; {suggest(name, config.contexts)}'


def _named_by(context: Entry[Any], what: str, entries: dict[str, Entry[Any]]) -> Entry[Any]:
    name = getattr(context.value, what)
    if name not in entries:
        fix = suggest(name, entries) if entries else f"add it under {what}s"
        raise context.fault(f'there is no {what} "{name}"; {fix}')
    return entries[name]


def _connect_to(entry: Entry[Cluster], server: str) -> Connection:
    cluster = entry.value
    if not (server or cluster.server):
        raise entry.fault("has no server; add one such as https://HOST:6443")
    ca = _pem(entry, "certificate-authority")
    if ca and cluster.insecure_skip_tls_verify:
        raise entry.fault(
            "sets both a certificate authority and insecure-skip-tls-verify; keep one"
        )
    if cluster.proxy_url and not _is_url(cluster.proxy_url, _PROXY_SCHEMES):
        raise entry.fault("proxy-url must be an http://, https:// or socks5:// URL")
    place = "--master" if server else f"{entry.file}: {entry.label}: server"
    return Connection(
        _server_url(server or cluster.server, place, bool(ca or cluster.insecure_skip_tls_verify)),
        ca=ca,
        insecure=cluster.insecure_skip_tls_verify,
        tls_server_name="" if server else cluster.tls_server_name,
        proxy_url=cluster.proxy_url,
    )


def _server_url(address: str, place: str, default_to_tls: bool = False) -> str:
    if "://" not in address:
        address = f"{'https' if default_to_tls else 'http'}://{address}"
    if not _is_url(address, ("http", "https")):
        # The address is not echoed: a mistyped one can hold a password.
        raise UserError(f"{place}: must be a URL such as https://HOST:6443")
    return str(URL(address).with_user(None).with_query(None).with_fragment(None)).rstrip("/")


def _is_url(text: str, schemes: tuple[str, ...]) -> bool:
    try:
        url = URL(text)
        if has_stray_at_sign(text):
            return False
        return url.scheme in schemes and bool(url.host) and " " not in text and url.port != 0
    except ValueError:
        return False


def _as_user(connection: Connection, entry: Entry[User], cluster: Entry[Cluster]) -> Connection:
    user = entry.value
    connection = replace(connection, impersonation=_impersonation(entry))
    if not connection.uses_tls:
        return connection
    if user.auth_provider is not None:
        raise entry.fault(
            "auth-provider is not supported; replace it with an exec plugin, such as "
            "gke-gcloud-auth-plugin for GKE or kubelogin for Azure and OIDC"
        )
    certificate, key = _pem(entry, "client-certificate"), _pem(entry, "client-key")
    if certificate and not key:
        raise entry.fault("has a client certificate but no key; add client-key or client-key-data")
    has_token, has_password = user.token or user.token_file, user.username or user.password
    if has_token and has_password:
        raise entry.fault("sets both a token and a username or password; keep one")
    plugin = _exec_plugin(entry, user.exec, connection, cluster.value) if user.exec else None
    try:
        token = clean_token(user.token, "token")
    except CredentialError as error:
        raise entry.fault(str(error)) from None
    return replace(
        connection,
        certificate=certificate,
        key=key if certificate else None,
        token=token,
        token_file=entry.resolve(user.token_file) if user.token_file else None,
        basic_auth=f"{user.username}:{user.password}" if has_password else "",
        exec_plugin=None if has_token or has_password or certificate else plugin,
    )


def _pem(entry: Entry[Any], field: str) -> bytes | Path | None:
    attribute = field.replace("-", "_")
    file, data = getattr(entry.value, attribute), getattr(entry.value, f"{attribute}_data")
    if file and data:
        raise entry.fault(f"sets both {field} and {field}-data; keep one")
    if data:
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise entry.fault(f"{field}-data is not base64; encode the whole PEM file") from None
    if not file:
        return None
    path = entry.resolve(file)
    try:
        read_pem(path)
    except CredentialError as error:
        raise entry.fault(f"{field}: {error}") from None
    return path


def _impersonation(entry: Entry[User]) -> tuple[tuple[str, str], ...]:
    user = entry.value
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.insert(0, ("Impersonate-User", user.as_user))
    elif headers:
        raise entry.fault('as-uid, as-groups and as-user-extra need a user; add "as"')
    if any(_CONTROL_CHARACTER.search(value) for _, value in headers):
        raise entry.fault(
            "a name to impersonate holds a line break or control character; remove it"
        )
    return tuple(headers)


def _exec_plugin(
    entry: Entry[User], plugin: Exec, connection: Connection, cluster: Cluster
) -> ExecPlugin:
    if not plugin.command:
        raise entry.fault("exec.command is missing; name the program that prints the credential")
    if plugin.api_version not in _EXEC_VERSIONS:
        raise entry.fault(
            f'exec.apiVersion "{plugin.api_version}" is not supported; '
            f"use {' or '.join(_EXEC_VERSIONS)}"
        )
    mode = plugin.interactive_mode or ("" if plugin.api_version == _EXEC_V1 else "IfAvailable")
    if mode not in _INTERACTIVE_MODES:
        raise entry.fault(f"exec.interactiveMode must be one of: {', '.join(_INTERACTIVE_MODES)}")
    if not all(variable.name for variable in plugin.env):
        raise entry.fault("an entry of exec.env has no name; add one")
    return ExecPlugin(
        plugin.api_version,
        str(entry.resolve(plugin.command)) if os.sep in plugin.command else plugin.command,
        plugin.args,
        tuple((variable.name, variable.value) for variable in plugin.env),
        plugin.install_hint,
        _cluster_info(connection, cluster) if plugin.provide_cluster_info else None,
        mode,
    )


def _cluster_info(connection: Connection, cluster: Cluster) -> dict[str, Any]:
    extensions = {extension.name: extension.extension for extension in cluster.extensions}
    info = {
        "server": connection.server,
        "tls-server-name": connection.tls_server_name,
        "insecure-skip-tls-verify": connection.insecure,
        "certificate-authority-data": base64.b64encode(read_pem(connection.ca) or b"").decode(),
        "proxy-url": connection.proxy_url,
        "config": extensions.get(_EXEC_EXTENSION),
    }
    return {key: value for key, value in info.items() if value}
