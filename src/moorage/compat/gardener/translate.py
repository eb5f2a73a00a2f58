"""From a SchedulerConfiguration to the native configuration."""

from moorage.compat.component_flags import ALL_INTERFACES
from moorage.compat.flags import Warn
from moorage.compat.gardener.model import OLD_GATE, Debugging, GardenerFile, Port
from moorage.compat.minimal import without_defaults
from moorage.compat.origins import Given, build
from moorage.config.model import API_VERSION, KIND, Configuration, SchedulerSettings
from moorage.controllers.registry import SHOOT
from moorage.controllers.settings import ControllerSettings, ControllersSettings
from moorage.controllers.shoot.settings import Rules, ShootArgs
from moorage.errors import UserError
from moorage.runtime import logs
from moorage.runtime.features import FeatureGates, Gate
from moorage.runtime.settings import (
    ClientSettings,
    Endpoint,
    LeaderElectionSettings,
    ListenerSettings,
    LogSettings,
    ServingSettings,
)

LEASE, LEASE_NAMESPACE = "gardener-scheduler-leader-election", "garden"

_QPS, _BURST, _WORKERS = 50, 100, 5
_HEALTH_PORT, _METRICS_PORT = 10251, 19251
_IDLE_GATES = {
    OLD_GATE: "reads always come from a cache",
    "HAControlPlanes": "a multi-zone Shoot always needs a multi-zonal Seed, and others may use one",
}


def translate(file: GardenerFile, source: str, warn: Warn, rules: Rules = "auto") -> Configuration:
    old, new = file.old_keys, file.new_keys
    # The defaults for ports and logs go with the spelling, if the file shows one.
    old_defaults = not new and (bool(old) or rules == "v1.24")
    _check_idle_settings(file, source, warn)
    return Configuration(
        API_VERSION,
        KIND,
        client=_client(file, source),
        leader_election=_election(file, source, warn),
        serving=_serving(file, source, warn, old_defaults),
        logging=LogSettings(
            file.log_format or ("text" if old_defaults else "json"),
            logs.DEBUG_VERBOSITY if file.log_level == "debug" else 0,
        ),
        scheduler=SchedulerSettings(enabled=False),
        controllers=_controllers(file, source, rules),
    )


def _check_idle_settings(file: GardenerFile, source: str, warn: Warn) -> None:
    try:
        FeatureGates(
            [Gate(name, default=False, stage="alpha") for name in _IDLE_GATES], file.feature_gates
        )
    except UserError as error:
        raise UserError(f"{source}: featureGates: {error}") from None
    for name in filter(file.feature_gates.__contains__, _IDLE_GATES):
        warn(f"{source}: featureGates.{name} is ignored: {_IDLE_GATES[name]}")
    if file.debugging not in (None, Debugging()):
        warn(f"{source}: debugging is ignored: there is no Go profiler to serve")
    if file.log_level == "error":
        warn(f"{source}: logLevel: error is taken as info, which is the quietest level")


def _client(file: GardenerFile, source: str) -> ClientSettings:
    connection = file.client_connection
    given = {
        "qps": Given(connection.qps or _QPS, "clientConnection.qps", source),
        "burst": Given(connection.burst or _BURST, "clientConnection.burst", source),
    }
    return build(ClientSettings, given, kubeconfig=connection.kubeconfig)


def _election(file: GardenerFile, source: str, warn: Warn) -> LeaderElectionSettings:
    section = file.leader_election
    # For each native key: its spellings in the file, today's first.
    spellings: dict[str, dict[str, str | None]] = {
        "leaseDuration": {"leaseDuration": section.lease_duration},
        "renewDeadline": {"renewDeadline": section.renew_deadline},
        "retryPeriod": {"retryPeriod": section.retry_period},
        "lockType": {"resourceLock": section.resource_lock if section.leader_elect else ""},
        "leaseName": {
            "resourceName": section.resource_name,
            "lockObjectName": section.lock_object_name,
        },
        "leaseNamespace": {
            "resourceNamespace": section.resource_namespace,
            "lockObjectNamespace": section.lock_object_namespace,
        },
    }
    given = {}
    for key, values in spellings.items():
        found = [
            Given(value, f"leaderElection.{name}", source)
            for name, value in values.items()
            if value not in (None, "", "0", "0s")
        ]
        if found:
            given[key] = found[0]
        if found and found[-1].value != found[0].value:
            warn(f"{source}: {found[-1].name} is ignored: {found[0].name} is given")
    return build(
        LeaderElectionSettings,
        given,
        enabled=section.leader_elect,
        leaseName=LEASE,
        leaseNamespace=LEASE_NAMESPACE,
    )


def _serving(file: GardenerFile, source: str, warn: Warn, old_defaults: bool) -> ServingSettings:
    def listener(key: str, port: Port | None, usual: int, *endpoints: Endpoint) -> ListenerSettings:
        port = port or Port()
        given = {
            "address": Given(
                port.bind_address or ALL_INTERFACES, f"server.{key}.bindAddress", source
            ),
            "port": Given(port.port or usual, f"server.{key}.port", source),
        }
        return build(ListenerSettings, given, access="open", endpoints=endpoints)

    server = file.server
    if old_defaults or (server.http and not server.health_probes and not server.metrics):
        both = listener("http", server.http, _HEALTH_PORT, "health", "metrics")
        return ServingSettings(extra_listeners=(both,))
    if server.http:
        warn(f"{source}: server.http is ignored: server.healthProbes or server.metrics is given")
    health = listener("healthProbes", server.health_probes, _HEALTH_PORT, "health")
    metrics = listener("metrics", server.metrics, _METRICS_PORT, "metrics")
    if (health.address, health.port) == (metrics.address, metrics.port):
        raise UserError(
            f"{source}: server.healthProbes and server.metrics both have port {health.port}; "
            "change one"
        )
    return ServingSettings(extra_listeners=(health, metrics))


def _controllers(file: GardenerFile, source: str, rules: Rules) -> ControllersSettings:
    section = file.schedulers.shoot
    period = Given(section.retry_sync_period or "", "schedulers.shoot.retrySyncPeriod", source)
    args = build(
        ShootArgs,
        {"initialBackoff": period},
        strategy=section.candidate_determination_strategy or ShootArgs().strategy,
        rules=rules,
    )
    workers = Given(
        section.concurrent_syncs or _WORKERS, "schedulers.shoot.concurrentSyncs", source
    )
    shoot = build(ControllerSettings, {"workers": workers}, args=without_defaults(args))
    return ControllersSettings(run=(SHOOT,), scope="all", settings={SHOOT: shoot})
