"""Service accounts, their tokens and their roles."""

import json

from moorage.sandbox.credentials import write_private

RBAC = "/apis/rbac.authorization.k8s.io/v1"


async def create_account(client, namespace, name):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    await client.request("POST", path, {"metadata": {"name": name}})


async def new_token(client, namespace, name):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
    return json.loads(await client.request("POST", path, {"spec": {}}))["status"]["token"]


async def grant(client, namespace, name, cluster_role):
    binding = {
        "metadata": {"generateName": f"{name}-"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        "roleRef": {"kind": "ClusterRole", "name": cluster_role},
    }
    await client.request("POST", f"{RBAC}/clusterrolebindings", binding)


def token_kubeconfig(proxy, token_file):
    """Write a kubeconfig, beside the token's file, that reaches the proxy with that token alone."""
    document = json.loads(proxy.kubeconfig.read_text())
    document["users"][0]["user"] = {"tokenFile": str(token_file)}
    return write_private(token_file.with_name("kubeconfig"), json.dumps(document).encode())


async def apply_rbac(client, manifests):
    for each in manifests:
        namespace = each["metadata"].get("namespace")
        scope = f"/namespaces/{namespace}" if namespace else ""
        await client.request("POST", f"{RBAC}{scope}/{each['kind'].lower()}s", each)
