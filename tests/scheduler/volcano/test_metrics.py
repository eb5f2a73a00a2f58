"""What the Grafana dashboards of Volcano's chart ask of the scheduler, at 1.9 and at 1.15."""

from tests.support.builders import GPU, node
from tests.support.live import running
from tests.support.volcano import helm, job, queue
from tests.support.volcano_live import live_jobs
from tests.support.waiting import eventually

QUERIED = {
    "action_scheduling_latency_milliseconds_bucket": "le action",
    "plugin_scheduling_latency_milliseconds_bucket": "le plugin OnSession",
    "e2e_scheduling_latency_milliseconds_bucket": "le",
    "e2e_job_scheduling_latency_milliseconds_bucket": "le",
    "e2e_job_scheduling_duration": "job_name job_namespace queue",
    "total_preemption_attempts": "",
    "pod_preemption_victims": "",
    "queue_share": "queue_name",
}
UNITS = ("milli_cpu", "memory_bytes", "scalar_resources")
GI = 2**30


async def test_the_dashboards_find_their_metrics(sandbox):
    limits = {"deserved": {"cpu": "3", GPU: "3"}, "capability": {"cpu": "9", GPU: "2"}}
    pods = {"memory": "1Gi", "more": {GPU: 1}}
    async with live_jobs(sandbox) as live:
        await live.create(node("n", more={GPU: "4"}), queue("q", **limits), queue("idle"))
        await live.create(*job("j", 3, 1, queue="q", pods=pods))
        settings = {"conf": helm(shares="capacity")}
        async with running(live.kubeconfig, profiles=[], volcano=settings) as scheduler:
            registry = scheduler.manager.registry

            def all_there():
                samples = (each for family in registry.collect() for each in family.samples)
                found = {each.name: set(each.labels) for each in samples}
                for name, labels in QUERIED.items():
                    assert found.get(f"volcano_{name}") == set(labels.split()), name
                return amounts("allocated")[0] == 2000

            def amounts(name, of="q"):
                labels = [{}, {}, {"resource": GPU}]
                return [
                    registry.get_sample_value(
                        f"volcano_queue_{name}_{unit}", {"queue_name": of} | more
                    )
                    for unit, more in zip(UNITS, labels, strict=True)
                ]

            await eventually(all_there)
            assert amounts("allocated") == [2000, 2 * GI, 2000]
            assert amounts("request") == [3000, 3 * GI, 3000]
            assert amounts("deserved") == [3000, 0, 2000]
            assert amounts("capacity") == [9000, None, 2000]
            assert amounts("real_capacity") == [4000, 8 * GI, 2000]
            assert amounts("allocated", "idle") == [0, 0, 0]
            assert registry.get_sample_value("volcano_queue_share", {"queue_name": "idle"}) == 1

            await live.create(
                queue("small", deserved={"cpu": "500m"}), *job("small", 1, queue="small")
            )
            await live.create(
                queue("large", deserved={"cpu": "4"}), *job("large", 1, queue="large")
            )
            for name, figures in {"small": [2, 1], "large": [0.25, 0]}.items():
                await live.node_of(f"{name}-t-0")
                found = [
                    registry.get_sample_value(f"volcano_queue_{each}", {"queue_name": name})
                    for each in ("share", "overused")
                ]
                assert found == figures
