import json

import pytest

from moorage.api.pod import POD
from moorage.kube import errors
from moorage.kube.updates import patch_or_update, update_or_patch
from tests.support.accounts import RBAC
from tests.support.builders import pod
from tests.support.cluster import connect
from tests.support.waiting import eventually

READY = {"type": "Ready", "status": "False", "reason": "Old", "message": "stays"}
PATCHES = [
    ("strategic", {"conditions": [{"type": "Ready", "reason": "New"}]}),
    ("strategic", {"conditions": [{"type": "Other", "status": "True"}], "message": None}),
    ("strategic", {"conditions": [{"$patch": "delete", "type": "Ready"}]}),
    ("merge", {"conditions": [{"type": "Other", "status": "True"}], "nominatedNodeName": "n"}),
]


@pytest.fixture
async def limited(sandbox, client, namespace, request):
    """A client that may list pods, and write their status by one verb."""
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods/status"], "verbs": [request.param]},
    ]
    named, home = {"metadata": {"name": "limited"}}, f"{RBAC}/namespaces/{namespace}"
    await client.request("POST", f"{home}/roles", named | {"rules": rules})
    subjects = [{"kind": "User", "name": "limited"}]
    binding = {"subjects": subjects, "roleRef": {"kind": "Role", "name": "limited"}}
    await client.request("POST", f"{home}/rolebindings", named | binding)
    async with connect(sandbox.kubeconfig_for("limited")) as connected:

        async def in_force():
            try:
                return await connected.list(POD, namespace) is not None
            except errors.Forbidden:
                return False

        await eventually(in_force)
        yield connected


async def create(client, namespace, name):
    await client.create(POD, pod(name, namespace=namespace, schedulerName="nobody"), namespace)
    status = {"status": {"conditions": [READY], "message": "first"}}
    return json.loads(await client.patch(POD, name, status, namespace, subresource="status"))


def status_in(reply):
    status = json.loads(reply)["status"]
    return status | {"conditions": {each["type"]: each for each in status.get("conditions", ())}}


@pytest.mark.parametrize("limited", ["update"], indirect=True)
async def test_an_update_does_what_the_server_makes_of_the_patch(client, limited, namespace):
    for number, (patch_type, status) in enumerate(PATCHES):
        results = []
        for name, writer in ((f"patched-{number}", client), (f"updated-{number}", limited)):
            await create(client, namespace, name)
            how = {"subresource": "status", "patch_type": patch_type}
            reply = await patch_or_update(writer, POD, name, {"status": status}, namespace, **how)
            results.append(status_in(reply))
        assert results[0] == results[1]
    assert (client.forbidden, limited.forbidden) == (set(), {("patch", POD, "status")})


@pytest.mark.parametrize("limited", ["update"], indirect=True)
async def test_an_update_keeps_the_patchs_preconditions(client, limited, namespace):
    await create(client, namespace, "p")
    for metadata in ({"resourceVersion": "1"}, {"uid": "of-a-namesake"}):
        patch = {"metadata": metadata, "status": {"message": "second"}}
        with pytest.raises(errors.Conflict):
            await patch_or_update(limited, POD, "p", patch, namespace, subresource="status")
    with pytest.raises(errors.NotFound):
        await patch_or_update(limited, POD, "gone", patch, namespace, subresource="status")


@pytest.mark.parametrize("limited", ["patch"], indirect=True)
async def test_a_patch_replaces_as_an_update_would(client, limited, namespace):
    document = await create(client, namespace, "p")
    del document["status"]["message"]
    assert "message" not in status_in(await update_or_patch(limited, POD, document, "status"))
    document["status"]["message"] = "outdated"
    with pytest.raises(errors.Conflict):
        await update_or_patch(limited, POD, document, "status")
