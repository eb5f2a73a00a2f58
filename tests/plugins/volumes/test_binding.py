"""Which nodes a pod's claims allow, and what is promised when it is placed."""

import pytest

from moorage.api.storage import SELECTED_NODE
from moorage.engine.framework.status import PodError
from moorage.engine.placement.plan import Plan
from moorage.errors import UserError
from moorage.plugins.volumes.storage import Storage
from tests.support.builders import HOST, ZONE, node, pod
from tests.support.storage import (
    NO_PROVISIONER,
    RWX,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    named,
    on,
    reference,
    storage_class,
    user,
    volume,
)
from tests.support.world import World

NODES = [node("a", zone="east"), node("b", zone="east"), node("c", zone="west")]
CLASSES = [storage_class("local", NO_PROVISIONER), storage_class("cloud")]
UNSERVED = "node(s) didn't find available persistent volumes to bind"
GONE = {"deletionTimestamp": "2025-01-01T00:00:00Z"}


def cluster(*manifests, **options):
    return World(*NODES, *CLASSES, *manifests, **options)


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def place(world, manifest):
    world.apply(manifest)
    [placement] = world.decisions(bind=False)
    return placement


def destinations(placement):
    [work] = placement.pre_bind_writes
    return {c.metadata.name: to if isinstance(to, str) else to.key for c, to in work.claims}


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], 'persistentvolumeclaim "c" not found'),
        ([claim("c")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", "absent")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", "cloud", volumeName="v")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", "cloud", metadata=GONE)], 'persistentvolumeclaim "c" is being deleted'),
        ([claim("c", bound_to="v")], 'persistentvolume "v" not found'),
        (
            [claim("c", bound_to="v") | {"status": {"phase": "Lost"}}],
            'persistentvolumeclaim "c" bound to non-existent persistentvolume "v"',
        ),
    ],
)
def test_claims_that_rule_out_every_node(objects, message):
    world = cluster(*objects)
    assert world.fit(user("p", "c")).message() == f"0/3 nodes are available: {message}."
    world.profile.pre_filters = []
    fit = world.fit(user("p", "c"))
    assert not fit.feasible.any()
    assert not fit.resolvable().any()


def test_an_ephemeral_claim_must_exist_and_be_the_pods_own():
    world = cluster(pod("p", volumes=[ephemeral("data", "cloud")]))
    waiting = 'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-data"'
    assert waiting in world.settle()["p"]
    world.apply(claim("p-data", "cloud"))
    foreign = "PVC default/p-data was not created for pod default/p (pod is not owner)"
    assert foreign in world.settle()["p"]
    owners = [{"uid": "uid-default-p", "controller": True}]
    world.apply(claim("p-data", "cloud", metadata={"ownerReferences": owners}))
    assert world.settle()["p"] in {"a", "b", "c"}


@pytest.mark.parametrize(
    ("at", "expected"),
    [(None, "abc"), (on("b"), "b"), (on("east", key=ZONE), "ab"), (named("c"), "c"), (on("x"), "")],
)
def test_node_affinity_holds_for_bound_and_for_free_volumes(at, expected):
    world = cluster(*bound("old", at=at), volume("free", "local", at=at), claim("new", "local"))
    assert world.feasible(user("p", "old")) == set(expected)
    assert world.feasible(user("p", "new")) == set(expected)


def test_a_migrated_node_is_matched_by_its_drivers_zone_label():
    source = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
    driver_zone = {"topology.ebs.csi.aws.com/zone": "east"}
    world = World(
        node("old", zone="east"),
        node("new", labels=driver_zone),
        node("unmigrated", labels=driver_zone),
        csi_node("new", {}, migrated=["kubernetes.io/aws-ebs"]),
        *bound("c", at=on("east", key=ZONE), source=source),
    )
    assert world.feasible(user("p", "c")) == {"old", "new"}


