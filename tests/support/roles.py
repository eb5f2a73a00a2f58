"""Users with a role that a test writes out."""

import uuid

from tests.support.accounts import RBAC

READ = "get list watch"


async def grant_rules(client, user, rules, namespace=""):
    """`rules` maps verbs to resources, like `{"get list": "pods leases.coordination.k8s.io"}`."""
    written = []
    for verbs, targets in rules.items():
        for target in targets.split():
            name, slash, subresource = target.partition("/")
            plural, _, group = name.partition(".")
            resources = [plural + slash + subresource]
            written.append({"apiGroups": [group], "resources": resources, "verbs": verbs.split()})
    metadata = {"name": f"test-{uuid.uuid4()}"}
    await client.request("POST", f"{RBAC}/clusterroles", {"metadata": metadata, "rules": written})
    binding = {
        "metadata": metadata,
        "subjects": [{"kind": "User", "name": user}],
        "roleRef": {"kind": "ClusterRole", **metadata},
    }
    place = f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
    await client.request("POST", f"{RBAC}/{place}", binding)
