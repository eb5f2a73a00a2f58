"""Gardener's scheduler and then moorage, on Gardener's API server and under the stock role.

It needs the two programs that GARDENER_APISERVER and GARDENER_SCHEDULER name. GARDENER_SEED picks
other inputs. Each Seed has another number of Shoots, and each new Shoot is deleted once it has its
answer, so there are no ties and both schedulers are asked just the same.
"""

import json
import os
import sys
from collections import Counter
from contextlib import contextmanager
from random import Random

import pytest

from moorage.api.gardener.seed import SEED
from moorage.api.gardener.shoot import SHOOT
from moorage.compat.gardener.model import API_VERSION, KIND
from moorage.kube.discovery import find_kind
from moorage.kube.errors import ApiError
from moorage.kube.paths import api_path
from moorage.sandbox.clients import connect
from moorage.sandbox.processes import LOOPBACK
from tests.beside.gardener import inputs, server
from tests.controllers.shoot.objects import NAMESPACE, merged
from tests.controllers.shoot.roles import role_of
from tests.support.controllers import grant
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

API_SERVER, SCHEDULER = map(os.environ.get, ("GARDENER_APISERVER", "GARDENER_SCHEDULER"))
MOORAGE = [sys.executable, "-m", "moorage", "gardener-scheduler"]
SEEDS, SHOOTS = 36, 200
USER = "gardener-scheduler"

pytestmark = [
    pytest.mark.skipif(
        not (API_SERVER and SCHEDULER), reason="set GARDENER_APISERVER and GARDENER_SCHEDULER"
    ),
    pytest.mark.timeout(1800),
]


async def create(client, manifest):
    """It tries again, since admission looks up what an object refers to in caches."""
    resource = await find_kind(client, manifest["apiVersion"], manifest["kind"])
    meta = manifest["metadata"]
    within = f"/namespaces/{meta['namespace']}" if resource.namespaced else ""
    path = f"{api_path(manifest['apiVersion'])}{within}/{resource.name}"

    async def post():
        try:
            return json.loads(await client.request("POST", path, manifest))
        except ApiError as error:
            raise AssertionError(str(error)) from None

    stored = await eventually(post)
    if "status" in manifest:
        stored["status"] = stored.get("status", {}) | manifest["status"]
        await client.request("PUT", f"{path}/{meta['name']}/status", stored)


async def plant(client, random):
    """Seeds get their status last, once they have the Shoots that fill them."""
    for each in inputs.surroundings():
        await create(client, each)
    loads = random.sample(range(SEEDS), SEEDS)
    for number, load in enumerate(loads):
        seed = inputs.seed(random, number, load)
        name, spec = seed["metadata"]["name"], seed["spec"]
        await create(client, {key: seed[key] for key in seed if key != "status"})
        for count in range(load):
            shoot = inputs.plain_shoot(f"h{number}x{count}", spec["provider"]["type"])
            tolerated = {"seedName": name, "tolerations": spec.get("taints")}
            shoot["spec"]["provider"]["workers"][0]["zones"] = spec["provider"]["zones"]
            await create(client, merged(shoot, {"spec": tolerated}))
        await client.patch(SEED, name, {"status": seed["status"]}, subresource="status")


@contextmanager
def scheduling(sandbox, program, strategy):
    """Gives the proxy through which it works."""
    with FaultProxy(sandbox, USER) as proxy:
        config = {
            "apiVersion": API_VERSION,
            "kind": KIND,
            "clientConnection": {"contentType": "application/json"},
            "server": {
                key: {"bindAddress": LOOPBACK, "port": sandbox.free_port()}
                for key in ("healthProbes", "metrics")
            },
            "schedulers": {"shoot": {"candidateDeterminationStrategy": strategy}},
        }
        path = sandbox.folder / "scheduler.json"
        path.write_text(json.dumps(config))
        command = [*program, f"--config={path}"]
        process = sandbox.spawn("scheduler", command, {"KUBECONFIG": str(proxy.kubeconfig)})
        try:
            yield proxy
        finally:
            process.terminate()


