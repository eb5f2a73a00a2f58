"""What the stock role of Gardener's scheduler allows, by the minor release that added it."""

GROUP = "core.gardener.cloud"
READ = "get list watch"

ADDED = {
    24: [
        ("", "events", "create patch update"),
        ("", "configmaps", "create delete get patch update"),
        (GROUP, "seeds cloudprofiles shoots", READ),
        (GROUP, "shoots", "update"),
        ("coordination.k8s.io", "leases", "create get watch update"),
    ],
    26: [(GROUP, "shoots", "patch")],
    50: [(GROUP, "shoots/binding", "update")],
    77: [("", "configmaps", "list watch")],
    81: [(GROUP, "shoots/status", f"{READ} patch update")],
    101: [(GROUP, "namespacedcloudprofiles", READ)],
    131: [(GROUP, "projects", READ)],
    137: [("events.k8s.io", "events", "create patch update")],
}


def role_of(minor):
    return [rule for since, rules in ADDED.items() if since <= minor for rule in rules]
