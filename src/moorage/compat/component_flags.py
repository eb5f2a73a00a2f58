"""The flags that Kubernetes' own components share: serving, leader election and logging."""

from collections.abc import Sequence

from moorage.compat.flags import (
    BOOLEAN,
    DURATION,
    FILE,
    INTEGER,
    LIST,
    TEXT,
    Flag,
    Flags,
    Value,
    Warn,
    ignored,
    one_of,
)
from moorage.compat.origins import Given, build, from_flags
from moorage.errors import UserError
from moorage.kube.kubeconfig import in_a_pod
from moorage.runtime.settings import (
    AuthenticationSettings,
    AuthorizationSettings,
    Endpoint,
    ListenerSettings,
    LogSettings,
    RequestHeaderSettings,
    ServingSettings,
    TlsSettings,
)

ALL_INTERFACES = "0.0.0.0"

_OLD_TLS = ("", "VersionTLS10", "VersionTLS11")
_TLS_VERSION = Value("VERSION", one_of(*_OLD_TLS, "VersionTLS12", "VersionTLS13").read)

ELECTION_FLAGS = {
    "enabled": "leader-elect",
    "leaseDuration": "leader-elect-lease-duration",
    "renewDeadline": "leader-elect-renew-deadline",
    "retryPeriod": "leader-elect-retry-period",
    "lockType": "leader-elect-resource-lock",
    "leaseName": "leader-elect-resource-name",
    "leaseNamespace": "leader-elect-resource-namespace",
}


def election_flags(lease_name: str, lease_namespace: str) -> list[Flag]:
    return [
        Flag("leader-elect", BOOLEAN, True, "Work only while holding the Lease."),
        Flag("leader-elect-lease-duration", DURATION, "15s", "A standby's wait for a renewal."),
        Flag("leader-elect-renew-deadline", DURATION, "10s", "A leader's time to renew."),
        Flag("leader-elect-retry-period", DURATION, "2s", "Time between tries."),
        Flag("leader-elect-resource-lock", TEXT, "leases", "The old types all mean a Lease."),
        Flag("leader-elect-resource-name", TEXT, lease_name, "The Lease's name."),
        Flag("leader-elect-resource-namespace", TEXT, lease_namespace, "The Lease's namespace."),
    ]


def serving_flags(port: int) -> list[Flag]:
    return [
        Flag("bind-address", TEXT, ALL_INTERFACES, "The IP address to listen on."),
        Flag("secure-port", INTEGER, port, "HTTPS port for health and metrics; 0 for none."),
        Flag("tls-cert-file", FILE, "", "The serving certificate. If absent, it is self-signed."),
        Flag("tls-private-key-file", FILE, "", "Its private key."),
        Flag("cert-dir", TEXT, "", "A folder that keeps the self-signed pair."),
        Flag("tls-min-version", _TLS_VERSION, "VersionTLS12", "Or VersionTLS13."),
        Flag("tls-cipher-suites", LIST, (), "IANA names of the suites allowed in TLS 1.2."),
        *ignored("one certificate serves every name", {"tls-sni-cert-key": TEXT}),
        *ignored(
            "the port speaks HTTP/1.1",
            {"disable-http2-serving": BOOLEAN, "http2-max-streams-per-connection": INTEGER},
        ),
        *ignored("SO_REUSEADDR is always set", {"permit-address-sharing": BOOLEAN}),
        *ignored("each process needs a port of its own", {"permit-port-sharing": BOOLEAN}),
    ]


ACCESS_FLAGS = [
    Flag("authentication-kubeconfig", FILE, "", "For TokenReviews. Without it, tokens are unread."),
    Flag("authentication-skip-lookup", BOOLEAN, False, "Don't read client CAs from the cluster."),
    Flag("authentication-tolerate-lookup-failure", BOOLEAN, True, "Start even if that fails."),
    Flag("authentication-token-webhook-cache-ttl", DURATION, "10s", "How long a review is kept."),
    Flag("client-ca-file", FILE, "", "CAs of client certificates."),
    Flag("requestheader-client-ca-file", FILE, "", "CAs of a front proxy's certificate."),
    Flag("requestheader-allowed-names", LIST, (), "Common names that the proxy may have."),
    Flag("requestheader-username-headers", LIST, ("x-remote-user",), "Its user headers."),
    Flag("requestheader-uid-headers", LIST, (), "Its UID headers."),
    Flag("requestheader-group-headers", LIST, ("x-remote-group",), "Its group headers."),
    Flag("requestheader-extra-headers-prefix", LIST, ("x-remote-extra-",), "Its other headers."),
    Flag(
        "authorization-kubeconfig",
        FILE,
        "",
        "For SubjectAccessReviews. Without it, all but the open paths are forbidden.",
    ),
    Flag(
        "authorization-always-allow-paths", LIST, ("/healthz", "/readyz", "/livez"), "Open paths."
    ),
    Flag("authorization-webhook-cache-authorized-ttl", DURATION, "10s", "How long a yes is kept."),
    Flag("authorization-webhook-cache-unauthorized-ttl", DURATION, "10s", "How long a no is kept."),
]

