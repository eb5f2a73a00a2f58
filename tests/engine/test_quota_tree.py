"""A quota's sums, and how a limit is said to be passed."""

import pytest

from moorage.engine.quotas.tree import Quota, Usage, exceeds, overrun


def charge(quota, cpu, releasing=0):
    for each in quota.path:
        each.add(Usage({"cpu": cpu}, {"cpu": releasing} if releasing else {}), 1)


@pytest.mark.parametrize(
    ("moved", "parent", "expected"),
    [
        pytest.param("leaf", "right", {"root": (7, 1), "left": (2, 0), "right": (5, 1)}, id="over"),
        pytest.param("leaf", "root", {"root": (7, 1), "left": (2, 0), "right": (1, 0)}, id="up"),
        pytest.param("leaf", "left", {"root": (7, 1), "left": (6, 1), "right": (1, 0)}, id="stays"),
        pytest.param("leaf", None, {"root": (3, 0), "left": (2, 0), "right": (1, 0)}, id="out"),
        pytest.param("left", "right", {"root": (7, 1), "left": (6, 1), "right": (7, 1)}, id="all"),
    ],
)
def test_usage_moves_with_a_quota(moved, parent, expected):
    tree = {name: Quota(name=name) for name in ("root", "left", "right", "leaf")}
    for name, above in (("left", "root"), ("right", "root"), ("leaf", "left")):
        tree[name].move_under(tree[above])
    charge(tree["leaf"], 4, releasing=1)
    charge(tree["left"], 2)
    charge(tree["right"], 1)
    tree[moved].move_under(tree.get(parent))
    sums = {name: tuple(each.get("cpu", 0) for each in q.sums()) for name, q in tree.items()}
    assert sums == expected | {"leaf": (4, 1)}


def test_a_path_leads_upwards_and_a_parent_that_is_left_keeps_nothing():
    root, middle, leaf = Quota(), Quota(), Quota()
    charge(leaf, 2, releasing=1)
    leaf.move_under(middle)
    middle.move_under(root)
    assert (leaf.path, root.staying) == ([leaf, middle, root], {"cpu": 1})
    leaf.move_under(None)
    assert (leaf.path, root.sums(), middle.sums()) == ([leaf], ({}, {}), ({}, {}))


@pytest.mark.parametrize(
    ("taken", "wanted", "limits", "text"),
    [
        pytest.param({"cpu": 1000}, {"cpu": 1000}, {"cpu": 2000}, "", id="up to the limit"),
        pytest.param({"cpu": 9000}, {"cpu": 1000}, {}, "", id="no limit"),
        pytest.param({"cpu": 9000}, {"pods": 1}, {"cpu": 1000}, "", id="not asked for"),
        ({"cpu": 1500}, {"cpu": 1000}, {"cpu": 2000}, "cpu: 1500m in use + 1 requested > 2"),
        ({"pods": -1}, {"pods": 1}, {"pods": 0}, "pods: 0 in use + 1 requested > 0"),
        (
            {},
            {"pods": 2, "memory": 2 << 30},
            {"pods": 1, "memory": 1 << 30},
            "pods: 0 in use + 2 requested > 1; memory: 0 in use + 2Gi requested > 1Gi",
        ),
    ],
)
def test_overrun(taken, wanted, limits, text):
    assert overrun(taken, wanted, limits) == text


@pytest.mark.parametrize(
    ("amounts", "limits", "expected"),
    [
        ({"cpu": 2}, {"cpu": 2}, False),
        ({"cpu": 3}, {"memory": 1}, False),
        ({"cpu": 1, "memory": 2}, {"cpu": 2, "memory": 1}, True),
        ({"cpu": 1}, {"cpu": 0}, True),
    ],
)
def test_exceeds(amounts, limits, expected):
    assert exceeds(amounts, limits) is expected