async def answer_for(client, name):
    async def answered():
        shoot = await client.get(SHOOT, name, NAMESPACE)
        return shoot if shoot.spec.seed_name or shoot.pending_because else None

    return await eventually(answered, 60, message=f"an answer for {name}")


async def ask(client, proxy, shoot):
    """Its Seed or nothing, the Seeds to which binding it was refused, and the cause."""
    name, before = shoot["metadata"]["name"], len(proxy.requests)
    await create(client, shoot)
    answer = await answer_for(client, name)
    await client.delete(SHOOT, name, NAMESPACE)
    refused = {
        each.json()["spec"]["seedName"]
        for each in proxy.requests[before:]
        if each.matches("PUT", f"/{name}/binding") and each.status in (400, 403, 422)
    }
    return answer.spec.seed_name, refused, answer.pending_because


async def ask_past_refusals(client, proxy, shoot):
    """Gardener's scheduler stays with a Seed that refuses, so it is asked again without that."""
    passed, tests = set(), shoot["spec"].get("seedSelector", {}).get("matchExpressions", [])
    first_name = shoot["metadata"]["name"]
    while True:
        seed, refused, cause = await ask(client, proxy, shoot)
        if seed or not refused:
            return seed, passed, cause
        passed |= refused
        others = {"key": "name", "operator": "NotIn", "values": sorted(passed)}
        spec = {"seedSelector": {"matchExpressions": [*tests, others]}}
        # Under its old name, it could get the report of an attempt that is still under way.
        name = f"{first_name}r{len(passed)}"
        if dns := shoot["spec"].get("dns"):
            spec["dns"] = {"domain": f"{name}.{dns['domain'].partition('.')[2]}"}
        shoot = merged(shoot, {"metadata": {"name": name}, "spec": spec})


async def overfilled(client, shoots):
    """Once all have their answers: how many Shoots each Seed has beyond its capacity."""
    for shoot in shoots:
        await answer_for(client, shoot["metadata"]["name"])
    loads = Counter(each.spec.seed_name for each in await client.list(SHOOT))
    seeds = json.loads(await client.request("GET", f"{api_path(SEED.api_version)}/seeds"))["items"]
    capacities = {
        each["metadata"]["name"]: int(each["status"]["allocatable"]["shoots"])
        for each in seeds
        if "allocatable" in each["status"]
    }
    assert capacities
    return {name: loads[name] - most for name, most in capacities.items() if loads[name] > most}


async def test_both_choose_the_same_seeds(fresh_sandbox, tmp_path):
    random = Random(int(os.environ.get("GARDENER_SEED", "1")))
    sandbox = fresh_sandbox(api_server_flags=server.aggregation_flags(tmp_path))
    differences = []
    async with connect(sandbox.kubeconfig) as client:
        await server.aggregate(sandbox, client, API_SERVER)
        await grant(client, USER, role_of(149))
        await plant(client, random)
        shoots = [inputs.shoot(random, number) for number in range(SHOOTS)]
        for strategy in ("SameRegion", "MinimalDistance"):
            with scheduling(sandbox, [SCHEDULER], strategy) as proxy:
                theirs = [await ask_past_refusals(client, proxy, each) for each in shoots]
            with scheduling(sandbox, MOORAGE, strategy) as proxy:
                ours = [await ask(client, proxy, each) for each in shoots]
            assert not [
                each for each in proxy.seen() if each.status == 403 and each.method != "PUT"
            ]
            differences += [
                (strategy, shoot["metadata"]["name"], their, our)
                for shoot, their, our in zip(shoots, theirs, ours, strict=True)
                if their[0] != our[0]
            ]
            counts = Counter((bool(seed), bool(passed)) for seed, passed, _ in theirs)
            print(strategy, "by (placed, after a refusal):", dict(counts))
            assert len(counts) == 4, "the inputs lack a kind of case"
        assert not differences, "\n".join(map(str, differences))

        for shoot in shoots:
            await create(client, shoot)
        with scheduling(sandbox, MOORAGE, "MinimalDistance"):
            assert not await overfilled(client, shoots)
