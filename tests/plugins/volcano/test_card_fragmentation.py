import random

import numpy as np
import pytest

from moorage.api.gpu_cards import GPU_INDEX, VGPU_IDS, Card
from moorage.api.pod import USE_TYPES
from moorage.plugins.volcano.devices.deviceshare.cards import Ask, CardWant, Load
from moorage.plugins.volcano.devices.deviceshare.columns import NEVER, need_on, room_on
from moorage.plugins.volcano.devices.deviceshare.fragmentation import SharedCards, worth_by_room
from moorage.plugins.volcano.devices.deviceshare.virtual import VirtualCards
from tests.support.builders import container
from tests.support.hardware import NUMBER, SHARING, VGPU, CardWorld, gpu_node, limits, vgpu_node
from tests.support.volcano import conf, group, plugin, queue, task

GATED = {"schedulingGates": [{"name": "later"}]}


def world_of(mode, *manifests):
    arguments = {f"deviceshare.{mode}": True, "deviceshare.SchedulePolicy": "fragmentation"}
    tiers = conf([plugin("deviceshare", arguments)])
    world = CardWorld(queue("default"), group("j"), *manifests, conf=tiers)
    assert not world.engine.conf_warnings
    return world


def usual(marks=None, **amounts):
    options = {"more": limits(**amounts), "annotations": marks, **GATED}
    return [task(f"usual-{n}", "j", **options) for n in range(30)]


def on_card(card, memory):
    marks = {VGPU_IDS: f"{card},NVIDIA,{memory},0:"}
    where = {"nodeName": card.split("-")[0], "annotations": marks}
    return task(f"on-{card}", "j", more=limits(vgpu_memory=memory), **where)


def seat(world, key=VGPU_IDS, **options):
    world.apply(task("p", "j", **options))
    return world.settle()["p"], world.marks("p").get(key)


@pytest.mark.parametrize(
    ("load", "room"),
    [(Load(), 1000), (Load(1, 8, 0), 667), (Load(1, 8, 50), 500), (Load(2, 1, 0), 0)],
)
def test_room_is_the_scarcest_of_memory_cores_and_slots(load, room):
    assert room_on(Card("c", 2, 24), load) == room


@pytest.mark.parametrize(
    ("ask", "need"),
    [(Ask(1, 8), 333), (Ask(1, 0, 50), 500), (Ask(1, 8, cores=60), 600), (Ask(1, 25), NEVER)],
)
def test_need_is_the_larger_of_memory_and_cores(ask, need):
    assert need_on(Card("c", 2, 24), CardWant((ask,)), ask) == need


def test_room_is_worth_what_the_mix_would_fill():
    worth = worth_by_room(np.array([300]), np.array([1.0]))
    assert worth[[299, 300, 599, 600, 1000]].tolist() == [0, 300, 300, 600, 900]
    worth = worth_by_room(np.array([100, 1000]), np.array([1 / 64, 63 / 64]))
    assert worth[100] == pytest.approx(100 * (1 - (63 / 64) ** 10))


@pytest.mark.parametrize(("size", "card"), [(500, "n-1"), (700, "n-0")])
def test_the_card_is_chosen_so_that_the_usual_pod_still_fits(size, card):
    taken = on_card("n-0", 500), on_card("n-1", 300)
    world = world_of(VGPU, vgpu_node("n"), *taken, *usual(vgpu_memory=size))
    assert seat(world, more=limits(vgpu_memory=200)) == ("n", f"{card},NVIDIA,200,0:")


@pytest.mark.parametrize(("size", "node"), [(500, "b"), (700, "a")])
def test_so_is_the_node(size, node):
    nodes = vgpu_node("a", 1), vgpu_node("b", 1), on_card("a-0", 500), on_card("b-0", 300)
    world = world_of(VGPU, *nodes, *usual(vgpu_memory=size))
    assert seat(world, more=limits(vgpu_memory=200))[0] == node


@pytest.mark.parametrize(("size", "index"), [(8, "1"), (11, "0")])
def test_cards_shared_by_memory(size, index):
    taken = [
        task(f"on-{n}", "j", more=limits(gpu_memory=m), annotations={GPU_INDEX: n}, nodeName="n")
        for n, m in [("0", 8), ("1", 5)]
    ]
    world = world_of(SHARING, gpu_node("n"), *taken, *usual(gpu_memory=size))
    assert seat(world, GPU_INDEX, more=limits(gpu_memory=3)) == ("n", index)


@pytest.mark.parametrize(("size", "node"), [(4, "five"), (3, "four")])
def test_numbered_whole_cards(size, node):
    nodes = gpu_node("four", 4, size=0), gpu_node("five", 5, size=0)
    world = world_of(NUMBER, *nodes, *usual(gpu_number=size))
    assert seat(world, more=limits(gpu_number=1))[0] == node


@pytest.mark.parametrize(("wanted", "node"), [("A100", "t4"), ("T4", "a100")])
def test_a_pod_that_takes_any_model_spares_the_one_in_demand(wanted, node):
    nodes = vgpu_node("a100"), vgpu_node("t4", model="NVIDIA-T4")
    world = world_of(VGPU, *nodes, *usual({USE_TYPES: wanted}, vgpu_number=1))
    assert seat(world, more=limits(vgpu_number=1))[0] == node


def test_a_pod_without_gpus_does_not_starve_idle_ones():
    nodes = vgpu_node("idle", 1), vgpu_node("full", 1), on_card("full-0", 1000)
    world = world_of(VGPU, *nodes, *usual(vgpu_memory=500))
    scores = world.scores(task("p", "j", "63"))
    assert scores["deviceshare"]["full"] == 100
    assert scores["deviceshare"]["idle"] < 50


def test_a_choice_that_shuts_out_a_later_container_is_dropped():
    taken = on_card("n-0", 300), on_card("n-1", 500)
    world = world_of(VGPU, vgpu_node("n"), *taken, *usual(vgpu_memory=500))
    containers = [container(f"c{size}", more=limits(vgpu_memory=size)) for size in (200, 700)]
    assert seat(world, containers=containers) == ("n", "n-1,NVIDIA,200,0:;n-0,NVIDIA,700,0:")


def test_cached_scores_equal_fresh_ones_and_whatever_passes_the_filter_gets_cards():
    chance, world = random.Random(0), world_of(VGPU)
    ledger, placed = world.cluster.index(VirtualCards), 0
    asks = [{"vgpu_memory": 300}, {"vgpu_memory": 70, "vgpu_cores": 40}, {"vgpu_number": 2}]
    for step in range(45):
        if step % 3 == 0:
            name, size = f"n{chance.randrange(1 + step // 2)}", chance.choice([900, 2000 + step])
            world.apply(vgpu_node(name, chance.randint(1, 2 + step // 10), size))
        elif step % 7 == 0:
            world.delete("Pod", f"default/{chance.choice(list(world.bound()))}")
        world.decisions()
        manifest = task(f"p{step}", "j", more=limits(**chance.choice(asks)))
        world.apply(manifest)
        rows, info = world.cluster.usable.nonzero()[0], world.info(manifest)
        cached = world.plugin("deviceshare").score(info, rows)
        assert list(cached) == list(SharedCards(ledger).score(info, rows))
        if feasible := world.feasible(manifest):
            assert world.settle()[f"p{step}"] in feasible
            placed += 1
    assert placed > 20