@pytest.mark.parametrize(
    ("offer", "wish", "suits"),
    [
        (volume("v", "local"), {}, True),
        (volume("v", "local", "1023Mi"), {}, False),
        (volume("v", "local", "1e30"), {}, True),
        (volume("v", "other"), {}, False),
        (volume("v", "local"), {"mode": RWX}, False),
        (volume("v", "local", volumeMode="Block"), {}, False),
        (volume("v", "local", volumeMode="Block"), {"volumeMode": "Block"}, True),
        (volume("v", "local", volumeAttributesClassName="fast"), {}, False),
        (volume("v", "local"), {"selector": {"matchLabels": {"a": "b"}}}, False),
        (volume("v", "local", labels={"a": "b"}), {"selector": {"matchLabels": {"a": "b"}}}, True),
        (volume("v", "local") | {"status": {"phase": "Released"}}, {}, False),
        (with_metadata(volume("v", "local"), **GONE), {}, False),
        (volume("v", "local", claimRef=reference("other")), {}, False),
        (volume("v", "local", claimRef=reference("c", uid="earlier")), {}, False),
        (volume("v", "local", claimRef=reference("c")), {}, True),
    ],
)
def test_which_volumes_suit_a_claim(offer, wish, suits):
    reasons = cluster(offer, claim("c", "local", **wish)).fit(user("p", "c")).reasons()
    assert reasons == ({} if suits else {UNSERVED: 3})


def test_small_claims_go_first_and_each_takes_the_smallest_volume_left():
    sizes = {"huge": "9Gi", "small": "2Gi", "medium": "3Gi"}
    world = cluster(
        *(volume(name, "local", size, at=on("a")) for name, size in sizes.items()),
        volume("lone", "local", "5Gi", at=on("b")),
        claim("two", "local", "2Gi"),
        claim("one", "local", "1Gi"),
    )
    assert world.feasible(user("p", "two", "one")) == {"a"}
    assert world.feasible(user("p", "one", "one")) == {"a", "b"}
    assert destinations(place(world, user("p", "two", "one"))) == {"one": "small", "two": "medium"}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([], "abc"),
        ([storage_class("cloud", allowed={ZONE: ["west"]})], "c"),
        (
            [storage_class("cloud", allowed={ZONE: ["west"]}), volume("v", "cloud", at=on("a"))],
            "ac",
        ),
        ([claim("c", "cloud", metadata={"annotations": {SELECTED_NODE: "b"}})], "b"),
        ([claim("c", "cloud", metadata={"annotations": {SELECTED_NODE: "gone"}})], ""),
        ([volume("v", "cloud", at=on("a"), claimRef=reference("c"))], "a"),
        ([csi_driver(reports_capacity=False)], "abc"),
        ([csi_driver()], ""),
        ([csi_driver(), capacity("k", "cloud", "1Gi", {ZONE: "east"})], "ab"),
        ([csi_driver(), capacity("k", "cloud", "1Gi", {})], "abc"),
        ([csi_driver(), capacity("k", "cloud", "1Gi", None)], ""),
        ([csi_driver(), capacity("k", "other", "1Gi", {})], ""),
        ([csi_driver(), capacity("k", "cloud", "1023Mi", {})], ""),
        ([csi_driver(), capacity("k", "cloud", "9Gi", {}, maximumVolumeSize="1Mi")], ""),
    ],
)
def test_where_a_volume_can_be_provisioned(objects, expected):
    assert cluster(claim("c", "cloud"), *objects).feasible(user("p", "c")) == set(expected)


def test_a_node_gives_its_reasons_for_bound_and_for_delayed_claims():
    world = cluster(*bound("old", at=on("a")), claim("new", "cloud"), csi_driver())
    assert world.fit(user("p", "old", "new")).reasons() == {
        "node(s) didn't match PersistentVolume's node affinity": 2,
        "node(s) did not have enough free storage": 3,
    }


def test_a_volume_is_promised_once_and_freed_when_its_pod_fails():
    world = cluster(volume("v", "local"), claim("c", "local"), claim("d", "local"))
    first = place(world, user("first", "c"))
    assert UNSERVED in place(world, user("second", "d")).message
    world.engine.binding_failed(first, "refused")
    [second] = world.decisions(bind=False)
    assert destinations(second) == {"d": "v"}


