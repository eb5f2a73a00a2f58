"""How soon one cycle may follow another, on a virtual clock that admission moves on."""

import pytest

from tests.support.builders import node
from tests.support.volcano import JobWorld, job

COST = 0.03


@pytest.fixture
def world(monkeypatch):
    world = JobWorld(node("a", "64"))

    def slow_permit(_):
        world.now += COST
        return True

    monkeypatch.setattr(world.plugin("proportion"), "enqueueable", slow_permit)
    world.wait(60)
    return world


def admit_then_place(world, name):
    """The time from the admission of a group to the placing of the pods that follow it."""
    group, *pods = job(name, 2, minResources={"cpu": "2"})
    world.apply(group)
    world.decisions()
    assert world.job(name).phase == "Inqueue"
    admitted = world.now
    world.apply(*pods)
    assert world.placed()[name] == 2
    return world.now - admitted


def test_a_gang_at_an_idle_scheduler_waits_for_no_timer(world):
    assert admit_then_place(world, "only") == 0


def test_a_stream_of_admissions_still_takes_about_a_tenth_of_the_time(world):
    started = world.now
    for number in range(30):
        admit_then_place(world, f"j{number}")
    assert 30 * COST / (world.now - started) < 0.12