LOG_FLAGS = [
    Flag("v", INTEGER, 0, "Verbosity. 2 logs a line for each pod.", short="v"),
    Flag("logging-format", one_of("text", "json"), "text", "The form of a log line."),
    *ignored("one verbosity applies to everything; use -v", {"vmodule": TEXT}),
    *ignored(
        "logs go to standard error, unbuffered and in one form",
        {
            "add-dir-header": BOOLEAN,
            "alsologtostderr": BOOLEAN,
            "alsologtostderrthreshold": TEXT,
            "legacy-stderr-threshold-behavior": BOOLEAN,
            "experimental-logging-sanitization": BOOLEAN,
            "log-backtrace-at": TEXT,
            "log-dir": TEXT,
            "log-file": TEXT,
            "log-file-max-size": INTEGER,
            "log-flush-frequency": DURATION,
            "log-json-info-buffer-size": TEXT,
            "log-json-split-stream": BOOLEAN,
            "log-text-info-buffer-size": TEXT,
            "log-text-split-stream": BOOLEAN,
            "logtostderr": BOOLEAN,
            "one-output": BOOLEAN,
            "skip-headers": BOOLEAN,
            "skip-log-headers": BOOLEAN,
            "stderrthreshold": TEXT,
        },
    ),
]

METRICS_FLAGS = ignored(
    "every metric is served whole; drop series in the scraper",
    {
        "allow-metric-labels": TEXT,
        "allow-metric-labels-manifest": TEXT,
        "disabled-metrics": LIST,
        "show-hidden-metrics-for-version": TEXT,
    },
)


def log_settings(flags: Flags) -> LogSettings:
    return build(LogSettings, from_flags(flags, {"verbosity": "v", "format": "logging-format"}))


def serving_settings(
    flags: Flags, warn: Warn, extra_listeners: Sequence[ListenerSettings] = ()
) -> ServingSettings:
    """From `serving_flags` and `ACCESS_FLAGS`."""
    if not flags["secure-port"]:
        return build(ServingSettings, {}, extraListeners=extra_listeners)
    if any(listener.port == flags["secure-port"] for listener in extra_listeners):
        raise UserError(f"--secure-port: {flags['secure-port']} is the plain port too; change one")
    return build(
        ServingSettings,
        {
            "address": Given(flags["bind-address"] or ALL_INTERFACES, "--bind-address"),
            "port": Given(flags["secure-port"], "--secure-port"),
        },
        tls=_tls(flags, warn),
        authentication=_authentication(flags),
        authorization=_authorization(flags),
        extraListeners=extra_listeners,
    )


def open_listener(flag: str, address: str, *endpoints: Endpoint) -> ListenerSettings:
    """A plain HTTP port, from a flag's `host:port`."""
    host, colon, port = address.rpartition(":")
    if address != "0" and not (colon and port.isascii() and port.isdigit()):
        raise UserError(f"{flag}: write it like :8080 or 127.0.0.1:8080, or 0 for no port")
    given = {
        "address": Given(host.strip("[]") or ALL_INTERFACES, flag),
        "port": Given(int(port[:10]), flag),
    }
    return build(ListenerSettings, given, access="open", endpoints=endpoints)


def _tls(flags: Flags, warn: Warn) -> TlsSettings | None:
    names = {
        "certFile": "tls-cert-file",
        "keyFile": "tls-private-key-file",
        "certDir": "cert-dir",
        "cipherSuites": "tls-cipher-suites",
    }
    if flags["tls-min-version"] not in _OLD_TLS:
        names["minVersion"] = "tls-min-version"
    elif flags["tls-min-version"]:
        warn("--tls-min-version is ignored: nothing older than TLS 1.2 is served")
    tls = build(TlsSettings, from_flags(flags, names))
    return None if tls == TlsSettings() else tls


def _authentication(flags: Flags) -> AuthenticationSettings:
    proxy = {
        "clientCaFile": "requestheader-client-ca-file",
        "allowedNames": "requestheader-allowed-names",
        "usernameHeaders": "requestheader-username-headers",
        "uidHeaders": "requestheader-uid-headers",
        "groupHeaders": "requestheader-group-headers",
        "extraHeaderPrefixes": "requestheader-extra-headers-prefix",
    }
    names = {
        "kubeconfig": "authentication-kubeconfig",
        "cacheTtl": "authentication-token-webhook-cache-ttl",
        "clientCaFile": "client-ca-file",
        "skipLookup": "authentication-skip-lookup",
        "tolerateLookupFailure": "authentication-tolerate-lookup-failure",
    }
    return build(
        AuthenticationSettings,
        from_flags(flags, names),
        delegate=_delegates(flags["authentication-kubeconfig"]),
        requestHeader=build(RequestHeaderSettings, from_flags(flags, proxy))
        if flags["requestheader-client-ca-file"]
        else None,
    )


def _authorization(flags: Flags) -> AuthorizationSettings:
    names = {
        "kubeconfig": "authorization-kubeconfig",
        "allowedTtl": "authorization-webhook-cache-authorized-ttl",
        "deniedTtl": "authorization-webhook-cache-unauthorized-ttl",
        "alwaysAllowPaths": "authorization-always-allow-paths",
    }
    delegate = _delegates(flags["authorization-kubeconfig"])
    return build(AuthorizationSettings, from_flags(flags, names), delegate=delegate)


def _delegates(kubeconfig: str) -> bool:
    """Components in a pod with a service account delegate reviews even with no kubeconfig flag."""
    return bool(kubeconfig) or in_a_pod()
