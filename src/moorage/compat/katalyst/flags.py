"""The flags of katalyst-controller: the process's own, and each controller's."""

from importlib import import_module

from moorage.compat.component_flags import (
    LOG_FLAGS,
    election_flags,
)
from moorage.compat.flags import (
    BOOLEAN,
    DURATION,
    FILE,
    INTEGER,
    LIST,
    NUMBER,
    TEXT,
    Flag,
    FlagSet,
    ignored,
)
from moorage.compat.katalyst.qos import QOS_FLAGS
from moorage.compat.shadow_flags import CONTROLLER_SHADOW_FLAG
from moorage.controllers.registry import KATALYST

PROGRAM = "katalyst-controller"

BURST = 10

# Upstream's other controllers, each with its flags.
MISSING = {
    "ihpa": {"ihpa-sync-workers": INTEGER, "ihpa-resync-period": DURATION},
    "npd": {
        "npd-sync-workers": INTEGER,
        "npd-metrics-plugins": LIST,
        "npd-enable-scope-duplicated": BOOLEAN,
    },
}

# Each has `FLAGS`, and `settings(flags, warn)`, which gives its `ControllerSettings`.
CONTROLLERS = {name: import_module(f"moorage.compat.katalyst.{name}") for name in KATALYST}


def _controller_flags() -> dict[str, list[Flag]]:
    """A flag that several controllers read is listed under the first."""
    groups: dict[str, list[Flag]] = {}
    listed: set[str] = set()
    for name, module in CONTROLLERS.items():
        groups[name] = [flag for flag in module.FLAGS if flag.name not in listed]
        listed.update(flag.name for flag in groups[name])
    return groups


FLAGS = FlagSet(
    f"moorage {PROGRAM}",
    "Run Katalyst's controllers for right-sizing and colocation, in place of katalyst-controller. "
    "It schedules nothing.",
    {
        "Work": [
            Flag(
                "controllers",
                LIST,
                (),
                f"Which to run, of {', '.join(KATALYST)}. The first name or -name decides for "
                "each, and * adds the others.",
            ),
            Flag("label-selector", TEXT, "", "Serve only objects with these labels."),
            Flag("dry-run", BOOLEAN, False, "Log each write instead of sending it."),
            CONTROLLER_SHADOW_FLAG,
            *ignored("only the fields in use are kept", {"transformed-informer-pod": BOOLEAN}),
        ],
        "Connection": [
            Flag("kubeconfig", FILE, "", "Else $KUBECONFIG, in-cluster, then ~/.kube/config."),
            Flag("master", TEXT, "", "The API server's URL, in place of the kubeconfig's."),
            Flag("kube-api-qps", NUMBER, 0, "Requests a second; 0 for no limit."),
            Flag("kube-api-burst", INTEGER, BURST, "Requests that may be sent at once."),
        ],
        "Leader election": election_flags(PROGRAM, "kube-system"),
        "Serving": [
            Flag("generic-endpoint", TEXT, ":9316", "Metrics and health over HTTP; 0 for none."),
            *ignored("/healthz always runs its checks", {"enable-healthz-check": BOOLEAN}),
            *ignored(
                "the endpoint is open to all, at any rate",
                {
                    "generic-handler-chains": LIST,
                    "auth-type": TEXT,
                    "access-control-type": TEXT,
                    "http-strict-authentication": BOOLEAN,
                },
            ),
            *ignored("a series lasts as long as its cause", {"metrics-prom-gc-timeout": DURATION}),
        ],
        "QoS levels": QOS_FLAGS,
        **_controller_flags(),
        **{name: ignored(f"moorage has no {name}", flags) for name, flags in MISSING.items()},
        "Logging": [
            *LOG_FLAGS,
            *ignored("logs name no packages", {"logs-package-level": TEXT}),
            *ignored(
                "logs go to standard error, unbuffered",
                {
                    "custom-log-dir": TEXT,
                    "log-buffer-size": INTEGER,
                    "log-file-max-age": INTEGER,
                    "log-file-max-backups": INTEGER,
                },
            ),
        ],
    },
)
