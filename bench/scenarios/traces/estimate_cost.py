"""What expected starts cost in a full cluster with a long line."""

import gc
import random
import time
from collections.abc import Callable
from typing import Any

from bench.scenario import markdown_table, progress
from bench.scenarios.traces.report import Part
from moorage.api.decode import convert
from moorage.api.meta import Kind, format_time
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.compat.any_config import load_any_config
from moorage.config.engine import build_engine
from moorage.engine import Start
from moorage.engine.engine import Engine
from moorage.explain.inquiry import explain
from moorage.explain.subject import Subject
from moorage.testing.builders import node, pod

ESTIMATE_COST = "estimate-cost"

_NOW, _HOUR, _GPU = 1_800_000_000, 3600, "nvidia.com/gpu"
_LOADS = ((8,), (4, 4), (4, 2, 2), (4, 2, 1, 1), (2, 2, 1, 1, 1, 1))  # of a node


def crowded(nodes: int, waiting: int, now: Callable[[], float]) -> Engine:
    """Nodes of 8 GPUs, all taken. The jobs are of 20 teams, and each has a limit."""
    draw = random.Random(0)
    engine = build_engine(load_any_config(None).scheduler, clock=lambda: 0.0, seed=0, now=now)

    def show(kind: Kind[Any], manifest: dict[str, Any], **meta: str) -> Any:
        manifest["metadata"] |= {"uid": manifest["metadata"]["name"], **meta}
        engine.observe(kind, None, made := convert(manifest, kind.model))
        return made

    def job(name: str, gpus: int, **spec: Any) -> Any:
        limit = draw.choice([1, 2, 4, 8, 24]) * _HOUR
        spec |= {"restartPolicy": "Never", "activeDeadlineSeconds": limit}
        made = pod(name, "1", namespace=f"t{draw.randrange(20)}", more={_GPU: str(gpus)}, **spec)
        since = format_time(_NOW - draw.randrange(limit if "nodeName" in spec else 8 * _HOUR))
        status = {"status": {"startTime": since}} if "nodeName" in spec else {}
        return show(POD, made | status, creationTimestamp=since)

    for n in range(nodes):
        show(NODE, node(f"n{n}", "96", more={_GPU: "8"}))
        engine.observe(POD, job(f"ended-{n}", 8, nodeName=f"n{n}"), None)
        for index, gpus in enumerate(draw.choice(_LOADS)):
            job(f"running-{n}-{index}", gpus, nodeName=f"n{n}")
    for n in range(waiting):
        job(f"waiting-{n}", draw.choice([1, 1, 2, 4, 8]))
    while engine.decide():
        pass
    return engine


def cost_part(nodes: int = 5000, waiting: int = 10_000) -> Part:
    progress(f"traces: start estimates for {waiting:,} jobs on {nodes:,} nodes")
    now = [float(_NOW)]
    engine, costs = crowded(nodes, waiting, lambda: now[0]), dict[str, float]()
    view = engine.view

    def timed(name: str, step: Callable[[], Any]) -> Any:
        gc.freeze()  # as the leader does once its caches are filled
        started, result = time.process_time(), step()
        costs[name] = time.process_time() - started
        gc.unfreeze()
        return result

    jobs = timed("The places of all jobs", lambda: view.starts().jobs())
    timed("Then the last job's start", lambda: view.starts().start_of(jobs[-1]))
    starts = timed("Then every job's start", lambda: list(map(view.starts().start_of, jobs)))
    now[0] += 60
    subject = Subject(jobs[-1].key)
    timed("A whole explain", lambda: explain(engine, subject, clock=time.monotonic, seconds=60))
    title = f"{nodes:,} nodes, {len(engine.cluster.pod_rows):,} pods, {len(jobs):,} jobs in line"
    rows = [[name, f"{1000 * seconds:,.0f}"] for name, seconds in costs.items()]
    unknown = sum(not isinstance(each, Start) for each in starts)
    faults = [f"{unknown:,} jobs in line have no expected start"] if unknown else []
    return Part(markdown_table([title, "CPU, ms"], rows), [], faults, costs)
