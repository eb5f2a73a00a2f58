"""A gang that has lost a member starts again in another rack."""

import pytest

from moorage.api.gang_topology import REQUIRED_ANNOTATION
from moorage.api.job import JOB
from moorage.api.node import NODE
from tests.support.builders import gang, member, node, owned, pod
from tests.support.live import running
from tests.support.waiting import eventually


def rack(name):
    return [node(f"{name}{n}", "1", labels={"rack": name}) for n in range(3)]


@pytest.mark.parametrize("outlasts", [True, False])
async def test_it_is_restarted_only_if_its_job_would_outlast_that(live, proxy, outlasts):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "c"}]}}
    spec = {"template": template, "backoffLimit": 2 if outlasts else 0}
    await live.client.create(JOB, {"metadata": {"name": "owner"}, "spec": spec}, live.namespace)
    group, first, *others = gang("job", 3, "1", group={"scheduleTimeoutSeconds": 1})
    group["metadata"]["annotations"] = {REQUIRED_ANNOTATION: "rack"}
    await live.create(*rack("x"), group, owned(first, "Launcher"), *map(owned, others))
    queues = [{"name": "team", "namespaces": [live.namespace]}]
    async with running(proxy.kubeconfig, queues=queues) as scheduler:
        await live.count(live.bound, 3)
        await live.client.delete(NODE, lost := await live.node_of("job-2"))
        await eventually(lambda: scheduler.engine.cluster.node_row(lost) is None)
        await live.remove("job-2")
        await live.create(*rack("y"), owned(member("job", "spare", "1")))
        await eventually(lambda: proxy.seen("GET", "/jobs/owner"))
        await eventually(lambda: not scheduler.engine.state.deleting)
        assert await live.leaving() == ({"job-0", "job-1"} if outlasts else set())
        await live.create(pod("other", "1"))
        if not outlasts:
            assert (await live.node_of("other"))[0] == "y"
            return
        await live.event("job-0", "GangRestarted")
        await live.refusal("other", "Insufficient cpu")
        await live.create(*(owned(member("job", f"new-{n}", "1")) for n in range(2)))
        assert {(await live.node_of(name))[0] for name in ("spare", "new-0", "new-1")} == {"y"}
