"""Every flag that kube-scheduler has had, and one for users' plugins."""

from moorage.compat import component_flags as shared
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
from moorage.compat.kube_scheduler.model import DEFAULT_SCHEDULER, PROTOBUF
from moorage.compat.shadow_flags import SHADOW_FLAGS

_GENERAL = [
    Flag("config", FILE, "", "A KubeSchedulerConfiguration: v1, v1beta3, v1beta2 or v1beta1."),
    Flag("master", TEXT, "", "The API server's URL, in place of the kubeconfig's."),
    Flag("feature-gates", LIST, (), "Pairs such as Name=true."),
    Flag("emulated-version", LIST, (), "Follow this Kubernetes, and not the server's."),
    Flag("min-compatibility-version", LIST, (), "Checked, and with no bearing on placement."),
    Flag(
        "pod-max-in-unschedulable-pods-duration",
        DURATION,
        "5m",
        "Retry a refused pod after this long even if nothing changed.",
    ),
    Flag("write-config-to", FILE, "", "Write the full configuration as a v1 file, and exit."),
    Flag("version", Value("", str, bare="true"), "", "Print the version, and exit."),
    *ignored("it is for a cloud provider's images", {"azure-container-registry-config": TEXT}),
    *ignored("it is for a cloud provider's credentials", {"google-json-key": TEXT}),
]

WITHOUT_CONFIG = [
    Flag("kubeconfig", FILE, "", "How to reach the API server."),
    Flag("kube-api-qps", NUMBER, 50, "Requests a second; a negative number lifts the limit."),
    Flag("kube-api-burst", INTEGER, 100, "Requests at once before that limit applies."),
    Flag("scheduler-name", TEXT, DEFAULT_SCHEDULER, "The schedulerName of the pods to place."),
    Flag("hard-pod-affinity-symmetric-weight", INTEGER, 1, "The pull of required pod affinity."),
    Flag("lock-object-name", TEXT, "", "The old name of --leader-elect-resource-name."),
    Flag("lock-object-namespace", TEXT, "", "The old name of --leader-elect-resource-namespace."),
    Flag("kube-api-content-type", TEXT, PROTOBUF, "moorage always speaks JSON", ignored=True),
    Flag("profiling", BOOLEAN, True, "there is no /debug/pprof", ignored=True),
    Flag("contention-profiling", BOOLEAN, True, "there is no /debug/pprof", ignored=True),
]

_OLD = [
    Flag("policy-config-file", FILE, "", "A Policy. If it is missing, the provider is used."),
    Flag("policy-configmap", TEXT, "", "A ConfigMap that holds a Policy under policy.cfg."),
    Flag("policy-configmap-namespace", TEXT, "kube-system", "Its namespace."),
    Flag("use-legacy-policy-config", BOOLEAN, False, "Prefer the file to the ConfigMap."),
    Flag(
        "algorithm-provider",
        one_of("DefaultProvider", "ClusterAutoscalerProvider"),
        "",
        "A built-in Policy. The second fills nodes up instead of evening them out.",
    ),
    Flag("port", INTEGER, 0, "A plain HTTP port that anyone may read; 10251 with --address."),
    Flag("address", TEXT, shared.ALL_INTERFACES, "Its IP address."),
    *ignored("the API server now requires a topologyKey in every term", {"failure-domains": LIST}),
]

FLAGS = FlagSet(
    "moorage kube-scheduler",
    "Take kube-scheduler's place, with its flags, configuration files, Lease and role.",
    {
        "General": _GENERAL,
        "Used only without --config": WITHOUT_CONFIG,
        "Leader election (these win over --config)": shared.election_flags(
            "kube-scheduler", "kube-system"
        ),
        "Shadowing (moorage's own)": SHADOW_FLAGS,
        "Serving": [*shared.serving_flags(10259), *shared.METRICS_FLAGS],
        "Who may read": shared.ACCESS_FLAGS,
        "Only in moorage": [Flag("plugins-dir", TEXT, "", "Python plugins for --config to name.")],
        "Logs": shared.LOG_FLAGS,
        "Of kube-scheduler 1.22 and older": _OLD,
    },
)
