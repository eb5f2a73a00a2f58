"""`explain` says why a quota gets a waiting job no room."""

import pytest

from tests.engine.reservations.support import HOUR, at
from tests.explain.support import why
from tests.plugins.queues.support import QueueWorld, gpu_nodes, gpu_pods, placed, team
from tests.support.builders import GPU, gang


def notes(queues, waiting, name):
    held = [placed(f"held-{n}", "b", f"n{n}", 8, kind=None) for n in range(2)]
    world = QueueWorld(*gpu_nodes(2), *held, *waiting, queues=queues)
    return why(world, name).notes


@pytest.mark.parametrize(
    "waiting",
    [(gpu_pods("a", 1, 8), "a/a-0"), (gang("g", 2, namespace="a", more={GPU: "4"}), "a/g")],
    ids=["pod", "gang"],
)
@pytest.mark.parametrize(
    ("queues", "note"),
    [
        ([team("a", 8), team("b", 8)], None),
        ([team("a", limit={GPU: 4}), team("b", 8)], None),
        ([team("a"), team("b")], None),
        ([team("a"), team("b", 8)], "queue a has no quota for what it requests"),
        ([team("a", 4), team("b", 8)], f"queue a beyond its quota of {GPU}, so"),
        ([team("a", {GPU: 8, "pods": 0}), team("b", 8)], "queue a beyond its quota of pods, so"),
        ([team("a", 8), team("b", 16)], "no queue that it could take from is beyond its own"),
        (
            [team("a", 8), team("b", 8, minRuntime="1h")],
            f"minRuntime protects pods of queue b, the first until {at(HOUR)}",
        ),
    ],
)
def test_a_note_names_the_cause(queues, note, waiting):
    assert [note in each for each in notes(queues, *waiting)] == [True] * bool(note)
