"""The engine's CPU time for a pod that claims GPUs, with no API server: python -m bench.devices"""

import statistics
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from moorage.api.decode import convert
from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from moorage.api.meta import Kind
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.config.engine import build_engine
from moorage.config.model import SchedulerSettings
from moorage.engine.decisions import Bind
from moorage.engine.engine import Engine
from moorage.simulate.devices import write_claims

NODES, GPUS, PODS = 5000, 8, 1000
DRIVER = "gpu.example.com"
EXTENDED = "example.com/gpu"

Body = dict[str, Any]


def _request(count: int, *expressions: str, **more: Any) -> Body:
    selectors = [{"cel": {"expression": each}} for each in expressions]
    exactly = {"deviceClassName": "gpu", "count": count, "selectors": selectors, **more}
    return {"requests": [{"name": "gpu", "exactly": exactly}]}


def _at_least(memory: str) -> str:
    return f'device.capacity["{DRIVER}"].memory.compareTo(quantity("{memory}")) >= 0'


def _option(name: str, memory: str) -> Body:
    return {"name": name, **_request(1, _at_least(memory))["requests"][0]["exactly"]}


# By name, the devices of the nth pod's claim. With none, it asks for the extended resource.
WORKLOADS: dict[str, Callable[[int], Body]] = {
    "one GPU": lambda n: _request(1),
    "1 to 8 GPUs, by memory": lambda n: _request(1 + n % GPUS, _at_least("40Gi")),
    "two GPUs on one NUMA node": lambda n: (
        _request(2) | {"constraints": [{"matchAttribute": f"{DRIVER}/numa"}]}
    ),
    "a prioritised list": lambda n: {
        "requests": [
            {"name": "gpu", "firstAvailable": [_option("large", "40Gi"), _option("any", "1")]}
        ]
    },
    "one of 16 partitions": lambda n: _request(1),
    "a share of a GPU": lambda n: _request(1, capacity={"requests": {"memory": "10Gi"}}),
    "an extended resource": lambda n: {},
    "a new selector every 20 pods": lambda n: _request(1, _at_least(f"{n // 20}Gi")),
}


def _add(engine: Engine, kind: Kind[Any], name: str, **parts: Any) -> None:
    metadata = {"name": name, "uid": name, "namespace": "default" if kind.namespaced else ""}
    engine.observe(kind, None, convert({"metadata": metadata, **parts}, kind.model))


def _slice_for(title: str, devices: list[Body]) -> Body:
    if "share" in title:
        return {"devices": [each | {"allowMultipleAllocations": True} for each in devices]}
    if "partitions" not in title:
        return {"devices": devices}
    halves = [
        each
        | {
            "name": f"{each['name']}-{half}",
            "consumesCounters": [{"counterSet": each["name"], "counters": {"units": {"value": 1}}}],
        }
        for each in devices
        for half in "ab"
    ]
    sets = [{"name": each["name"], "counters": {"units": {"value": 2}}} for each in devices]
    return {"devices": halves, "sharedCounters": sets}


def _cluster(title: str) -> Engine:
    engine = build_engine(SchedulerSettings(), clock=time.monotonic, seed=0, adopt_all=True)
    by_driver = {"cel": {"expression": f'device.driver == "{DRIVER}"'}}
    _add(
        engine,
        DEVICE_CLASS,
        "gpu",
        spec={"selectors": [by_driver], "extendedResourceName": EXTENDED},
    )
    for number in range(NODES):
        name = f"node-{number}"
        devices = [
            {
                "name": f"gpu-{n}",
                "attributes": {"uuid": {"string": f"{name}-{n}"}, "numa": {"int": n // 4}},
                "capacity": {"memory": {"value": "80Gi" if number % 2 else "24Gi"}},
            }
            for n in range(GPUS)
        ]
        pool = {"name": name, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool, **_slice_for(title, devices)}
        _add(engine, NODE, name, status={"allocatable": {"cpu": 64, "memory": "1Ti", "pods": 110}})
        _add(engine, RESOURCE_SLICE, name, spec=spec)
    return engine


def _milliseconds(title: str) -> list[float]:
    """For each pod: its decision, and taking in the written claim and the binding."""
    engine, times = _cluster(title), []
    for number in range(PODS):
        name = f"pod-{number}"
        requests: Body = {"cpu": 1, "memory": "1Gi"}
        spec: Body = {"containers": [{"resources": {"requests": requests}}]}
        if devices := WORKLOADS[title](number):
            _add(engine, RESOURCE_CLAIM, name, spec={"devices": devices})
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        else:
            requests[EXTENDED] = 1
        _add(engine, POD, name, spec=spec)
    for _ in range(PODS):
        started = time.process_time()
        decision = engine.decide()
        assert isinstance(decision, Bind), decision
        [placement] = decision.placements
        write_claims(engine, placement.pre_bind_writes, placement.pod)
        pod = placement.pod.pod
        engine.observe(POD, pod, replace(pod, spec=replace(pod.spec, node_name=placement.node)))
        times.append((time.process_time() - started) * 1000)
    return times


if __name__ == "__main__":
    print(f"{PODS} pods, {NODES} nodes of {GPUS} GPUs; milliseconds of CPU a pod")
    for title in WORKLOADS:
        first, *rest = _milliseconds(title)
        median, mean = statistics.median(rest), statistics.mean(rest)
        print(f"{title:30} first {first:5.0f}, then median {median:.2f}, mean {mean:.2f}")
