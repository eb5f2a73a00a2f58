"""Volcano's chart on a sandbox, as its own CI installs it. Each Deployment is a local process."""

import asyncio
import base64
import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from moorage.api.config_map import CONFIG_MAP
from moorage.api.node import NODE
from moorage.api.volcano import QUEUE
from moorage.files.documents import parse_documents
from moorage.kube.errors import NotFound
from moorage.kube.informer import Informer
from moorage.sandbox.binaries import find_helm
from moorage.sandbox.clients import connect, create_all
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.credentials import write_private
from moorage.sandbox.nodes import node_manifests
from moorage.sandbox.processes import LOOPBACK
from tests.beside.volcano.containers import ScriptedKubelet
from tests.support.waiting import eventually

NAMESPACE, RELEASE = "volcano-system", "integration"
CHART = "installer/helm/chart/volcano"
CONF = "volcano-scheduler-ci.conf"

# Further tainted nodes, for the suites that expect them.
EXTRA_NODES = {"hypernode": 8, "gangevict": 4}
GATES = {"schedulinggates": "SchedulingGatesQueueAdmission=true"}

_INSTALLED = (
    "CustomResourceDefinition",
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
)


@dataclass(frozen=True)
class Setup:
    source: Path  # a checkout of Volcano
    programs: Path  # vc-scheduler, vc-controller-manager, vc-webhook-manager, and SUITE.test
    suite: str
    real: bool  # whether vc-scheduler runs, instead of moorage


@asynccontextmanager
async def volcano_cluster(setup):
    with Sandbox(controller_manager=True) as sandbox:
        chart = _render(setup)
        _apply(
            sandbox, [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}]
        )
        _apply(sandbox, [each for each in chart if each["kind"] in _INSTALLED])
        admits = setup.suite not in EXTRA_NODES  # those suites overfill nodes that check nothing
        async with connect(sandbox.kubeconfig) as client, ScriptedKubelet(client, admission=admits):
            await create_all(client, NODE, _nodes(setup.suite))
            conf = sandbox.folder / "conf" / CONF
            mounting = asyncio.create_task(_mount_conf(client, conf))
            await eventually(conf.exists)
            _start_webhooks(sandbox, setup, chart)
            _start_others(sandbox, setup, chart, conf)

            async def has_open_queue():
                with suppress(NotFound):
                    queues = await client.list(QUEUE)
                    return any(each.key == "default" and each.status.state for each in queues)

            await eventually(has_open_queue, timeout=180)
            try:
                yield sandbox
            finally:
                mounting.cancel()


def _render(setup):
    chart = setup.source / CHART
    values = {"basic.scheduler_config_file": f"config/{CONF}"}
    offered = re.findall(r'regexMatch "(/\S+)"', (chart / "templates/webhooks.yaml").read_text())
    values["custom.enabled_admissions"] = r"\,".join(offered)
    if gates := GATES.get(setup.suite):
        values |= {f"custom.{part}_feature_gates": gates for part in ("scheduler", "admission")}
    command = [find_helm().path("helm"), "template", RELEASE, "--namespace", NAMESPACE]
    command += [chart, *(f"--set={key}={value}" for key, value in values.items())]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [each.value for each in parse_documents(text, "the chart")]


def _apply(sandbox, manifests):
    command = [sandbox.binaries.kubectl, f"--kubeconfig={sandbox.kubeconfig}", "create", "-f", "-"]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    subprocess.run(
        [*command, "--validate=false"], input=listed.encode(), check=True, stdout=subprocess.DEVNULL
    )


def _nodes(suite):
    """Less what the network plugin's pods take in Volcano's CI, which some specs rely on."""
    nodes = node_manifests(4, cpu="3900m", memory="15Gi", zones=0, prefix="worker")
    count = EXTRA_NODES.get(suite, 0)
    extra = node_manifests(
        count, cpu="7900m", memory="8142Mi", zones=0, prefix="kwok-node", labels={"type": "kwok"}
    )
    for node in extra:
        node["spec"]["taints"] = [
            {"key": "kwok.x-k8s.io/node", "value": "fake", "effect": "NoSchedule"}
        ]
    return nodes + extra


async def _mount_conf(client, file):
    """Suites edit the ConfigMap."""
    file.parent.mkdir()
    informer = Informer(
        client, CONFIG_MAP, field_selector=f"metadata.name={RELEASE}-scheduler-configmap"
    )

    def write(old, new):
        draft = file.parent.with_name("draft")
        draft.write_text(new.data[CONF])
        draft.replace(file)

    informer.subscribe(write)
    await informer.run()


def _arguments(sandbox, chart, part, *own):
    """The chart's arguments and account, with `own` flags in place of those of the same name."""
    name = f"{RELEASE}-{part}"
    [pod] = (
        each["spec"]["template"]["spec"]
        for each in chart
        if (each["kind"], each["metadata"]["name"]) == ("Deployment", name)
    )
    kubeconfig = sandbox.kubeconfig_for(f"system:serviceaccount:{NAMESPACE}:{name}")
    own = [*own, f"--kubeconfig={kubeconfig}", f"--healthz-address={_address(sandbox)}"]
    replaced = {flag.partition("=")[0] for flag in own}
    stock = pod["containers"][0]["args"]
    return own + [flag for flag in stock if flag.partition("=")[0] not in replaced]


def _address(sandbox):
    return f"{LOOPBACK}:{sandbox.free_port()}"


def _start_webhooks(sandbox, setup, chart):
    port, pair = sandbox.free_port(), sandbox.authority.loopback_server()
    hooks = [each for each in chart if each["kind"].endswith("WebhookConfiguration")]
    for hook in (hook for each in hooks for hook in each["webhooks"]):
        hook["clientConfig"] = {
            "url": f"https://{LOOPBACK}:{port}{hook['clientConfig']['service']['path']}",
            "caBundle": base64.b64encode(sandbox.authority.certificate).decode(),
        }
    _apply(sandbox, hooks)
    arguments = _arguments(
        sandbox,
        chart,
        "admission",
        f"--listen-address={LOOPBACK}",
        f"--port={port}",
        f"--ca-cert-file={sandbox.ca_file}",
        f"--tls-cert-file={write_private(sandbox.folder / 'hook.crt', pair.certificate)}",
        f"--tls-private-key-file={write_private(sandbox.folder / 'hook.key', pair.key)}",
        f"--admission-conf={setup.source / CHART}/config/volcano-admission.conf",
    )
    sandbox.spawn("webhooks", [setup.programs / "vc-webhook-manager", *arguments])


def _start_others(sandbox, setup, chart, conf):
    program = setup.programs / "vc-controller-manager"
    usage = subprocess.run([program, "-h"], check=False, capture_output=True)
    serves_metrics = b"--listen-address" in usage.stdout + usage.stderr
    own = [f"--listen-address={_address(sandbox)}"] if serves_metrics else []
    sandbox.spawn("controllers", [program, *_arguments(sandbox, chart, "controllers", *own)])

    moorage = [sys.executable, "-m", "moorage", "volcano-scheduler"]
    command = [setup.programs / "vc-scheduler"] if setup.real else moorage
    own = [f"--scheduler-conf={conf}", f"--listen-address={_address(sandbox)}"]
    command += _arguments(sandbox, chart, "scheduler", *own)
    sandbox.spawn("scheduler", command, {"DEBUG_SOCKET_DIR": str(sandbox.folder / "sockets")})

    command = [sandbox.binaries.kube_scheduler, f"--kubeconfig={sandbox.kubeconfig}"]
    sandbox.spawn("kube-scheduler", [*command, "--secure-port=0", "--leader-elect=false"])
