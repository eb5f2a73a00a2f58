"""Replicas of moorage that share a Lease, with the default timings."""

import asyncio
import http.client
import json
import sys
import time

from moorage.api.meta import Kind, Model, Object
from moorage.kube.client import Client
from moorage.kube.errors import NotFound
from moorage.runtime.settings import LeaderElectionSettings
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import LOOPBACK, Process

ELECTION = LeaderElectionSettings()

_AS_DEFAULT = {"profiles": [{"schedulerName": "default-scheduler"}]}
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 120


class LeaseSpec(Model, frozen=True):
    holder_identity: str = ""
    renew_time: str = ""
    lease_transitions: int = 0


class _Lease(Object, frozen=True):
    spec: LeaseSpec = LeaseSpec()


_LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", _Lease)


async def start_leader(
    sandbox: Sandbox, client: Client, scheduler: object = _AS_DEFAULT
) -> Process:
    leader = await start_replica(sandbox, scheduler)
    await wait_for_renewal(client, leader, LeaseSpec())
    return leader


async def start_replica(sandbox: Sandbox, scheduler: object = _AS_DEFAULT) -> Process:
    """Returns once it is ready: its caches are full, and it has begun to poll the Lease."""
    port = sandbox.free_port()
    config = sandbox.folder / f"replica-{port}.json"
    document = {
        "apiVersion": "moorage/v1",
        "kind": "Configuration",
        "serving": {"address": LOOPBACK, "port": port, "access": "open"},
        "scheduler": scheduler,
    }
    config.write_text(json.dumps(document))
    replica = sandbox.spawn("moorage", [sys.executable, "-m", "moorage", "run", "--config", config])
    started = time.monotonic()
    while not await asyncio.to_thread(_is_ready, port):
        await _pause(replica, started, "never became ready")
    return replica


async def read_lease(client: Client) -> LeaseSpec:
    try:
        return (await client.get(_LEASE, ELECTION.lease_name, ELECTION.lease_namespace)).spec
    except NotFound:
        return LeaseSpec()


async def wait_for_renewal(client: Client, leader: Process, before: LeaseSpec) -> None:
    started = time.monotonic()
    while await read_lease(client) == before:
        await _pause(leader, started, "did not write its Lease")


async def _pause(process: Process, started: float, complaint: str) -> None:
    process.check()
    if time.monotonic() - started > _PATIENCE_SECONDS:
        raise process.failure(complaint)
    await asyncio.sleep(_POLL_SECONDS)


def _is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=10)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
