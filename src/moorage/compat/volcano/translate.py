"""From vc-scheduler's flags and environment to the native configuration."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from moorage.api import selectors
from moorage.compat.component_flags import ELECTION_FLAGS, log_settings, open_listener
from moorage.compat.flags import Flags, Warn
from moorage.compat.kube_scheduler.gates import apply_gates, read_gates
from moorage.compat.origins import Given, build, from_flags
from moorage.compat.shadow import apply_shadow_flags
from moorage.compat.volcano.flags import DEFAULT_NAME, GANG_FLAGS
from moorage.config.model import API_VERSION, KIND, Configuration, SchedulerSettings
from moorage.config.volcano import LOCAL_PROVISIONERS, VolcanoSettings
from moorage.controllers.settings import ControllersSettings
from moorage.errors import UserError
from moorage.files.text import printable
from moorage.plugins.coscheduling_args import CoschedulingArgs
from moorage.runtime.settings import (
    ClientSettings,
    LeaderElectionSettings,
    ServingSettings,
    TlsSettings,
)

_CLIENT_FLAGS = {
    "kubeconfig": "kubeconfig",
    "server": "master",
    "qps": "kube-api-qps",
    "burst": "kube-api-burst",
}
_SCHEDULING_FLAGS = {
    "schedulerNames": "scheduler-name",
    "confFile": "scheduler-conf",
    "defaultQueue": "default-queue",
    "schedulePeriod": "schedule-period",
    "priorityClasses": "priority-class",
    "admitForScaleUp": "admit-for-scale-up",
}
_TLS_FLAGS = ("ca-cert-file", "tls-cert-file", "tls-private-key-file")
_CIPHER_SUITES = (
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
)
_IDLE_VARIABLES = {
    "BATCH_BIND_NUM": "each binding is sent as soon as it is decided",
    "PANIC_ON_ERROR": "a bad object never ends the process",
}
_GATES_OF_PLUGINS = {"PodDisruptionBudgetsSupport": "pdb", "ResourceTopology": "numa-aware"}
# Those of Volcano's other programs, and those for what each object asks for by itself.
_NEEDLESS_GATES = (
    "CSIStorage",
    "CronVolcanoJobSupport",
    "QueueCommandSync",
    "SchedulingGatesQueueAdmission",
    "VolcanoJobSupport",
    "WorkLoadSupport",
)
_SPLIT_BY_LABEL = "remove it, and give each scheduler its own nodes with --node-selector"


def translate(flags: Flags, environment: Mapping[str, str], warn: Warn) -> Configuration:
    _refuse_sharding(flags, environment)
    if flags["disable-default-scheduler-config"] and not flags["scheduler-conf"]:
        raise UserError("--disable-default-scheduler-config needs --scheduler-conf; name a file")
    flags.warn_of_ignored(warn)
    for name, why in _IDLE_VARIABLES.items():
        if environment.get(name):
            warn(f"{name} is ignored: {why}")
    volcano = build(
        VolcanoSettings,
        from_flags(flags, _SCHEDULING_FLAGS),
        nodeSelectors=[_selector(entry) for entry in flags["node-selector"]],
        ignoredProvisioners=[*LOCAL_PROVISIONERS, *flags["ignored-provisioners"]],
        oversubscription=True,
        otherSources=[],  # Volcano's role may not read their kinds
        gangs=build(CoschedulingArgs, from_flags(flags, GANG_FLAGS)),
    )
    configuration = Configuration(
        API_VERSION,
        KIND,
        client=build(ClientSettings, from_flags(flags, _CLIENT_FLAGS)),
        leader_election=election(flags),
        serving=_serving(flags, warn),
        logging=log_settings(flags),
        scheduler=SchedulerSettings(profiles=(), volcano=volcano, plugins_dir=flags["plugins-dir"]),
        controllers=ControllersSettings(run=()),
    )
    return apply_shadow_flags(_apply_gates(configuration, flags, warn), flags)


def _apply_gates(configuration: Configuration, flags: Flags, warn: Warn) -> Configuration:
    chosen = read_gates(flags["feature-gates"])
    for gate, plugin in _GATES_OF_PLUGINS.items():
        if not chosen.pop(gate, True):
            warn(f"--feature-gates: {gate}=false is ignored; leave {plugin} out of the conf")
    if not chosen.pop("PriorityClass", True):
        scheduler = configuration.scheduler
        assert scheduler.volcano is not None
        volcano = replace(scheduler.volcano, priority_classes=False)
        configuration = replace(configuration, scheduler=replace(scheduler, volcano=volcano))
    of_kubernetes = {gate: on for gate, on in chosen.items() if gate not in _NEEDLESS_GATES}
    return apply_gates(configuration, of_kubernetes, warn)


def component_name(flags: Flags) -> str:
    """What the Lease is called, and the source of events."""
    names = flags["scheduler-name"]
    return str(names[0]) if len(names) == 1 else DEFAULT_NAME


def _refuse_sharding(flags: Flags, environment: Mapping[str, str]) -> None:
    """Going on without it would have every replica fill the same nodes."""
    if environment.get("MULTI_SCHEDULER_ENABLE") == "true":
        raise UserError(f"MULTI_SCHEDULER_ENABLE=true is not supported; {_SPLIT_BY_LABEL}")
    if (mode := flags["scheduler-sharding-mode"]) != "none":
        raise UserError(f"--scheduler-sharding-mode={mode} is not supported; {_SPLIT_BY_LABEL}")


def _selector(entry: str) -> str:
    key, colon, value = (part.strip() for part in entry.partition(":"))
    try:
        if colon and selectors.is_label_key(key) and "=" not in value:
            selectors.parse(f"{key}={value}")
            return f"{key}={value}"
    except selectors.SelectorError:
        pass
    raise UserError(f'--node-selector: "{printable(entry)}" is no label; write it like pool:batch')


def election(flags: Flags) -> LeaderElectionSettings:
    given = from_flags(flags, ELECTION_FLAGS)
    if not flags["leader-elect-resource-name"]:
        given["leaseName"] = Given(component_name(flags), "--scheduler-name")
    if flags.given("lock-object-namespace"):
        given["leaseNamespace"] = Given(flags["lock-object-namespace"], "--lock-object-namespace")
    return build(LeaderElectionSettings, given)


def _serving(flags: Flags, warn: Warn) -> ServingSettings:
    listeners = []
    if flags["enable-metrics"]:
        listeners.append(open_listener("--listen-address", flags["listen-address"], "metrics"))
    if flags["enable-healthz"]:
        health = open_listener("--healthz-address", flags["healthz-address"], "health")
        if health.port and any(each.port == health.port for each in listeners):
            raise UserError(f"--healthz-address: {health.port} is the metrics' port; change one")
        listeners.append(replace(health, tls=_health_tls(flags, warn)))
    return ServingSettings(extra_listeners=tuple(listeners))


def _health_tls(flags: Flags, warn: Warn) -> TlsSettings | None:
    missing = [f"--{name}" for name in _TLS_FLAGS if not flags[name]]
    if missing:
        if len(missing) < len(_TLS_FLAGS):
            warn(f"health is served without TLS, which needs {' and '.join(missing)} too")
        return None
    for name in _TLS_FLAGS:
        try:
            Path(flags[name]).open("rb").close()
        except OSError as error:
            problem = f"{printable(flags[name])}: {error.strerror}"
            raise UserError(f"--{name}: {problem}; check the path") from None
    return TlsSettings(
        flags["tls-cert-file"], flags["tls-private-key-file"], cipher_suites=_CIPHER_SUITES
    )
