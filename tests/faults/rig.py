"""Replicas behind a proxy, a burst that can be stopped halfway, and the invariants."""

import asyncio
import itertools
import json
import os
import random
import sys
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from moorage.api.node import NAMESPACE, NODE
from moorage.api.pod import POD
from moorage.config.model import SchedulerSettings
from moorage.sandbox.clients import for_each
from moorage.sandbox.processes import LOOPBACK, Process
from tests.faults.backlog import NODES, Backlog, left_out, overfilled
from tests.faults.state import rebuilt
from tests.support.accounts import create_account, grant, new_token, token_kubeconfig
from tests.support.cluster import connect, create_all
from tests.support.gates import GatedProxy
from tests.support.waiting import eventually

BINDINGS = ("POST", "/binding$")
IN_FLIGHT = 6
SHORT_LEASE = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}
LONG_LEASE = {"leaseDuration": "200s", "renewDeadline": "190s", "retryPeriod": "1s"}

_FAIR_ENDS = ("lost the Lease", "cannot reach the API server", "does not answer as Kubernetes")


@dataclass
class Replica:
    process: Process
    port: int

    def sent(self, request):
        return request.headers["User-Agent"].startswith(f"{self.process.name}/")

    async def state(self):
        """None if it is starting, frozen or dead."""
        url = f"http://{LOOPBACK}:{self.port}/state"
        try:
            async with asyncio.timeout(5), aiohttp.request("GET", url) as reply:
                reply.raise_for_status()
                return await reply.json()
        except (aiohttp.ClientConnectionError, TimeoutError):
            return None


@asynccontextmanager
async def open_rig(sandbox, folder, *, seed, replicas, lease, request_seconds):
    """Replicas take turns at the timeouts in `request_seconds`."""
    with GatedProxy(sandbox) as proxy:
        async with connect(sandbox.kubeconfig) as client:
            rig = Rig(sandbox, proxy, client, folder, random.Random(seed), replicas, lease)
            try:
                await rig.start(request_seconds)
                yield rig
            except BaseException:
                for replica in rig.all_replicas[-3:]:
                    print(f"--- {replica.process.name}\n{replica.process.output()[-4000:]}")
                raise
            finally:
                for replica in rig.all_replicas:
                    replica.process.kill()


class Rig:
    def __init__(self, sandbox, proxy, client, folder, random, replica_count, lease):
        self.sandbox, self.proxy, self.client, self.random = sandbox, proxy, client, random
        self.namespace = f"faults-{uuid.uuid4().hex[:12]}"
        self.token_file = folder / "token"
        self.replicas = []
        self.all_replicas = []  # with those that have ended
        self._folder, self._replica_count, self._lease = folder, replica_count, lease
        self._backlog = Backlog(random)
        self._serial = itertools.count()

    async def start(self, request_seconds):
        self._request_seconds = itertools.cycle(map(str, request_seconds))
        await self.client.create(NAMESPACE, {"metadata": {"name": self.namespace}})
        await create_account(self.client, self.namespace, "moorage")
        await grant(self.client, self.namespace, "moorage", "cluster-admin")
        await self.issue_token()
        self._kubeconfig = token_kubeconfig(self.proxy, self.token_file)
        await create_all(self.client, NODE, NODES.values())
        self.replace_the_dead()

    async def issue_token(self):
        fresh = self.token_file.with_suffix(".new")
        fresh.write_text(await new_token(self.client, self.namespace, "moorage"))
        fresh.rename(self.token_file)

    async def begin_burst(self):
        """Return with a few pods bound, every slot's binding held at `gate`, and most to come."""
        self.proxy.clear_rules()
        self.gate = self.proxy.hold(*BINDINGS, after=self.random.randint(8, 14))
        pods = await self.pods()
        await self.remove(self.random.sample(pods, len(pods) * 9 // 10))
        await create_all(self.client, POD, self._new_pods(await self.pods()), self.namespace)

        def is_held():
            self.replace_the_dead()
            warm = all("caches are filled" in each.process.output() for each in self.replicas)
            return warm and len({request.path for request in self.gate.held}) >= IN_FLIGHT

        await eventually(is_held, 90, message="the middle of the burst")
        newest = self.gate.held[-1]
        self.leader = next(each for each in self.all_replicas if each.sent(newest))

    async def pods(self):
        pods = await self.client.list(POD, self.namespace)
        return sorted(pods, key=lambda each: each.metadata.name)

    async def remove(self, pods):
        """Only this can undo an overfilling, so it looks first."""
        _forbid_overfilling(await self.pods())

        async def remove_one(each):
            await self.client.delete(POD, each.metadata.name, self.namespace, grace_seconds=0)

        await for_each(pods, remove_one)

    async def check_invariants(self, timeout=60):
        """Wait for the burst to end well on the API server and in every replica."""

        async def settled():
            self.replace_the_dead()
            pods = await self.pods()
            _forbid_overfilling(pods)
            assert not left_out(pods), f"left out: {left_out(pods)}"
            conditions = [p.status.condition("PodScheduled") for p in pods if not p.spec.node_name]
            assert conditions, "the cluster is meant to be too small"
            reasons = {each and each.reason for each in conditions}
            assert reasons == {"Unschedulable"}, f"the waiting pods have the reasons {reasons}"
            expected = await rebuilt(self.client, SchedulerSettings())
            for replica in self.replicas:
                _compare(await replica.state(), expected, replica.process.name)
            return True

        await eventually(settled, timeout, interval=0.1)

    def kill(self, replica):
        replica.process.kill()
        self.replicas = [each for each in self.replicas if each is not replica]

    def replace_the_dead(self):
        """As a Deployment would, but a crash fails the test."""
        for replica in list(self.replicas):
            if replica.process.returncode is not None:
                self.replicas.remove(replica)
                last_line = replica.process.output().rstrip().rpartition("\n")[2]
                if not any(end in last_line for end in _FAIR_ENDS):
                    raise replica.process.failure("crashed")
        while len(self.replicas) < self._replica_count:
            self.replicas.append(self._spawn())
            self.all_replicas.append(self.replicas[-1])

    def _new_pods(self, existing):
        manifests = self._backlog.top_up(existing)
        for manifest in manifests:
            manifest["metadata"]["namespace"] = self.namespace
        return manifests

    def _spawn(self):
        name, port = f"replica-{next(self._serial)}", self.sandbox.free_port()
        config = self._folder / f"{name}.json"
        document = {
            "apiVersion": "moorage/v1",
            "kind": "Configuration",
            "client": {"kubeconfig": str(self._kubeconfig)},
            "leaderElection": {"enabled": True, "leaseNamespace": self.namespace, **self._lease},
            "serving": {"port": port, "access": "open"},
            "scheduler": {"maxBindingsInFlight": IN_FLIGHT},
        }
        config.write_text(json.dumps(document))
        command = [sys.executable, "-m", "tests.faults.replica", name, config]
        command.append(next(self._request_seconds))
        path = os.pathsep.join(sys.path)  # so that it runs the source that this process does
        return Replica(self.sandbox.spawn(name, command, {"PYTHONPATH": path}), port)


def _forbid_overfilling(pods):
    if problems := overfilled(pods):
        raise RuntimeError(f"overfilled: {problems}")  # not an assertion: waiting can't mend it


def _compare(found, expected, place):
    if isinstance(found, dict) and isinstance(expected, dict):
        for key in sorted(found.keys() | expected.keys()):
            _compare(found.get(key), expected.get(key), f"{place}.{key}")
    assert found == expected, f"{place} is {found}, but {expected} when rebuilt"
