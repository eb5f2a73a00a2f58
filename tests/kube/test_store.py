import json
import random
import sys

from moorage.api.decode import decode
from moorage.api.node import Node
from moorage.api.pod import Pod
from moorage.kube.store import Store


def pod(name, owner="web", image="app:1", label="a", claim="data", ready=True):
    document = {
        "metadata": {
            "name": name,
            "uid": f"uid-{name}",
            "labels": {"tier": label},
            "ownerReferences": [{"uid": owner}] if owner else [],
        },
        "spec": {
            "containers": [{"name": "main", "image": image}],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": claim}},
                {"name": f"token-{name}"},
            ],
        },
        "status": {"containerStatuses": [{"name": "main", "ready": ready}]},
    }
    return decode(json.dumps(document).encode(), Pod)


def test_pods_of_one_owner_hold_their_equal_parts_once():
    store, first, second = Store(), pod("a"), pod("b")
    for each in (first, pod("between", owner="db", image="db:1"), second):
        store.put(each, None)
    assert second.metadata.labels is first.metadata.labels
    assert second.spec.containers is first.spec.containers
    assert second.spec.volumes[0] is first.spec.volumes[0]
    assert second.status.container_statuses is first.status.container_statuses


def test_a_nodes_heartbeat_brings_no_second_copy_of_its_images():
    text = b'{"metadata": {"name": "n"}, "status": {"images": [{"names": ["app:1"]}]}}'
    store, old, new = Store(), decode(text, Node), decode(text, Node)
    store.put(old, None)
    store.put(new, None)
    assert new.status.images is old.status.images


def test_sharing_changes_no_value_and_keeps_nothing_that_has_left():
    chance, store, expected, made = random.Random(1), Store(), {}, []
    for _ in range(500):
        name = chance.choice("abcde")
        if chance.random() < 0.2:
            store.remove(name)
            expected.pop(name, None)
        else:
            choices = (["web", "db", ""], ["app:1", "app:2"], "ab", "xy", [True, False])
            traits = [chance.choice(each) for each in choices]
            made.append(pod(name, *traits))
            store.put(made[-1], None)
            expected[name] = pod(name, *traits)
        assert store.objects == expected
    for name in expected:
        store.remove(name)
    made.append(pod("never-stored"))
    assert len({sys.getrefcount(each) for each in made}) == 1
