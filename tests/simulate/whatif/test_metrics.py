import numpy as np
import pytest

from moorage.api.volcano import QUEUE_ANNOTATION
from moorage.files.wording import duration
from moorage.simulate.answers import Metrics, Waits
from moorage.simulate.measures.steps import fair_split
from moorage.simulate.measures.waits import waits_of
from tests.simulate.inputs import node, pod
from tests.simulate.whatif.support import GPU, ask, gpu_node, gpu_pod, timed
from tests.support.volcano import queue


@pytest.mark.parametrize(
    ("total", "asked", "weights", "fair"),
    [
        (6, [9, 9], [1, 2], [2, 4]),
        (6, [9, 1, 9], [1, 1, 1], [2.5, 1, 2.5]),
        (6, [9, 1], [1, 9], [5, 1]),
        (3, [1, 2], [5, 1], [1, 2]),
        (0, [1, 0], [1, 1], [0, 0]),
        (0, [], [], []),
    ],
)
def test_fair_split(total, asked, weights, fair):
    assert fair_split(total, np.array(asked, float), np.array(weights, float)).tolist() == fair


def test_percentiles_are_by_nearest_rank():
    assert waits_of(range(20, 0, -1)) == Waits(mean=10.5, median=10, p95=19, longest=20)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.4, "0s"), (59.6, "1m"), (90, "1m30s"), (3601, "1h"), (93600, "1d2h")]
)
def test_duration(seconds, text):
    assert duration(seconds) == text


def test_gpus_are_stranded_for_the_pods_that_cannot_use_them():
    objects = [
        *(gpu_node(name, 4) for name in ("no-cpu", "split", "free")),
        gpu_pod("hog", 1, cpu="8", nodeName="no-cpu"),
        *(gpu_pod(name, 1, nodeName="split") for name in "ab"),
        gpu_pod("whole", 4, schedulingGates=[{"name": "g"}]),
    ]
    metrics = ask(objects).answers.metrics
    assert metrics.stranded_gpus == 3 * (4 / 4) + 2 * (2 / 4)
    assert metrics.utilisation[GPU] == 3 / 12


def tenant(name, placed, waiting, in_queue=False):
    metadata = {"annotations": {QUEUE_ANNOTATION: name}} if in_queue else {"namespace": name}
    nodes = ["n"] * placed + [""] * waiting
    return [pod(f"{name}{n}", metadata, cpu="1", nodeName=on) for n, on in enumerate(nodes)]


@pytest.mark.parametrize(
    ("objects", "fairness"),
    [
        ([*tenant("a", 2, 2), *tenant("b", 2, 5)], 1),
        ([*tenant("a", 4, 0), *tenant("b", 0, 4)], 0.5),
        ([*tenant("a", 3, 5), *tenant("b", 1, 0)], 1),
        ([*tenant("a", 3, 5), *tenant("b", 1, 5)], 0.8),
        ([queue("a", 3), queue("b"), *tenant("a", 3, 5, True), *tenant("b", 1, 5, True)], 1),
        (tenant("a", 1, 0), None),
    ],
)
def test_fairness(objects, fairness):
    assert ask([node("n"), *objects]).answers.metrics.fairness == fairness


def test_shares_are_followed_over_time():
    first = timed(pod("p", {"namespace": "a"}, cpu="4"), runs="30s")
    second = timed(pod("p", {"namespace": "b"}, cpu="2"), "10s", "90s")
    measures = ask([node("n"), first, second], replay=True).measures
    assert measures.tenants == ["a", "b"]
    assert measures.held[[0, 29, 30, 119]].tolist() == [[1, 0], [1, 0], [0, 0.5], [0, 0.5]]
    assert measures.asked[[9, 10]].tolist() == [[1, 0], [1, 0.5]]
    assert measures.fair[10].tolist() == [0.5, 0.5]
    cpu = {moment: amounts[0, 0] for moment, amounts in measures.requested.items()}
    assert cpu == {"busiest": 4000, "mean": 2500, "end": 0}


@pytest.mark.parametrize("replay", [False, True])
def test_an_input_without_nodes_or_without_pods_has_metrics(replay):
    none = {"cpu": 0, "memory": 0}
    idle = Metrics(none, None, None, None, 0, 0, 0, *((none, 0) if replay else (None, None)))
    assert ask([node("n")], replay=replay).answers.metrics == idle
    pods = [timed(pod("p", cpu="1"), "1m"), pod("q", nodeName="absent")]
    assert ask(pods, replay=replay).answers.metrics.utilisation == {}
