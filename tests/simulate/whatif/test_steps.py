"""The array work over time, against a count made second by second."""

import random

import numpy as np
import pytest

from moorage.simulate.measures import steps
from moorage.simulate.measures.stays import Stays
from tests.simulate.inputs import owned_by
from tests.simulate.whatif.support import ask, gpu_node, gpu_pod, timed

SECONDS, STEPS = 60, 6


def random_stays(seed):
    dice, pods = random.Random(seed), []
    for n in range(30):
        made = gpu_pod(f"p{n}", dice.randint(0, 5), dice.randint(1, 4), priority=dice.randrange(2))
        made["metadata"] |= {"namespace": dice.choice("abcd"), **owned_by("ReplicaSet", "r")}
        pods.append(timed(made, f"{dice.randrange(50)}s", f"{dice.randrange(25)}s"))
    outcome = ask([*(gpu_node(name, 4) for name in "xyz"), *pods], replay=True, until=SECONDS)
    stays = Stays(
        outcome.history, outcome.nodes, np.array([True, False, True]), outcome.measures.tenancy
    )
    for times in (stays.arrived, stays.started, stays.ended):
        times.round(out=times)
    return stays


def readings_at(stays, time):
    present = (stays.arrived <= time) & (time < stays.ended)
    runs = present & (stays.started <= time)
    holds = runs & stays.in_use[stays.rows]
    asks = holds | (present & ~runs)
    owners = range(len(stays.tenants))
    held, asked = (
        np.array(
            [
                (stays.sizes[own & (stays.owners == t)].sum(0) * stays.per_unit)[:-1].max()
                for t in owners
            ]
        )
        for own in (holds, asks)
    )
    stranded = sum(
        free[column] * steps.share_that_misses(free, *mix)
        for free in (stays.allocatable - stays.requested_at(time))[stays.in_use]
        for column, mix in stays.gpu_mixes.items()
    )
    fair = steps.fair_split(held.sum(), asked, stays.weights)
    return stays.sizes[holds].sum(0), stays.sizes[asks].sum(0), [stranded], held, asked, fair


@pytest.mark.parametrize("at_once", [1, 7, 256])
@pytest.mark.parametrize("seed", range(4))
def test_the_means_are_those_of_each_second(monkeypatch, seed, at_once):
    monkeypatch.setattr(steps, "_MOMENTS_AT_ONCE", at_once)
    stays = random_stays(seed)
    found = steps.over_time(stays, SECONDS, STEPS)
    by_second = [readings_at(stays, second) for second in range(SECONDS)]
    for means, readings in zip(found[:-1], zip(*by_second, strict=True), strict=True):
        expected = np.reshape(readings, (STEPS, SECONDS // STEPS, -1)).mean(axis=1)
        assert expected.any()
        assert means == pytest.approx(expected, abs=1e-9)
    fullness = [(used * stays.per_unit)[:-1].sum() for used, *_ in by_second]
    assert found.busiest_at == np.argmax(fullness)
