"""The front end for the scheduler-plugins controller."""

import os
from collections.abc import Sequence

from moorage import app
from moorage.compat.component_flags import log_settings, open_listener
from moorage.compat.flags import Flags, Warn
from moorage.compat.origins import Given, build, from_flags
from moorage.compat.scheduler_plugins_flags import (
    BURST,
    FLAGS,
    LEASE,
    METRICS_ADDRESS,
    PROGRAM,
    QPS,
)
from moorage.compat.startup import read_command_line, start_log
from moorage.config.model import API_VERSION, KIND, Configuration, SchedulerSettings
from moorage.controllers import registry
from moorage.controllers.settings import ControllersSettings
from moorage.errors import UserError
from moorage.kube.kubeconfig import in_a_pod
from moorage.runtime.settings import (
    ClientSettings,
    LeaderElectionSettings,
    ServingSettings,
)

_CONTROLLERS = (
    registry.POD_GROUP_STATUS,
    registry.POD_GROUP_WARNINGS,
    registry.QUOTA_STATUS,
    registry.QUOTA_WARNINGS,
)


def main(arguments: Sequence[str]) -> None:
    if not (flags := read_command_line(FLAGS, arguments)):
        return
    warn = start_log(flags)
    flags.warn_of_ignored(warn)
    configuration = translate(flags, warn)
    if flags["incluster"]:
        _insist_on_the_service_account()
    app.run(configuration, component=PROGRAM)


def translate(flags: Flags, warn: Warn) -> Configuration:
    workers = Given(flags["workers"] or 1, "--workers")
    return Configuration(
        API_VERSION,
        KIND,
        client=_client(flags, warn),
        leader_election=LeaderElectionSettings(flags["enableLeaderElection"], lease_name=LEASE),
        serving=_serving(flags),
        logging=log_settings(flags),
        dry_run=flags["shadow"],
        scheduler=SchedulerSettings(enabled=False),
        controllers=build(ControllersSettings, {"workers": workers}, run=_CONTROLLERS, scope="all"),
    )


def _client(flags: Flags, warn: Warn) -> ClientSettings:
    given = {
        "qps": Given(flags["qps"] or QPS, "--qps"),
        "burst": Given(flags["burst"] or BURST, "--burst"),
    }
    if flags["incluster"]:
        for name in ("kubeconfig", "kubeConfig", "masterUrl"):
            if flags[name]:
                warn(f"--{name} is ignored: --incluster is given")
        return build(ClientSettings, given)
    if flags["kubeconfig"] and flags["kubeConfig"] not in ("", flags["kubeconfig"]):
        raise UserError("--kubeconfig and --kubeConfig name different files; keep one")
    file = "kubeconfig" if flags["kubeconfig"] else "kubeConfig"
    return build(
        ClientSettings, given | from_flags(flags, {"kubeconfig": file, "server": "masterUrl"})
    )


def _insist_on_the_service_account() -> None:
    if not in_a_pod():
        raise UserError(
            "--incluster: this is not a pod with a service account token; use --kubeconfig instead"
        )
    os.environ.pop("KUBECONFIG", None)  # the one thing that would still come before it


def _serving(flags: Flags) -> ServingSettings:
    metrics = open_listener("--metricsAddr", flags["metricsAddr"] or METRICS_ADDRESS, "metrics")
    probes = open_listener("--probeAddr", flags["probeAddr"] or "0", "health")
    if metrics.port and metrics.port == probes.port:
        raise UserError(f"--metricsAddr and --probeAddr both have port {probes.port}; change one")
    return ServingSettings(extra_listeners=tuple(each for each in (metrics, probes) if each.port))
