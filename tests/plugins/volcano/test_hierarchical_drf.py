import random

import pytest
import yaml

from moorage.errors import UserError
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import node
from tests.support.volcano import (
    EVICTING,
    PLACING,
    JobWorld,
    conf,
    group,
    job,
    plugin,
    queue,
    task,
)

HDRF = plugin("drf", enableHierarchy=True)
ON_N = {"nodeName": "n"}


def nested(*manifests, actions=EVICTING, more=()):
    return JobWorld(*manifests, conf=conf("priority gang", [HDRF, *more], actions=actions))


def branch(path, weights=None, **spec):
    weights = weights or "/".join("1" for _ in path.split("/"))
    marks = {"volcano.sh/hierarchy": f"root/{path}", "volcano.sh/hierarchy-weights": f"1/{weights}"}
    return queue(path.rpartition("/")[2], annotations=marks, **spec)


def asks(name, size, cpu="1", memory=None, **pods):
    return job(name, size, 0, cpu=cpu, queue=name, pods={"memory": memory, **pods})


def test_upstreams_queues_share_by_their_weights(upstream):
    text = (upstream / "volcano/examples/queues-hdrf.yaml").read_text()
    queues = list(filter(None, yaml.safe_load_all(text)))
    jobs = [each for q in queues for each in asks(q["metadata"]["name"], 33)]
    assert nested(node("n", "50"), *queues, *jobs, actions=PLACING).placed() == {
        "root-eng-prod": 8,
        "root-eng-dev": 2,
        "root-sci-prod": 32,
        "root-sci-dev": 8,
    }


def test_unequal_children_do_not_change_their_parents_share():
    queues = [branch("a"), branch("team/b", "1/3"), branch("team/c", "1/1")]
    jobs = [each for name in "abc" for each in asks(name, 16)]
    world = nested(node("n", "16"), *queues, *jobs, actions=PLACING)
    assert world.placed() == {"a": 8, "b": 6, "c": 2}


def test_what_a_child_leaves_goes_to_its_sibling():
    queues = [branch("a"), branch("team/b"), branch("team/c")]
    world = nested(node("n", "12"), *queues, *asks("a", 12), *asks("b", 12), *asks("c", 1))
    assert world.placed() == {"a": 6, "b": 5, "c": 1}


def test_a_sibling_that_is_rich_in_another_resource_does_not_starve_a_queue():
    queues = [branch("a"), branch("team/b"), branch("team/c")]
    rich = [*asks("c", 9, None, "1Gi", **ON_N), task("c-more", "c", None, "2Gi")]
    world = nested(node("n", "8", "10Gi"), *queues, *rich, *asks("a", 8), *asks("b", 8))
    world.bind("default/b-t-0", "n")
    assert world.placed() == {"a": 4, "b": 4, "c": 9}


def test_a_resource_that_runs_out_does_not_block_the_others():
    queues = [branch("a"), branch("b"), branch("team/c"), branch("team/d"), branch("e")]
    cpu = [each for name in "abc" for each in asks(name, 12)]
    memory = [each for name in "de" for each in asks(name, 12, None, "1Gi")]
    world = nested(node("n", "12", "12Gi"), *queues, *cpu, *memory, actions=PLACING)
    assert world.placed() == {"a": 4, "b": 4, "c": 4, "d": 6, "e": 6}


def test_a_queue_with_no_annotations_is_a_child_of_the_root():
    world = nested(node("n", "8"), branch("team/a"), queue("b", 3), *asks("a", 8), *asks("b", 8))
    assert world.placed() == {"a": 2, "b": 6}


@pytest.mark.parametrize(
    ("weights", "notice"),
    [
        ("1", "needs a number for each part"),
        ("1/x", "needs a number for each part"),
        ("1/nan", "needs a number for each part"),
        ("5/1", 'gives "team" 5, but Queue a gives it 1, which counts'),
    ],
)
def test_bad_weights_are_reported_and_stop_nobody(weights, notice):
    world, notices = nested(node("n")), []
    cycles_of(world.engine).handle.on_notice = notices.append
    world.apply(branch("team/a"), branch("team/b", weights), *asks("a", 4), *asks("b", 4))
    assert world.placed() == {"a": 2, "b": 2}
    assert [each.startswith("Queue b: ") and notice in each for each in notices] == [True]


