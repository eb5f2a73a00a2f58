"""The command line of vc-scheduler 1.9 to 1.15."""

from dataclasses import replace

from moorage.compat.component_flags import LOG_FLAGS, election_flags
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
    Value,
    ignored,
    one_of,
)
from moorage.compat.shadow_flags import SHADOW_FLAGS
from moorage.compat.startup import VERSION_FLAG
from moorage.plugins.coscheduling_args import CoschedulingArgs

PROGRAM = "volcano-scheduler"
DEFAULT_NAME = "volcano"
REDIRECTION = "2>&1"  # the Helm chart passes this as an argument

# By native key.
GANG_FLAGS = {
    "permitWaitingTimeSeconds": "gang-timeout-seconds",
    "releaseHalfBoundGangs": "release-half-bound-gangs",
    "starvationSeconds": "gang-starvation-seconds",
    "maxHoldSeconds": "gang-max-hold-seconds",
    "podGroupBackoffSeconds": "gang-backoff-seconds",
}

_NAMES = Value("NAME", lambda text: (text,), adds_up=True)
_GANGS = CoschedulingArgs()

FLAGS = FlagSet(
    f"moorage {PROGRAM}",
    "Schedule pods by Volcano's Queues and PodGroups, in place of vc-scheduler.",
    {
        "Scheduling": [
            Flag("scheduler-name", _NAMES, (DEFAULT_NAME,), "Which pods to take. Repeatable."),
            Flag("scheduler-conf", FILE, "", "Actions and plugins. Reloaded on change."),
            Flag("schedule-period", DURATION, "1s", "The longest wait for a cycle."),
            Flag("default-queue", TEXT, "default", "For groups that name none. It is created."),
            Flag("priority-class", BOOLEAN, True, "If false, every job has the priority 0."),
            Flag("node-selector", LIST, (), "Use only nodes with any of these key:value labels."),
            Flag("ignored-provisioners", LIST, (), "More CSI drivers with no attach limit."),
            Flag("plugins-dir", TEXT, "", "A folder of Python plugins."),
            Flag("disable-default-scheduler-config", BOOLEAN, False, "Require --scheduler-conf."),
            Flag("scheduler-sharding-mode", one_of("none", "soft", "hard"), "none", "Only none."),
            Flag("feature-gates", LIST, (), "Volcano's and Kubernetes', such as Name=true."),
            VERSION_FLAG,
            *ignored(
                "every node is judged",
                {
                    "minimum-feasible-nodes": INTEGER,
                    "minimum-percentage-nodes-to-find": INTEGER,
                    "percentage-nodes-to-find": INTEGER,
                },
            ),
            *ignored("each CSIDriver says whether its capacity counts", {"csi-storage": BOOLEAN}),
            *ignored("there are no shards", {"scheduler-sharding-name": TEXT}),
            *ignored(
                "changes are applied as they come, in one thread",
                {
                    "node-worker-threads": INTEGER,
                    "gate-removal-worker-num": INTEGER,
                    "resync-period": DURATION,
                    "resource-sync-timeout": DURATION,
                },
            ),
        ],
        "Gangs (moorage's own)": [
            Flag(
                "admit-for-scale-up",
                BOOLEAN,
                False,
                "Admit a job that only a lack of nodes holds back, so that autoscalers see it.",
            ),
            Flag(
                "gang-timeout-seconds",
                INTEGER,
                _GANGS.permit_waiting_time_seconds,
                "How long a gang may stay half-bound before that is reported.",
            ),
            Flag(
                "release-half-bound-gangs", BOOLEAN, None, "Then evict its bound members, or never."
            ),
            Flag(
                "gang-starvation-seconds",
                INTEGER,
                _GANGS.starvation_seconds,
                "How long a job waits before it may reserve room. 0 is never.",
            ),
            Flag(
                "gang-max-hold-seconds",
                INTEGER,
                _GANGS.max_hold_seconds,
                "How long its reservation may then last. 0 is no limit.",
            ),
            Flag("gang-backoff-seconds", INTEGER, 0, "A refused gang's rest before a retry."),
        ],
        "Shadowing (moorage's own)": SHADOW_FLAGS,
        "Connection": [
            Flag("kubeconfig", FILE, "", "Else $KUBECONFIG, in-cluster, then ~/.kube/config."),
            Flag("master", TEXT, "", "The API server's URL, in place of the kubeconfig's."),
            Flag("kube-api-qps", NUMBER, 2000, "Requests a second."),
            Flag("kube-api-burst", INTEGER, 2000, "Requests at once before that applies."),
        ],
        "Leader election": [
            *(
                replace(flag, default="5s") if flag.name.endswith("retry-period") else flag
                for flag in election_flags("", "volcano-system")
            ),
            Flag("lock-object-namespace", TEXT, "", "The older flag for the Lease's namespace."),
        ],
        "Serving": [
            Flag("enable-metrics", BOOLEAN, False, "Serve /metrics."),
            Flag("listen-address", TEXT, ":8080", "Where, over plain HTTP."),
            Flag("enable-healthz", BOOLEAN, False, "Serve /healthz."),
            Flag("healthz-address", TEXT, ":11251", "Where. With the next three, over TLS."),
            Flag("ca-cert-file", FILE, "", "The CA's certificate."),
            Flag("tls-cert-file", FILE, "", "The serving certificate."),
            Flag("tls-private-key-file", FILE, "", "Its private key."),
            *ignored("there is no Go profiler", {"enable-pprof": BOOLEAN}),
        ],
        "Logging": [
            *LOG_FLAGS,
            Flag("cache-dumper", BOOLEAN, True, "Dump nodes on SIGUSR1; log all on SIGUSR2."),
            Flag("cache-dump-dir", TEXT, "/tmp", "The folder for those files."),
        ],
    },
)
