"""How many more nodes it takes."""

import pytest

from moorage.simulate.outcome import Outcome
from moorage.simulate.whatif.how_many_nodes import MOST_NODES, Shortfall, fewest_nodes, search
from moorage.simulate.whatif.questions import parse_questions
from tests.simulate.command import run
from tests.simulate.inputs import node, pod, workload
from tests.simulate.whatif.support import (
    ask,
    checked,
    configuration,
    gang,
    gpu_node,
    timed,
    written,
)

SHORT = Shortfall("short", is_final=False)


def needed(objects, *options):
    status, result = checked(objects, "--how-many-nodes=n", *options)
    answer = result["howManyNodes"]
    assert status == (3 if answer["count"] is None else 0)
    assert len(result["addedNodes"]) == (answer["count"] or 0)
    return answer


def replicas(count, cpu="1", **spec):
    return workload("Deployment", "web", {"cpu": cpu, **spec}, replicas=count)


@pytest.mark.parametrize("first", [0, 5])
def test_the_search_finds_every_count_in_few_runs(first):
    for enough in [*range(first, 70), MOST_NODES]:
        tried = []

        def shortfall(count, enough=enough, tried=tried):
            tried.append(count)
            return SHORT if count < enough else None

        assert search(shortfall, first) == (enough, None)
        assert len(tried) <= 2 * enough.bit_length() + 2
    assert search(lambda _: SHORT, first) == (MOST_NODES, SHORT)


def test_a_count_that_is_enough_only_by_the_luck_of_one_seed_is_raised():
    def simulate(questions, seed):
        is_short = questions.more_nodes[-1].count < (6 if seed == 2 else 3)
        outcome = Outcome([], {}, unschedulable={"a/p": "no room"} if is_short else {})
        outcome.history = waiting.history
        return outcome

    waiting = ask([node("n", "1"), replicas(20)])
    answer = fewest_nodes(simulate, parse_questions(how_many_nodes="n"), 0, ())
    assert (answer.count, answer.too_few) == (6, 5)


@pytest.mark.parametrize(
    ("objects", "count"),
    [
        ([replicas(1)], 0),
        ([replicas(6)], 5),
        (gang(7), 6),  # no new node is used until there are enough
        ([replicas(5, "500m"), workload("DaemonSet", "agent", {"cpu": "500m"})], 4),
        ([pod("low", cpu="1", nodeName="n"), pod("high", cpu="1", priority=9)], 1),
    ],
)
def test_everything_fits(objects, count):
    answer = needed([node("n", "1"), *objects])
    assert (answer["count"], answer["tooFew"]) == (count, count - 1 if count else None)


def test_it_combines_with_a_loss_of_nodes():
    assert (
        needed([node("n", "1"), node("big", "3"), replicas(4)], "--remove-nodes=big")["count"] == 3
    )


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([replicas(3, "2")], "Insufficient cpu"),
        ([replicas(1, nodeSelector={"a": "b"})], "selector"),
    ],
)
def test_it_says_why_no_number_would_do(objects, why):
    answer = needed([node("n", "1"), *objects])
    assert (answer["count"], answer["isAtLimit"]) == (None, False)
    assert why in answer["stoppedBy"]
    assert answer["tooFew"] <= 4


def jobs(count):
    return [timed(pod(f"p{n}", cpu="1"), runs="1h") for n in range(count)]


@pytest.mark.parametrize(
    ("bound", "count"), [(None, 0), ("0s", 5), ("1h", 2), ("2h", 1), ("mean=20m", 3), ("5h", 0)]
)
def test_waits_stay_within_a_bound(bound, count):
    options = [f"--max-wait={bound}"] if bound else []
    assert needed([node("n", "1"), *jobs(6)], "--replay", *options)["count"] == count


def test_each_configuration_has_its_own_answer_and_no_nodes_lift_a_limit(tmp_path):
    queue = {"name": "q", "namespaces": ["default"], "limit": {"cpu": 2}}
    free = written(tmp_path / "free.json", configuration())
    limited = written(tmp_path / "limited.json", configuration(queues=[queue]))
    options = "--replay", "--how-many-nodes=n", "--max-wait=1m", "--config", free, "--config"
    text = run([node("n", "1"), *jobs(3)], *options, limited).stdout
    assert "free.json: 2 more nodes like n would keep the longest wait of jobs within 1m." in text
    assert "limited.json: No number of nodes like n would keep" in text
    assert "the longest wait is 1h; default/p2 was told: queue q is at its limit" in text


def test_a_historys_job_that_is_too_large_for_the_cluster_counts(tmp_path):
    (tmp_path / "jobs.csv").write_text("name,submitted,duration,gpus\nwide,0,1h,48\n")
    answer = needed([gpu_node("n", 8)], "-", str(tmp_path / "jobs.csv"), "--replay")
    assert answer["count"] == 5
    assert "no empty cluster could hold default/wide" in answer["stoppedBy"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--how-many-nodes=m", '--how-many-nodes: the input has no node "m"'),
        ("--how-many-nodes=n --max-wait=1h", "--max-wait needs both --replay and"),
        ("--how-many-nodes=n --replay --max-wait=soon", '--max-wait: "soon"'),
        ("--how-many-nodes=n --replay --max-wait=p96=1h", '--max-wait: "p96" is not known'),
        ("--how-many-nodes=n --config=a --config=b --report=r.html", "give one --config"),
    ],
)
def test_bad_options(options, error):
    assert error in str(run([node("n")], *options.split()).exception)