@pytest.mark.parametrize(("spec", "a"), [({}, 2), ({"reclaimable": False}, 8)])
def test_reclaim_needs_no_other_plugin(spec, a):
    queues = [branch("a", **spec), branch("b", "3")]
    world = nested(node("n", "8"), *queues, *asks("a", 8, **ON_N), *asks("b", 8))
    assert world.placed() == ({"a": 2, "b": 6} if a == 2 else {"a": 8})
    assert len(world.evicted) == 8 - a


@pytest.mark.parametrize(("size", "placed"), [(4, {"a": 4, "b": 4}), (5, {"a": 8})])
def test_a_gang_reclaims_only_what_is_due(size, placed):
    jobs = [*asks("a", 8, **ON_N), *job("b", size, queue="b")]
    assert nested(node("n", "8"), branch("a"), branch("b"), *jobs).placed() == placed


def test_the_child_that_has_too_much_gives_for_its_parent():
    queues = [branch("a"), branch("team/b"), branch("team/c")]
    jobs = [*asks("b", 2, **ON_N), *asks("c", 10, **ON_N), *asks("a", 12)]
    assert nested(node("n", "12"), *queues, *jobs).placed() == {"a": 6, "b": 2, "c": 4}


def test_a_full_cluster_admits_a_job_that_could_reclaim():
    groups = [group(f"j{n}", queue="b", minResources={"cpu": n}) for n in (5, 4)]
    full = [node("n", "8"), branch("a"), branch("b"), *asks("a", 8, **ON_N)]
    world = nested(*full, *groups, more=["overcommit"])
    world.decisions()
    assert [world.job(name).phase for name in ("j4", "j5")] == ["Inqueue", "Pending"]


@pytest.mark.parametrize("seed", range(6))
def test_reclaim_settles_though_victims_come_back(seed):
    rng = random.Random(seed)
    paths = ["a", "x/b", "x/c", "x/y/d", "z/e"]
    weight = {part: rng.randint(1, 4) for path in paths for part in path.split("/")}
    world = nested(node("n", "8", "8Gi"), node("m", "6", "12Gi"))
    world.apply(*(branch(p, "/".join(str(weight[part]) for part in p.split("/"))) for p in paths))
    sizes, evictions = {}, 0
    for name in rng.sample("abcde", 5):
        sizes[name] = (str(rng.randint(1, 2)), f"{rng.randint(1, 3)}Gi")
        world.apply(*asks(name, 7, *sizes[name]))
        world.decisions()
        while world.evicted:
            evictions += 1
            assert evictions < 40
            owner = world.evicted.pop()[0]
            world.apply(task(f"{owner}-again-{evictions}", owner, *sizes[owner]))
            world.decisions()
    assert evictions


def test_the_order_kept_step_by_step_equals_a_fresh_one():
    rng, names = random.Random(1), "abc"
    world = nested(node("n", "6", "6Gi"), branch("a", "2"), branch("t/b"), branch("t/c", "1/3"))
    world.apply(*(group(f"j{n}", 0, queue=names[n % 3]) for n in range(6)))

    def ranks():
        world.decisions()
        return [world.plugin("drf").queue_order(world.jobs.queues[name]) for name in names]

    for step in range(48):
        pods = [key for kind, key in world.manifests if kind == "Pod"]
        if step % 4 == 3:
            world.delete("Pod", rng.choice(pods))
        elif step % 13 == 12:
            world.apply(group("j0", 0, queue=rng.choice(names)), node(f"n{step}", "1", "2Gi"))
        else:
            size = rng.choice([("1", None), (None, "1Gi"), ("2", "1Gi")])
            world.apply(task(f"p{step}", f"j{rng.randrange(6)}", *size))
        kept = ranks()
        if step % 6 == 5:
            world.reload(conf("priority gang", [HDRF], actions=EVICTING))
            assert ranks() == kept


@pytest.mark.parametrize(
    ("tiers", "refused"),
    [
        ([[HDRF, "proportion"]], "drf with enableHierarchy and proportion"),
        ([["capacity"], ["proportion"]], "capacity and proportion"),
        ([["drf", "proportion"]], None),
        ([[HDRF], ["proportion"]], None),
        ([[HDRF, "capacity"]], None),
    ],
)
def test_which_judges_may_be_listed_together(tiers, refused):
    if refused:
        with pytest.raises(UserError, match=f"{refused} would each decide"):
            JobWorld(conf=conf(*tiers))
    else:
        assert JobWorld(node("n"), *job("j", 1), conf=conf(*tiers)).placed() == {"j": 1}
