"""Shows the scheduler's state: in a file on SIGUSR1, and in the log on SIGUSR2."""

import asyncio
import os
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import structlog

from moorage.api.amounts import sum_of
from moorage.api.quantity import format_amount
from moorage.api.requests import Amounts
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.runtime.engine_lock import EngineLock

FORMAT = "moorage.cache-dump/v1"

log = structlog.get_logger()


def dump_on_signals(jobs: Jobs, folder: Path) -> None:
    loop, deferring = asyncio.get_running_loop(), jobs.cluster.shared(EngineLock).deferring
    loop.add_signal_handler(signal.SIGUSR1, deferring(_write_dump), jobs, folder)
    loop.add_signal_handler(signal.SIGUSR2, deferring(_log_dump), jobs)


def _write_dump(jobs: Jobs, folder: Path) -> None:
    path = folder / f"snapshot-{int(time.time())}.json"
    try:
        # The folder is usually /tmp, so the file is private and never one that was there.
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(msgspec.json.encode({"format": FORMAT, "nodes": list(_nodes(jobs))}))
    except OSError as error:
        log.error("Cannot write the cache dump", file=str(path), err=error.strerror)
    else:
        log.info("Wrote a cache dump", file=str(path))


def _log_dump(jobs: Jobs) -> None:
    for node in _nodes(jobs):
        log.info("Node", **node)
    for job in jobs.jobs.values():
        log.info(
            "Job",
            name=job.name,
            queue=job.queue and job.queue.name,
            phase=job.phase,
            minMember=job.min_member,
            pods={str(state): count for state, count in job.counts.items() if count},
            allocated=_written(job.allocated),
        )


def _nodes(jobs: Jobs) -> Iterator[dict[str, Any]]:
    cluster = jobs.cluster
    for row, node in enumerate(cluster.nodes):
        if node is not None:
            pods = cluster.pods[row].values()
            yield {
                "name": node.metadata.name,
                "usable": bool(jobs.pool.nodes[row]),
                "allocatable": _written(cluster.offer_of(node)),
                "used": _written(sum_of(pod.shape.requests for pod in pods)),
                "pods": sorted(pod.key for pod in pods),
            }


def _written(amounts: Amounts) -> dict[str, str]:
    return {resource: format_amount(resource, amount) for resource, amount in amounts.items()}
