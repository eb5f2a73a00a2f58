"""The flags of all releases of the scheduler-plugins controller."""

from moorage.compat.component_flags import LOG_FLAGS
from moorage.compat.flags import BOOLEAN, FILE, INTEGER, TEXT, Flag, FlagSet
from moorage.compat.shadow_flags import CONTROLLER_SHADOW_FLAG

PROGRAM = "scheduler-plugins-controller"
LEASE = "sched-plugins-controllers"

QPS, BURST = 5, 10
METRICS_ADDRESS = ":8080"

FLAGS = FlagSet(
    f"moorage {PROGRAM}",
    "Keep the status of every PodGroup and ElasticQuota, in place of the scheduler-plugins "
    "controller. It schedules nothing.",
    {
        "Connection": [
            Flag("kubeconfig", FILE, "", "Else $KUBECONFIG, in-cluster, then ~/.kube/config."),
            Flag("kubeConfig", FILE, "", "The former name of --kubeconfig."),
            Flag("masterUrl", TEXT, "", "The API server's URL, in place of the kubeconfig's."),
            Flag("incluster", BOOLEAN, False, "Use the pod's service account and nothing else."),
            Flag("qps", INTEGER, QPS, "Requests a second; below 0 for no limit."),
            Flag("burst", INTEGER, BURST, "Requests that may be sent at once."),
        ],
        "Work": [
            Flag("workers", INTEGER, 1, "Objects that each controller reconciles at once."),
            Flag("enableLeaderElection", BOOLEAN, False, f"Hold the Lease kube-system/{LEASE}."),
            CONTROLLER_SHADOW_FLAG,
        ],
        "Serving": [
            Flag("metricsAddr", TEXT, METRICS_ADDRESS, "Serves /metrics over HTTP; 0 for none."),
            Flag("probeAddr", TEXT, ":8081", "Serves /healthz and /readyz; 0 for none."),
        ],
        "Logging": LOG_FLAGS,
    },
)
