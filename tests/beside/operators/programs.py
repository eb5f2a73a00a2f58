"""The real controllers of JobSet, LeaderWorkerSet and KubeRay, with their webhooks, on loopback."""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from moorage.crds import install_crds
from moorage.sandbox import flags
from moorage.sandbox.processes import LOOPBACK
from tests.support.waiting import eventually

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
# By project: the folder of its configuration in its source, and the API group of its own settings.
_PROJECTS = {
    "JOBSET": ("config/components", "config.jobset.x-k8s.io"),
    "LWS": ("config", "config.lws.x-k8s.io"),
    "KUBERAY": ("ray-operator/config", ""),
}


def from_environment(name):
    if not (path := os.environ.get(name)):
        pytest.skip(f"set {name}")
    return Path(path)


def located(project):
    """Its program and its source."""
    return from_environment(f"{project}_CONTROLLER"), from_environment(f"{project}_SOURCE")


def documents_in(file):
    return [each for each in yaml.load_all(file.read_text(), yaml.CSafeLoader) if each]


async def start(project, sandbox, client):
    program, source = located(project)
    folder, settings_group = _PROJECTS[project]
    files = sorted((source / folder / "crd/bases").glob("*.yaml"))
    crds = [each for file in files for each in documents_in(file)]
    for crd in crds:  # each version of KubeRay's takes the API server many seconds
        crd["spec"]["versions"] = [each for each in crd["spec"]["versions"] if each["storage"]]
    await install_crds(client, crds, timeout=180)
    if settings_group:
        hooks = documents_in(source / folder / "webhook/manifests.yaml")
        await _start_with_webhooks(program, settings_group, hooks, sandbox, client)
        return
    off = ["--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"]
    # It asks each RayJob's dashboard for news, by a name that only a real cluster has.
    nowhere = {"HTTP_PROXY": f"http://{LOOPBACK}:{sandbox.free_port()}"}
    command = [program, *off, "--feature-gates=RayClusterHistoryServer=true"]
    sandbox.spawn("kuberay", command, nowhere | dict.fromkeys(("NO_PROXY", "no_proxy"), ""))


async def _start_with_webhooks(program, settings_group, hooks, sandbox, client):
    port, folder = sandbox.free_port(), sandbox.folder / settings_group
    folder.mkdir()
    shutil.copy(sandbox.folder / flags.SERVING_CERTIFICATE_FILE, folder / "tls.crt")
    shutil.copy(sandbox.folder / flags.SERVING_KEY_FILE, folder / "tls.key")
    settings = {
        "apiVersion": f"{settings_group}/v1alpha1",
        "kind": "Configuration",
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "webhook": {"host": LOOPBACK, "port": port, "certDir": str(folder)},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
    }
    (file := folder / "settings.json").write_text(json.dumps(settings))
    process = sandbox.spawn(settings_group, [program, f"--config={file}"])

    def serves():
        output = process.output()
        assert "Serving webhook server" in output, output[-2000:]
        return "Starting workers" in output

    await eventually(serves)
    authority = base64.b64encode(sandbox.ca_file.read_bytes()).decode()
    for each in hooks:
        for hook in each["webhooks"]:
            url = f"https://{LOOPBACK}:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": authority}
        await client.request("POST", f"{_ADMISSION}/{each['kind'].lower()}s", each)
