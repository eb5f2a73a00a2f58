"""moorage and then katalyst-controller, with Katalyst's CRDs and its chart's role and arguments.

KATALYST_CONTROLLER names the program, KATALYST_API a checkout of the katalyst-api that it was built
with, and KATALYST_CHARTS one of kubewharf/charts. KATALYST_SEED picks other inputs.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import chain, product
from pathlib import Path
from random import Random

import pytest

from moorage.api.duration import seconds
from moorage.api.katalyst.configs import NPD
from moorage.compat.katalyst.flags import FLAGS
from moorage.files.documents import read_document
from moorage.sandbox.clients import connect
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import LOOPBACK
from tests.beside.katalyst import configs, nodes, sizes
from tests.beside.katalyst.cluster import Cluster
from tests.controllers.katalyst.stock_role import STOCK_ROLES
from tests.support.accounts import apply_rbac
from tests.support.controllers import bind, grant
from tests.support.crds import use_crds
from tests.support.helm import manifests_in, of_kind
from tests.support.prometheus import prometheus_with_history
from tests.support.waiting import eventually

CONTROLLER, API, CHARTS = (os.environ.get(f"KATALYST_{x}") for x in ("CONTROLLER", "API", "CHARTS"))
SEED = os.environ.get("KATALYST_SEED", "1")
MOORAGE = [sys.executable, "-m", "moorage", "katalyst-controller"]
QUIET_SECONDS = 3

# The stories of a round run side by side. The first adds and removes nodes, which others count.
ROUNDS = [
    [nodes.lifecycle],
    [
        configs.kcc,
        nodes.agent_health,
        nodes.monitor,
        nodes.overcommit,
        nodes.tide,
        sizes.spd,
        sizes.vpa,
        sizes.resourcerecommender,
    ],
]

pytestmark = [
    pytest.mark.skipif(
        not (CONTROLLER and API and CHARTS),
        reason="set KATALYST_CONTROLLER, KATALYST_API and KATALYST_CHARTS",
    ),
    pytest.mark.timeout(1800),
]


def test_every_flag_is_known_with_its_type_and_default():
    text = subprocess.run([CONTROLLER, "--help"], capture_output=True, text=True, check=False)
    usage = r"^ +(?:-\w, )?--(\S+)(?: (\S+))?  .*?(?:\(default (.*)\))?$"
    theirs = re.findall(usage, text.stderr, re.MULTILINE)
    assert len(theirs) == len(re.findall(r"^ +(-\w, )?--", text.stderr, re.MULTILINE)) > 100
    ours = {flag.name: flag for flag in FLAGS}
    differing = {}
    for name, type, default in theirs:
        flag = ours[name.replace("_", "-")]
        assert (flag.value.bare is None) == bool(type), name
        if default and not flag.ignored:
            value = flag.value.read(default.strip('[]"'))
            if type == "duration" and seconds(value) == seconds(flag.default):
                continue
            if value != flag.default:
                differing[name] = value, flag.default
    assert differing == {}


def rendered(helm, chart):
    source = Path(CHARTS, "charts/katalyst/charts", chart)
    return manifests_in(helm.run("template", "katalyst", source, "--namespace=kube-system"))


@pytest.mark.parametrize(
    ("version", "chart"), [("0.5.0", "tidal-colocation"), ("0.5.12", "controller")]
)
def test_the_other_tests_have_the_charts_role(helm, version, chart):
    [role] = of_kind(rendered(helm, chart), "ClusterRole")
    theirs = (product(r["apiGroups"], r["resources"], r["verbs"]) for r in role["rules"])
    ours = (product(*(words.split(" ") for words in rule)) for rule in STOCK_ROLES[version])
    assert set(chain(*ours)) == set(chain(*theirs))


def crds():
    """Of the autoscaler's CRD, only the chart's stores the version that the controller speaks."""
    files = {file.name: file for file in Path(API, "config/crd/bases").iterdir()}
    [kvpa] = Path(CHARTS, "charts/katalyst/charts/colocation/crds").glob("*_katalystvertical*")
    return [read_document(file) for file in (files | {kvpa.name: kvpa}).values()]


async def tell(story, cluster, expected):
    """The story's view after each step, once it is quiet or, if there is one, as `expected`."""
    views = []
    async for look in story(cluster, Random(f"{SEED} {story.__name__}")):
        view, since = None, time.monotonic()

        async def settled(look=look):
            nonlocal view, since
            if view != (view := await look()):
                since = time.monotonic()
            if expected:
                return view == expected[len(views)]
            return time.monotonic() - since > QUIET_SECONDS

        with suppress(AssertionError):
            await eventually(settled, 120, interval=0.25)
        views.append(view)
    return views


async def run(program, chart, prometheus, expected, log):
    [role], [deployment] = of_kind(chart, "ClusterRole"), of_kind(chart, "Deployment")
    with Sandbox() as sandbox:
        async with connect(sandbox.kubeconfig) as client:
            await use_crds(client, crds(), "katalyst")
            await apply_rbac(client, [role])
            await bind(client, "katalyst", role["metadata"]["name"])
            await grant(client, "katalyst", [(NPD.group, NPD.plural, "list watch")])
            address = f"{LOOPBACK}:{sandbox.free_port()}"
            flags = [
                *deployment["spec"]["template"]["spec"]["containers"][0]["args"],
                f"--kubeconfig={sandbox.kubeconfig_for('katalyst')}",
                f"--generic-endpoint={address}",
                "--generic-handler-chains=monitor",
                "--kube-api-qps=200",
                "--kube-api-burst=200",
                *nodes.FLAGS,
                *configs.FLAGS,
                *sizes.flags(prometheus),
            ]
            cluster, told = Cluster(client, address), {}
            await nodes.plant(cluster)
            process = sandbox.spawn("katalyst", [*program, *flags])
            try:
                await eventually(cluster.is_led, 60)
                for stories in ROUNDS:
                    names = [story.__name__ for story in stories]
                    telling = (tell(s, cluster, expected.get(s.__name__)) for s in stories)
                    told |= zip(names, await asyncio.gather(*telling), strict=True)
                process.check()
            finally:
                log.write_text(process.output())
    return told


async def test_both_write_the_same(helm, prometheus_program, tmp_path):
    chart = rendered(helm, "controller")
    with prometheus_with_history(prometheus_program, sizes.usage(Random(SEED))) as prometheus:
        ours = await run(MOORAGE, chart, prometheus.url, {}, tmp_path / "moorage.log")
        theirs = await run([CONTROLLER], chart, prometheus.url, ours, tmp_path / "katalyst.log")
    (tmp_path / "views.json").write_text(json.dumps({"moorage": ours, "katalyst": theirs}))
    for name, views in ours.items():
        assert views[0], name
        assert len(set(map(repr, views))) > len(views) / 2, f"little happens in {name}"
    assert ours == theirs, f"the logs and views are in {tmp_path}"
