"""The examples, tried as their users would, and so `moorage.testing` too."""

from datetime import UTC, datetime

import pytest

from moorage.errors import UserError
from moorage.testing import gang, node, place, pod
from tests.custom.support import EXAMPLES, PRICE

WINDOW = "2030-05-01T02:00:00Z/2030-05-01T04:00:00Z"


def test_cheapest_goes_by_the_price_of_a_core():
    nodes = [
        node("small", "4", labels={PRICE: "0.4"}),
        node("large", "16", labels={PRICE: "0.8"}),
        node("unpriced", "4"),
    ]
    result = place(EXAMPLES / "cheapest.py", *nodes, pod("p", "1", namespace="shop"))
    assert result.scores == {"shop/p": {"large": 100, "small": 75, "unpriced": 0}}
    assert result.placements == {"shop/p": "large"}


@pytest.mark.parametrize(
    ("window", "hour", "minutes", "args", "refusal"),
    [
        (WINDOW, 0, None, {}, ""),
        (WINDOW, 0, "120", {}, ""),
        (WINDOW, 0, "121", {}, "had maintenance due"),
        (WINDOW, 0, None, {"defaultMinutes": 180}, "had maintenance due"),
        (WINDOW, 3, "1", {}, "had maintenance due"),
        (WINDOW, 4, "999", {}, ""),
        ("soon", 0, None, {}, "unreadable maintenance window"),
        (WINDOW.replace("Z", ""), 0, None, {}, "no time zone"),
        (WINDOW, 0, "long", {}, 'plugin "maintenance": its filter hook failed on the node n'),
    ],
)
def test_maintenance(window, hour, minutes, args, refusal):
    result = place(
        EXAMPLES / "maintenance.py",
        node("n", annotations={"example.com/maintenance": window}),
        pod("p", annotations=minutes and {"example.com/run-minutes": minutes}),
        args=args,
        now=datetime(2030, 5, 1, hour, tzinfo=UTC),
    )
    assert refusal in result.refusals.get("p", "")
    assert result.placements == ({} if refusal else {"p": "n"})


FETCHING = """
@policy.fetch()
def load(): return {"a"}
@policy.filter(reads=[])
def allow(pod, node, data): return node.name in data
"""


def test_data_stands_in_for_the_fetch_and_a_gang_stays_whole(folder):
    file, cluster = f"{folder(mine=FETCHING)}/mine.py", [node("a"), node("b", "1")]
    assert place(file, *cluster, *gang("g", 2, "1")).placements == {"g-0": "a", "g-1": "a"}
    result = place(file, *cluster, *gang("g", 2, "1"), pod("p", "1"), data={"b"})
    assert (result.placements, set(result.refusals)) == ({"p": "b"}, {"g-0", "g-1"})


def test_evictions_are_shown(folder):
    text = '@policy.may_evict()\ndef f(pod, victim): return victim.name != "x"'
    full = [pod("x", "2", nodeName="n"), pod("y", "2", nodeName="n")]
    urgent = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "urgent"},
        "value": 9,
    }
    comer = pod("p", "2", priorityClassName="urgent")
    assert place(f"{folder(mine=text)}/mine.py", node("n"), urgent, *full, comer).evicted == ["y"]


def test_a_pod_for_volcano_meets_the_job_hooks(folder):
    text = """
        class Settings(policy.Args):
            why: str
        @policy.job_hook("valid")
        def f(job, args): return args.why
    """
    waiting = pod("p", "1", schedulerName="volcano")
    result = place(f"{folder(mine=text)}/mine.py", node("n"), waiting, args={"why": "not today"})
    assert 'plugin "mine": not today' in result.refusals["p"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent.py", {}, "it is no plugin"),
        ("", {}, "it is no plugin"),
        ("pricing.py", {}, "it places no pods"),
        ("maintenance.py", {"now": datetime(2030, 1, 1)}, "give it a time zone"),
        ("maintenance.py", {"args": {"default_minutes": 1}}, 'did you mean "defaultMinutes"'),
    ],
)
def test_a_mistake_in_a_test_is_explained(name, options, message):
    with pytest.raises(UserError, match=message):
        place(EXAMPLES / name, node("n"), **options)
