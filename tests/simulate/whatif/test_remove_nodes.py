import pytest

from tests.simulate.inputs import node, owned_by, pod, workload
from tests.simulate.whatif.support import budget, checked, last_resort, shown, timed, written
from tests.support import storage
from tests.support.builders import spread

OWNED = owned_by("ReplicaSet", "r")
ZONE = "topology.kubernetes.io/zone"


@pytest.mark.parametrize("choice", ["a", "rack=1"])
def test_what_becomes_of_each_pod(choice, tmp_path):
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    objects = [
        node("a", "9", {"rack": "1"}),
        node("b"),
        pod("fits", OWNED | {"labels": {"app": "web"}}, cpu="3", nodeName="a", **tolerant),
        pod("big", OWNED, cpu="5", nodeName="a"),
        pod("bare", nodeName="a"),
        pod("daemon", owned_by("DaemonSet", "d"), nodeName="a"),
        pod("static", owned_by("Node", "a"), nodeName="a"),
        budget(maxUnavailable=0),
    ]
    status, result = checked(objects, "--remove-nodes", choice)
    assert result["removal"] == {
        "nodes": ["a"],
        "moved": {"default/fits": {"from": "a", "to": "b"}},
        "noLongerFit": {"default/big": "a"},
        "lost": {"default/bare": "a"},
        "notReplaced": {},
        "goneWithNode": {"default/daemon": "a", "default/static": "a"},
    }
    assert (status, list(result["unschedulable"])) == (3, ["default/big"])
    assert result["unschedulable"]["default/big"].startswith("0/1 nodes")
    assert result["metrics"]["utilisation"]["cpu"] == 3 / 4
    for text in shown(objects, tmp_path, "--remove-nodes", choice):
        assert "Removed 1 node: 1 pod moved, 1 found no room, 1 lost" in text
        assert "Lost: default/bare." in text


@pytest.mark.parametrize(("flag", "status"), [("--drain", 3), ("--remove-nodes", 0)])
def test_a_removed_zone_no_longer_counts_for_spreading(flag, status):
    pods = {"topologySpreadConstraints": [spread(ZONE, {"app": "web"})]}
    objects = [node(name, labels={ZONE: name}) for name in "abc"]
    objects.append(workload("Deployment", "web", pods, replicas=3))
    assert checked(objects, flag, f"{ZONE}=a")[0] == status


def test_a_local_volume_strands_its_pod():
    kept = {"metadata": {"name": "v"}, "spec": storage.claim_spec("local")}
    objects = [storage.storage_class("local"), node("a"), last_resort("b")]
    objects.append(workload("StatefulSet", "db", volumeClaimTemplates=[kept]))
    _, result = checked(objects, "--remove-nodes=a")
    assert result["removal"]["noLongerFit"] == {"default/db-0": "a"}


@pytest.mark.parametrize("replay", [[], ["--replay"]])
def test_no_daemon_waits_for_a_node_that_is_gone(replay, tmp_path):
    later = written(tmp_path / "later.json", timed(workload("DaemonSet", "later"), "1m"))
    objects = [node("a", "1"), node("b"), workload("DaemonSet", "large", {"cpu": "2"})]
    status, result = checked(objects, "--remove-nodes=a", f"--add={later}", *replay)
    assert (status, list(result["placements"].values())) == (0, ["b", "b"])


def test_a_loss_uses_up_the_budget_of_a_later_drain():
    pods = [pod(on, OWNED | {"labels": {"app": "web"}}, cpu="4", nodeName=on) for on in "ab"]
    objects = [node("a"), node("b"), *pods, budget(maxUnavailable=1)]
    _, result = checked(objects, "--remove-nodes=a", "--drain=a,b")
    assert result["removal"]["noLongerFit"] == {"default/a": "a"}
    assert (result["drain"]["nodes"], list(result["drain"]["blocked"])) == (["b"], ["default/b"])


def test_it_combines_with_the_other_questions(tmp_path):
    extra = written(tmp_path / "extra.json", timed(pod("extra", cpu="1"), "1m", "1m"))
    objects = [node("a", labels={"rack": "1"}), node("b"), pod("p", OWNED, cpu="1", nodeName="a")]
    options = ["--add-nodes=a=1", "--remove-nodes=rack=1", "--drain=b", "--replay"]
    status, result = checked(objects, *options, f"--add={extra}", f"--how-many={extra}")
    assert (status, result["drain"]["moved"]) == (0, {})
    assert result["placements"] == {"default/extra": "a-new-1", "default/p": "a-new-1"}
    assert result["howMany"]["nodes"] == {"a-new-1": 3}


def test_every_node_may_go(tmp_path):
    objects = [node("a"), timed(pod("p", OWNED), runs="1m")]
    for text in shown(objects, tmp_path, "--remove-nodes=a", "--replay"):
        assert "no nodes available" in text
