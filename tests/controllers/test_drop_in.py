import asyncio
import json
import re
import signal
import socket
import subprocess
import sys

import aiohttp
import pytest

from moorage.api.elastic_quota import ELASTIC_QUOTA, OLD_ELASTIC_QUOTA
from moorage.api.pod import UNFINISHED
from moorage.api.pod_group import OLD_POD_GROUP, POD_GROUP
from moorage.compat.scheduler_plugins import FLAGS, translate
from tests.support.builders import pod
from tests.support.controllers import (
    configuration,
    grant,
    group,
    member,
    quota,
    running,
)
from tests.support.managers import readiness
from tests.support.waiting import eventually

# What upstream's charts allow the controller, leaving out what moorage never uses.
READ_PODS = ("", "pods", "get list watch")
FORMER_ROLE = [READ_PODS, ("scheduling.sigs.k8s.io", "podgroups elasticquotas", "list watch patch")]
PRESENT_ROLE = [
    READ_PODS,
    ("", "events", "create patch"),
    ("coordination.k8s.io", "leases", "create get update"),
    ("scheduling.x-k8s.io", "podgroups elasticquotas", "list watch"),
    ("scheduling.x-k8s.io", "podgroups/status elasticquotas/status", "patch"),
]


@pytest.mark.usefixtures("own_crds")
async def test_the_command_under_the_present_role_beside_crds_it_may_not_read(
    sandbox, client, place
):
    await grant(client, place.namespace, PRESENT_ROLE)
    await place.create(group("g", 1), member("p", "g", schedulerName="other"))
    await place.create(quota("q", min={"cpu": 2}, max={"cpu": 1}))
    metrics, probes = (f"127.0.0.1:{sandbox.free_port()}" for _ in range(2))
    command = [
        *(sys.executable, "-m", "moorage", "scheduler-plugins-controller"),
        f"--kubeconfig={sandbox.kubeconfig_for(place.namespace)}",
        *("--enableLeaderElection", f"--metricsAddr={metrics}", f"--probeAddr={probes}"),
    ]
    process = await asyncio.create_subprocess_exec(*command, stderr=subprocess.PIPE)
    try:
        await place.expect(POD_GROUP, "g", phase="Scheduling")
        await place.expect(ELASTIC_QUOTA, "q", used={"cpu": "0"})
        await place.expect_warnings(("InvalidQuota", "q"))
        leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
        lease = json.loads(await client.request("GET", f"{leases}/sched-plugins-controllers"))
        assert lease["spec"]["holderIdentity"].startswith(socket.gethostname())
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            for path in ("healthz", "readyz"):
                assert await (await http.get(f"http://{probes}/{path}")).text() == "ok"
            text = await (await http.get(f"http://{metrics}/metrics")).text()
        for name in ("podgroup", "elasticquota"):
            assert re.search(
                rf'reconcile_total{{controller="{name}",result="success"}} [1-9]', text
            )
    finally:
        process.send_signal(signal.SIGTERM)
        _, log = await process.communicate()
    assert process.returncode == 0, log
    assert b"Traceback" not in log


@pytest.mark.usefixtures("own_crds")
async def test_the_former_role_is_enough_though_it_allows_no_events(sandbox, client, place):
    await grant(client, place.namespace, FORMER_ROLE)
    await place.create(group("g", 1, OLD_POD_GROUP), quota("q", OLD_ELASTIC_QUOTA, max={"cpu": 1}))
    flags = f"--kubeConfig={sandbox.kubeconfig_for(place.namespace)} --metricsAddr=0 --probeAddr=0"
    async with running(translate(FLAGS.parse(flags.split()), pytest.fail)):
        await place.expect(OLD_POD_GROUP, "g", phase="Pending")
        await place.expect(OLD_ELASTIC_QUOTA, "q", used={"cpu": "0"})


@pytest.mark.usefixtures("own_crds")
async def test_it_is_not_ready_if_it_may_read_no_quota(sandbox, client, place):
    groups = ("scheduling.x-k8s.io", "podgroups", "list watch")
    await grant(client, place.namespace, [READ_PODS, groups])
    flags = f"--kubeconfig={sandbox.kubeconfig_for(place.namespace)} --metricsAddr=0 --probeAddr=0"
    kinds = "elasticquotas.scheduling.sigs.k8s.io, elasticquotas.scheduling.x-k8s.io"
    async with running(translate(FLAGS.parse(flags.split()), pytest.fail)) as manager:
        await eventually(lambda: f"list and watch {kinds}\n" in readiness(manager)[1])
        assert readiness(manager)[0] == 500


@pytest.mark.usefixtures("own_crds")
async def test_quota_warnings_leave_the_schedulers_pod_watch_narrow(proxy, place):
    await place.create(quota("q", min={"cpu": 2}, max={"cpu": 1}), pod("p", nodeName="node"))
    client = {"kubeconfig": str(proxy.kubeconfig)}
    no_gangs = {name: {"enabled": False} for name in ("Coscheduling", "VolcanoJobs")}
    scheduler = {"profiles": [{"plugins": no_gangs}]}  # gangs widen it
    controllers = {"run": ["elasticquota-warnings"]}
    async with running(configuration(client=client, scheduler=scheduler, controllers=controllers)):
        await place.expect_warnings(("InvalidQuota", "q"))
    selectors = {request.query.get("fieldSelector") for request in proxy.seen("GET", "/v1/pods")}
    assert selectors == {UNFINISHED}