def test_a_promise_hands_over_to_the_watch_without_a_gap():
    spare = volume("spare", "local", "2Gi", at=on("b"))
    world = cluster(volume("v", "local", at=on("a")), claim("c", "local"), claim("d", "local"))
    [work] = place(world, user("first", "c")).pre_bind_writes
    taken = volume("v", "local", at=on("a"), claimRef=reference("c", uid="uid-default-c"))
    for change in (spare, claim("c", "local", metadata={"labels": {"new": "label"}}), taken):
        world.apply(change)
        assert not work.is_done()
        assert world.feasible(user("sharer", "c")) == {"a"}
        assert world.feasible(user("rival", "d")) == {"b"}
    assert not world.cluster.index(Storage).promises
    world.apply(claim("c", "local", bound_to="v"))
    assert work.is_done()


def test_a_write_in_doubt_keeps_the_volume_after_its_pod_is_gone():
    world = cluster(volume("v", "local"), claim("c", "local"), claim("d", "local"))
    [work] = place(world, user("first", "c")).pre_bind_writes
    work.promises[0].sends += 1
    world.delete("Pod", "default/first")
    assert not world.feasible(user("rival", "d"))
    work.storage.send_failed(work.promises[0])
    assert world.feasible(user("rival", "d"))


@pytest.mark.parametrize("volumes", [[], [volume(f"v-{n}", "cloud", at=on(n)) for n in "abc"]])
def test_pods_that_share_a_delayed_claim_agree_even_if_the_first_goes(volumes):
    world = cluster(claim("c", "cloud"), *volumes)
    first, second = place(world, user("first", "c")), place(world, user("second", "c"))
    assert first.node == second.node
    world.delete("Pod", "default/first")
    assert world.feasible(user("third", "c")) == {first.node}
    assert not second.pre_bind_writes[0].is_done()
    world.delete("Pod", "default/second")
    assert world.feasible(user("third", "c")) == {"a", "b", "c"}


def test_a_rolled_back_plan_promises_nothing():
    world = cluster(volume("v", "local"), claim("c", "local"), claim("d", "local"))
    with Plan(world.cluster) as plan:
        plan.place(world.info(user("first", "c")), 0, world.profile)
        with pytest.raises(PodError, match="available persistent volumes"):
            plan.place(world.info(user("second", "d")), 0, world.profile)
    assert world.feasible(user("second", "d"))


@pytest.mark.parametrize(
    ("class_name", "changes", "message"),
    [
        ("local", [volume("v", "local", claimRef=reference("other"))], "no longer meant for"),
        ("local", [claim("c", "local", metadata={"uid": "new"})], "was deleted"),
        ("cloud", [claim("c", "cloud", metadata={"resourceVersion": "2"})], "provisioning failed"),
        ("cloud", [volume("w", at=on("x")), claim("c", bound_to="w")], "affinity doesn't match"),
    ],
)
def test_waiting_ends_when_it_cannot_succeed(class_name, changes, message):
    world = cluster(volume("v", "local"), claim("c", class_name))
    [work] = place(world, user("p", "c")).pre_bind_writes
    world.apply(*changes)
    with pytest.raises(PodError, match=message):
        work.is_done()


def scoring(*points):
    shape = [{"utilization": x, "score": y} for x, y in points]
    return {"VolumeBinding": {"args": {"shape": shape}}}


def test_scores_follow_the_shape_only_if_one_is_given():
    objects = [
        claim("c", "cloud", "2Gi"),
        volume("v", "cloud", "8Gi", at=on("a")),
        csi_driver(),
        capacity("b", "cloud", "4Gi", {HOST: "b"}),
        capacity("c", "cloud", "20Gi", {HOST: "c"}),
    ]
    assert "VolumeBinding" not in cluster(*objects).scores(user("p", "c"))
    scores = cluster(*objects, plugins=scoring((0, 10), (100, 0))).scores(user("p", "c"))
    assert scores["VolumeBinding"] == {"a": 75, "b": 50, "c": 90}


def test_classes_are_scored_apart_and_the_mean_is_rounded_up_from_a_half():
    objects = [volume("v", "local", "4Gi"), volume("w", "cloud", "2Gi")]
    objects += [claim("c", "local"), claim("d", "cloud")]
    scores = cluster(*objects, plugins=scoring((0, 0), (100, 10))).scores(user("p", "c", "d"))
    assert scores["VolumeBinding"]["a"] == 38


def test_a_bad_shape_is_refused():
    with pytest.raises(UserError, match=r"VolumeBinding\.args.*rising order"):
        World(plugins=scoring((50, 1), (50, 2)))
