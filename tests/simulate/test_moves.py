"""Under queues, a moved pod comes back on the node that was booked for it."""

import pytest

from tests.simulate.inputs import owned_by
from tests.simulate.traces.support import gpu_nodes, replay, times
from tests.simulate.whatif.support import GPU, ask, gpu_pod

ONE_QUEUE = {"queues": [{"name": "all", "namespaces": ["default"]}]}


def replica_on(node):
    made = gpu_pod(f"web-{node}", 1, nodeName=node)
    made["metadata"] |= owned_by("ReplicaSet", "web")
    return made


@pytest.mark.parametrize(("nodes", "jobs"), [(8, 1), (24, 12)], ids=["one", "beyond the rate"])
def test_jobs_of_a_whole_node_start_among_scattered_replicas(nodes, jobs):
    replicas = [replica_on(f"n8-{n}") for n in range(nodes)]
    waiting = [gpu_pod(f"train-{n}", 8) for n in range(jobs)]
    outcome = ask([*gpu_nodes(nodes), *replicas, *waiting], ONE_QUEUE)
    assert not outcome.unschedulable
    assert len(outcome.evictions) == jobs
    for each in outcome.evictions:
        assert outcome.placements[each.pod] == each.moved_to
        assert outcome.placements[each.preemptor] == each.node


def test_a_moved_job_of_a_history_starts_again_and_its_first_run_is_lost():
    quotas = {"lender": 15, "borrower": 0}
    queues = [{"name": n, "namespaces": [n], "quota": {GPU: q}} for n, q in quotas.items()]
    text = """name,team,submitted,duration,gpus
own,lender,0,9000,7
brief,lender,1,600,1
small,borrower,2,9000,1
whole,lender,3602,60,8"""
    outcome = replay(text, gpu_nodes(2), {"queues": queues})
    assert [(each.pod, bool(each.moved_to)) for each in outcome.evictions] == [
        ("borrower/small-0", True)
    ]
    assert times(outcome)["whole"] == (3602, 3602, 3662)
    assert times(outcome)["small"] == (2, 3602, 12602)
    assert outcome.answers.metrics.hours.lost == pytest.approx(1, abs=0.01)
