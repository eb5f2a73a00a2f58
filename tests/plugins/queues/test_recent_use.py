"""Spare room goes to whoever has had least lately."""

import random

import pytest

from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.recent_use import RecentUse
from tests.engine.reservations.support import HOUR
from tests.plugins.queues.support import QueueWorld, gpu_nodes, gpu_pods, team
from tests.support.builders import GPU

DAY = 24 * HOUR


def hours_of_each(world, teams, start, end, *, backlog=24):
    """Each team always has a backlog of 1-GPU jobs, which run for up to two hours."""
    draw, had = random.Random(start), dict.fromkeys(teams, 0)
    ends = world.__dict__.setdefault("ends", {})
    for now in range(start, end, HOUR // 2):
        world.now = now
        for key in [key for key, time in ends.items() if time <= now]:
            del ends[key]
            if ("Pod", key) in world.manifests:  # or it was evicted
                world.delete("Pod", key)
        for name in teams:
            waiting = sum(p.shape.namespace == name for p in world.engine.view.pending_pods())
            world.apply(*gpu_pods(name, backlog - waiting, prefix=f"-{now}"))
        for name, gpus in world.gpus().items():
            had[name] += gpus / 2
        for pod in world.bound():
            ends.setdefault(f"{pod[0]}/{pod}", now + draw.randint(1, 4) * HOUR // 2)
    return had


def after_six_days_of(queues, **settings):
    world = QueueWorld(*gpu_nodes(1), *gpu_pods("a", 8, prefix="-old"), queues=queues, **settings)
    world.until(6 * DAY - 12 * HOUR)
    world.end(*(f"a/a-old-{n}" for n in range(8)))
    # Its backlog is then old enough to reserve.
    hours_of_each(world, "a", 6 * DAY - 12 * HOUR, 6 * DAY, backlog=60)
    return hours_of_each(world, "ab", 6 * DAY, 6 * DAY + 12 * HOUR)


def test_after_one_team_has_had_the_cluster_an_equal_one_gets_most_of_it():
    had = after_six_days_of([team("a"), team("b")])
    assert had["b"] >= 2 / 3 * 8 * 12
    assert sum(had.values()) == 8 * 12


def test_a_quota_is_honoured_whatever_the_history():
    assert after_six_days_of([team("a", 3), team("b", 3)])["a"] >= 3 * 12


def test_with_a_short_half_life_the_past_is_soon_forgotten():
    had = after_six_days_of([team("a"), team("b")], usageHalfLife="1h")
    assert 0.3 < had["b"] / (8 * 12) < 0.7


def test_use_beyond_the_quota_is_integrated_and_halves_in_a_week():
    world = QueueWorld(*gpu_nodes(1), *gpu_pods("a", 5), queues=[team("a", 3)])
    ledger = world.cluster.index(QueueLedger)
    world.until(HOUR)
    world.end("a/a-0", "a/a-1")

    def gpu_hours():
        return ledger.recent.of(ledger.tree.queues["a"], world.cluster.now())[GPU] / HOUR

    assert gpu_hours() == pytest.approx(2, rel=0.01)
    world.until(HOUR + 7 * DAY)
    assert gpu_hours() == pytest.approx(1, rel=0.01)


def counting(*, borrowed, start, hours):
    """The ledger of a process that has watched team a borrow so many GPUs."""
    world = QueueWorld(*gpu_nodes(1), queues=[team("a")])
    ledger = world.cluster.index(QueueLedger)
    world.now = start * HOUR
    ledger.recent = RecentUse(1e12)
    world.submit(*gpu_pods("a", borrowed, nodeName="n0"))
    ledger.refresh()
    world.now += hours * HOUR
    return ledger


@pytest.mark.parametrize(
    ("start", "hours", "gpu_hours"),
    [
        pytest.param(10, 0, 20, id="a restart"),
        pytest.param(1000, 0, 20, id="after a long stop"),
        pytest.param(10, 5, 30, id="read late"),
        pytest.param(4, 6, 20, id="a standby"),
        pytest.param(1, 29, 58, id="a standby whose leader could not write"),
    ],
)
def test_stored_use_is_joined_to_what_a_process_has_counted_itself(start, hours, gpu_hours):
    stored = counting(borrowed=2, start=0, hours=10).to_store()
    stored.queues["removed"] = {GPU: 5}
    ledger = counting(borrowed=2, start=start, hours=hours)
    ledger.restore(stored)
    joined = ledger.to_store().queues
    assert joined["a"][GPU] / HOUR == pytest.approx(gpu_hours, rel=0.001)
    assert joined["removed"][GPU] == pytest.approx(5, rel=0.001)
