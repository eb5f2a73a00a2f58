"""A pod's container as a local process, with its arguments, environment, files and account."""

import json
import sys
from pathlib import Path

from tests.support.accounts import new_token

ENTRY = Path(__file__).with_name("container_entry.py")


async def start_container(sandbox, client, pod):
    """Each mount is a folder under a new root, and paths in the arguments are moved there."""
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    (container,) = spec["containers"]
    root = sandbox.folder / pod["metadata"]["uid"]
    volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
    mounts = container.get("volumeMounts", ())
    for mount in mounts:
        files = await _files_of(volumes[mount["name"]], client, namespace)
        _write(f"{root}{mount['mountPath']}", files)
    arguments = [each.replace("=/", f"={root}/") for each in container["args"]]
    token = await new_token(client, namespace, spec["serviceAccountName"])
    account = {"token": token, "ca.crt": sandbox.ca_file.read_text(), "namespace": namespace}
    _write(root / "account", account)
    environment = {
        "KUBECONFIG": "",
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": sandbox.url.rpartition(":")[2],
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": f"{root}/tmp",
        **{each["name"]: each["value"] for each in container.get("env", ())},
    }
    writable = [f"{root}{m['mountPath']}" for m in mounts if "emptyDir" in volumes[m["name"]]]
    entry_point = [sys.executable, "-P", ENTRY, root / "account", json.dumps(writable)]
    return sandbox.spawn(container["name"], [*entry_point, *arguments], environment)


async def _files_of(volume, client, namespace):
    files = {}
    for source in volume.get("projected", {}).get("sources", [volume]):
        if "emptyDir" not in source:
            path = f"/api/v1/namespaces/{namespace}/configmaps/{source['configMap']['name']}"
            files |= json.loads(await client.request("GET", path))["data"]
    return files


def _write(folder, files):
    """With the kubelet's links, since a reader of the folder sees those too."""
    data = Path(folder, "..data")
    data.mkdir(parents=True)
    for name, text in files.items():
        (data / name).write_text(text, encoding="utf-8")
        Path(folder, name).symlink_to(f"..data/{name}")
