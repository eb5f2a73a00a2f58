"""What the ClusterRole of Katalyst's Helm chart allows."""

_ALL = "get list watch create update patch delete"
_GROUPS = ["config", "autoscaling", "workload", "overcommit", "tide"]


def _role(groups):
    cnrs = "customnoderesources customnoderesources/status"
    return [
        ("node.katalyst.kubewharf.io", cnrs, "get list watch create patch delete"),
        *((f"{group}.katalyst.kubewharf.io", "*", _ALL) for group in groups),
        ("apps", "*", "get list watch"),
        ("apps", "deployments statefulsets", "get list watch update patch"),
        ("", "nodes", "get list watch update patch"),
        ("", "pods", "get list watch update patch delete"),
        ("", "events", "create"),
        ("coordination.k8s.io", "leases", "get create update"),
    ]


# By the chart's version. That of 0.4.0 is the same as the first.
STOCK_ROLES = {"0.5.0": _role(_GROUPS), "0.5.12": _role([*_GROUPS, "recommendation"])}
