import json

import msgspec
import pytest

from moorage.config.model import Configuration
from moorage.explain.subject import Subject
from moorage.files.documents import read_documents
from moorage.simulate.explaining import explain_simulated
from moorage.simulate.findings import Findings
from tests.explain.support import fixes, why
from tests.explain.test_properties import state
from tests.support.builders import gang, node, pod
from tests.support.moves import fixed, replica, scattered
from tests.support.volcano import JobWorld, helm
from tests.support.world import World


def test_a_move_is_offered_after_the_edits_and_asking_changes_nothing():
    world = JobWorld(*scattered(replica("x", 1, "a")), pod("big", "8"), conf=helm())
    before = state(world.engine)
    found = why(world, "big")
    assert state(world.engine) == before
    assert (found.outcome, found.victims) == ("waits", [])
    change = {"type": "move", "key": "default/x", "value": "b"}
    assert msgspec.to_builtins(found.fixes[-1]) == {
        "message": "fits on a if default/x moves to b",
        "node": "a",
        "changes": [change | {"description": "default/x moves to b"}],
    }


def test_a_gangs_many_moves_are_counted_and_cut_off():
    nodes = [node(f"n{n}", "8") for n in range(15)]
    pods = [replica(f"r{n}", "1", f"n{n % 15}") for n in range(105)]
    spare = [each for n in range(20) for each in (node(f"s{n}", "8"), fixed(f"f{n}", 1, f"s{n}"))]
    found = why(World(*nodes, *pods, *spare, *gang("g", 15, "8")), "g")
    assert fixes(found)[-1].startswith("fits if default/r")
    assert fixes(found)[-1].endswith(" and 102 more pod(s) move")
    assert len(found.fixes[-1].changes) == 100


@pytest.mark.parametrize(("reason", "count"), [("NotServed", 1), ("Forbidden", 0)])
def test_no_move_is_offered_if_a_snapshots_taker_could_not_list_budgets(tmp_path, reason, count):
    items = [*scattered(replica("x", 1, "a")), pod("big", "8")]
    snapshot = {
        "apiVersion": "moorage/v1",
        "kind": "Snapshot",
        "version": 1,
        "takenAt": "2026-01-31T09:00:00Z",
        "missing": [{"resource": "poddisruptionbudgets.policy", "reason": reason}],
        "lists": [
            {"apiVersion": "v1", "kind": kind, "items": [m for m in items if m["kind"] == kind]}
            for kind in ("Node", "Pod")
        ],
    }
    (path := tmp_path / "snapshot.json").write_text(json.dumps(snapshot))
    documents = list(read_documents([path], pytest.fail))
    configuration = Configuration("moorage/v1", "Configuration")
    found = explain_simulated(documents, configuration, Findings(), Subject("default/big", False))
    assert sum("moves to" in message for message in fixes(found)) == count
