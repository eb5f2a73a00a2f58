import pytest

from moorage.api import gpu_cards
from moorage.api.gpu_cards import GPU_INDEX, HANDSHAKE, REGISTER, UNHEALTHY_IDS, VGPU_IDS
from moorage.api.pod import AVOID_TYPES, USE_TYPES
from moorage.engine.placement.plan import Plan
from moorage.errors import UserError
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import container, node
from tests.support.hardware import (
    NUMBER,
    SHARING,
    VGPU,
    CardWorld,
    annotated,
    cards_conf,
    gpu_node,
    limits,
    vgpu_node,
)
from tests.support.volcano import JobWorld, group, helm, job, priority_class, queue, task

ALONE = {"vgpu_memory": 1, "vgpu_cores": 100}


def world_of(mode, *manifests, make=CardWorld, **arguments):
    basics = queue("default"), group("j"), priority_class("high", 10)
    world = make(*basics, conf=cards_conf(mode, **arguments))
    world.notices = []
    cycles_of(world.engine).handle.on_notice = world.notices.append
    world.apply(*manifests)
    return world


def asking(name, of="j", *, marks=None, on=None, **amounts):
    where = {"nodeName": on, "phase": "Running"} if on else {}
    return task(name, of, more=limits(**amounts), annotations=marks, **where)


def running(name, index, of="j", **amounts):
    return asking(name, of, marks={GPU_INDEX: index}, on="n", **amounts)


def cards_for(world, manifest, key=GPU_INDEX):
    """Its cards, or why it has none."""
    world.apply(manifest)
    name = manifest["metadata"]["name"]
    outcome = world.settle()[name]
    return world.marks(name)[key] if name in world.bound() else outcome


def test_sharing_takes_the_lowest_card_with_room_and_never_joins_two():
    world = world_of(SHARING, gpu_node("n"))
    got = [cards_for(world, asking(f"p{n}", gpu_memory=m)) for n, m in enumerate([10, 10, 3, 7])]
    assert got[:3] == ["0", "1", "0"]
    assert "too little room on their GPU cards" in got[3]
    assert world.marks("p0")[gpu_cards.PREDICATE_TIME] == "1000000000"
    world.delete("Pod", "default/p1")
    assert world.settle()["p3"] == "n"


def test_a_request_beyond_one_card_is_unresolvable():
    world = world_of(SHARING, gpu_node("n"))
    assert "too few or too small" in cards_for(world, asking("p", gpu_memory=17))
    assert not world.fit(asking("q", gpu_memory=17)).resolvable().any()


def test_whole_cards_skip_the_unhealthy_and_the_shared():
    sick = annotated(gpu_node("n", 5), {UNHEALTHY_IDS: "1"})
    world = world_of(NUMBER, sick, running("old", "0", gpu_memory=1))
    assert cards_for(world, asking("a", gpu_number=2)) == "2,3"
    assert "too little room" in cards_for(world, asking("b", gpu_number=2))
    world.apply(gpu_node("n", 5))
    assert world.settle()["b"] == "n"
    assert world.marks("b")[GPU_INDEX] == "1,4"


def test_only_a_bound_pods_annotation_counts():
    stale = {GPU_INDEX: "0"}
    gated = task(
        "gated", "j", more=limits(gpu_memory=16), annotations=stale, schedulingGates=[{"name": "g"}]
    )
    world = world_of(SHARING, gpu_node("n", 3), gated, running("bound", "1", gpu_memory=16))
    assert cards_for(world, asking("a", gpu_memory=16, marks={GPU_INDEX: "1"})) == "0"
    assert cards_for(world, asking("b", gpu_memory=16, marks=stale)) == "2"


def test_a_gang_that_does_not_fit_gives_every_card_back():
    gang = job("g", 3, pods={"more": limits(gpu_memory=9)})
    world = world_of(SHARING, gpu_node("n"), *gang)
    assert world.placed() == {}
    assert cards_for(world, asking("p", gpu_memory=16)) == "0"


def test_a_reservation_outlasts_a_reload_and_ends_with_its_binding():
    world = world_of(SHARING, gpu_node("n"), asking("a", gpu_memory=9))
    (placement,) = world.decisions(bind=False)
    undone = []
    placement.pre_bind_writes[0].if_taken_back.append(lambda: undone.append(True))
    world.reload(helm())
    world.reload(cards_conf(NUMBER))
    world.apply(group("k"))
    assert cards_for(world, asking("b", "k", gpu_number=1)) == "1"
    world.engine.binding_failed(placement, "refused")
    assert undone == [True]
    assert world.feasible(asking("a", gpu_number=1)) == {"n"}


def test_cards_are_remembered_where_nothing_writes_them():
    world = world_of(SHARING, gpu_node("n"), asking("a", gpu_memory=9), make=JobWorld)
    world.decisions()
    world.apply(asking("b", gpu_memory=9))
    world.decisions()
    world.delete("Pod", "default/a")
    for label in "xy":
        world.apply(task("b", "j", more=limits(gpu_memory=9), nodeName="n", labels={label: ""}))
    world.apply(asking("c", gpu_memory=9))
    (placement,) = world.decisions()
    assert placement.pre_bind_writes[0].annotations(0)[GPU_INDEX] == "0"


def test_an_annotation_that_changed_unannounced_is_heeded():
    world = world_of(SHARING, gpu_node("n"), running("a", "1", gpu_memory=9))
    assert world.feasible(asking("b", gpu_memory=9)) == {"n"}
    world.apply(running("a", "0", gpu_memory=9))
    assert cards_for(world, asking("b", gpu_memory=9)) == "1"


def crowded():
    """Each card has 6 free, a pod that must stay and one that may go."""
    pods = [running("x", "0", gpu_memory=6), running("y", "1", gpu_memory=2)]
    pods += [running("v0", "0", "low", gpu_memory=4), running("v1", "1", "low", gpu_memory=8)]
    for pod in pods[:2]:
        pod["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
    return [gpu_node("n"), group("low"), *pods]


def test_preempt_evicts_from_the_card_that_helps():
    world = world_of(SHARING, *crowded(), group("urgent", priorityClassName="high"))
    assert cards_for(world, asking("p", "urgent", gpu_memory=12)) == "1"
    assert world.evicted == ["v1"]


def test_reclaim_frees_a_card():
    borrowed = [running(f"v{n}", str(n), "low", gpu_memory=14) for n in range(2)]
    lender = queue("other", capability=limits(gpu_memory=14)), group("low", queue="other")
    world = world_of(SHARING, gpu_node("n"), *lender, *borrowed, asking("p", gpu_memory=4))
    assert world.placed() == {"low": 1, "j": 1}
    assert [f"v{world.marks('p')[GPU_INDEX]}"] == world.evicted


def test_a_card_that_is_held_is_left_alone():
    half = asking("half", on="n", marks={VGPU_IDS: "n-0,NVIDIA,500,0:"}, vgpu_memory=500)
    held = asking("held", "later", vgpu_number=1) | {"status": {"nominatedNodeName": "n"}}
    world = world_of(VGPU, vgpu_node("n"), half, held)
    assert world.feasible(asking("a", vgpu_memory=501)) == set()
    with Plan(world.cluster) as plan:
        pod = world.info(asking("a", vgpu_memory=400))
        (work,) = plan.place(pod, world.cluster.rows["n"], world.profile)
    assert work.annotations(0)[VGPU_IDS] == "n-0,NVIDIA,400,0:"


def test_room_that_opens_bit_by_bit_is_kept_for_the_pod_that_holds_it():
    held = asking("held", "later", vgpu_number=1) | {"status": {"nominatedNodeName": "n"}}
    world = world_of(VGPU, vgpu_node("n", 1), asking("last", on="n", vgpu_memory=500), held)
    assert world.feasible(asking("a", vgpu_memory=1)) == set()
    world.delete("Pod", "default/held")
    assert world.feasible(asking("a", vgpu_memory=1)) == {"n"}


@pytest.mark.parametrize(
    ("containers", "slices"),
    [
        ([{"vgpu_number": 1}], "n-1,NVIDIA,1000,0:"),
        ([{"vgpu_memory": 300, "vgpu_cores": 30}], "n-1,NVIDIA,300,30:"),
        ([{"vgpu_number": 2, "vgpu_memory_percentage": 25}], "n-1,NVIDIA,250,0:n-0,NVIDIA,250,0:"),
        ([{"vgpu_memory": 600}, {}, {"vgpu_memory": 600}], "n-1,NVIDIA,600,0:;n-0,NVIDIA,600,0:"),
        ([{"vgpu_memory": 1, "vgpu_cores": 60}] * 2, "n-1,NVIDIA,1,60:;n-0,NVIDIA,1,60:"),
        ([ALONE, {"vgpu_memory": 1}], "n-1,NVIDIA,1,100:;n-0,NVIDIA,1,0:"),
        ([{"vgpu_memory": 1}, ALONE], "n-1,NVIDIA,1,0:;n-0,NVIDIA,1,100:"),
        ([{"vgpu_memory": 1}] * 3, "n-1,NVIDIA,1,0:;n-1,NVIDIA,1,0:;n-0,NVIDIA,1,0:"),
        ([{"vgpu_number": 3}], None),
        ([{"vgpu_memory": 1, "vgpu_cores": 101}], None),
    ],
)
def test_virtual_cards(containers, slices):
    world = world_of(VGPU, vgpu_node("n", slots=2))
    made = [container(f"c{n}", more=limits(**each)) for n, each in enumerate(containers)]
    got = cards_for(world, task("p", "j", containers=made), VGPU_IDS)
    assert got == slices if slices else "too few or too small" in got


def test_what_a_virtual_cards_device_plugin_reads():
    world = world_of(VGPU, vgpu_node("n", 1))
    cards_for(world, asking("p", vgpu_number=1), VGPU_IDS)
    assert {k: v for k, v in world.marks("p").items() if k.startswith("volcano.sh/")} == {
        "volcano.sh/vgpu-ids-new": "n-0,NVIDIA,1000,0:",
        "volcano.sh/devices-to-allocate": "n-0,NVIDIA,1000,0:",
        "volcano.sh/vgpu-node": "n",
        "volcano.sh/vgpu-time": "1",
        "volcano.sh/bind-time": "1",
        "volcano.sh/bind-phase": "allocating",
    }


@pytest.mark.parametrize(
    ("use", "avoid", "nodes"),
    [
        ("", "", "a v"),
        ("a100", "", "a"),
        ("T4, v100", "", "v"),
        ("", "A100", "v"),
        ("", "A100,V100", ""),
        ("100", "V100,", "a"),
    ],
)
def test_card_types(use, avoid, nodes):
    sick = annotated(vgpu_node("sick"), {REGISTER: "s,4,1000,NVIDIA-A100,false:"})
    others = vgpu_node("v", model="NVIDIA-V100"), vgpu_node("m", model="MLU-100"), node("plain")
    marks = {USE_TYPES: use, AVOID_TYPES: avoid}
    world = world_of(VGPU, vgpu_node("a"), sick, *others)
    assert world.feasible(asking("p", vgpu_memory=1, marks=marks)) == set(nodes.split())


@pytest.mark.parametrize(
    ("policy", "scores"), [("binpack", {"n": 150, "idle": 50}), ("spread", {"n": 0, "idle": 200})]
)
def test_the_policy_scores(policy, scores):
    used = asking("old", on="n", marks={VGPU_IDS: "n-0,NVIDIA,500,0:"}, vgpu_memory=500)
    nodes = vgpu_node("n", 1), vgpu_node("idle")
    world = world_of(VGPU, *nodes, used, SchedulePolicy=policy, ScheduleWeight=2)
    assert world.scores(asking("p", vgpu_memory=250))["deviceshare"] == scores


def card_for(world, name, of="j", labels=None, **marks):
    """Keywords are annotations, less their `volcano.sh/vgpu-`."""
    marks = {f"volcano.sh/vgpu-{key.replace('_', '-')}": text for key, text in marks.items()}
    manifest = asking(name, of, marks=marks, vgpu_memory=100)
    manifest["metadata"]["labels"] = labels or {}
    return cards_for(world, manifest, VGPU_IDS).partition(",NVIDIA")[0]


@pytest.mark.parametrize(
    ("policy", "cards"),
    [("", ["n-2", "n-2", "n-2"]), ("binpack", ["n-1"] * 3), ("spread", ["n-0", "n-2", "n-0"])],
)
def test_the_policy_chooses_among_a_nodes_cards(policy, cards):
    used = asking("old", on="n", marks={VGPU_IDS: "n-1,NVIDIA,500,0:"}, vgpu_memory=500)
    world = world_of(VGPU, vgpu_node("n", 3), used, SchedulePolicy=policy)
    assert [card_for(world, name) for name in "abc"] == cards


any_policy = pytest.mark.parametrize("policy", ["", "binpack", "fragmentation"])


@any_policy
def test_a_pod_names_cards_to_use_or_avoid(policy):
    world = world_of(VGPU, vgpu_node("n", 3), SchedulePolicy=policy)
    assert card_for(world, "a", use_gpuuuid="gone, n-1") == "n-1"
    assert card_for(world, "b", nouse_gpuuuid="n-1,n-2") == "n-0"
    assert card_for(world, "c", use_gpuuuid="n-1,n-2", nouse_gpuuuid="n-1") == "n-2"
    assert "no suitable GPU card" in card_for(world, "d", use_gpuuuid="n")


@any_policy
def test_a_pod_can_keep_off_the_cards_of_its_group(policy):
    world = world_of(VGPU, vgpu_node("n"), group("k"), SchedulePolicy=policy)
    first, second = card_for(world, "a"), card_for(world, "b", podgroup_policy="spread")
    assert {first, second} == {"n-0", "n-1"}
    assert "too little room" in card_for(world, "c", podgroup_policy="spread")
    assert card_for(world, "other", "k", podgroup_policy="spread") in (first, second)
    world.delete("Pod", "default/a")
    assert world.settle()["c"] == "n"
    assert world.marks("c")[VGPU_IDS].startswith(first)


def test_the_members_of_one_gang_spread_over_cards():
    marks = {gpu_cards.GROUP_POLICY: "spread"}
    pods = {"more": limits(vgpu_memory=1), "annotations": marks}
    world = world_of(VGPU, vgpu_node("n"), *job("large", 3, pods=pods), *job("g", 2, pods=pods))
    assert world.placed() == {"g": 2}
    assert world.marks("g-t-0")[VGPU_IDS] != world.marks("g-t-1")[VGPU_IDS]


def test_pods_of_one_exclusive_rule_share_no_card_though_the_rule_came_later():
    train = {"app": "train", "tier": "1"}
    world = world_of(VGPU, vgpu_node("n"))
    assert card_for(world, "old", labels=train) == "n-1"
    world.reload(cards_conf(VGPU, GPUExclusiveRules=[train, {"app": "serve"}, {}]))
    assert card_for(world, "a", labels=train) == "n-0"
    assert card_for(world, "b", labels={"app": "train"}) == "n-1"
    assert card_for(world, "c", labels={"app": "serve"}) == "n-1"
    assert "too little room" in card_for(world, "d", labels=train)
    world.reload(cards_conf(VGPU))
    assert world.settle()["d"] == "n"


def test_mig_cards_are_given_to_nobody_and_pods_are_told():
    mig = annotated(vgpu_node("mig"), {REGISTER: "a,7,1000,NVIDIA-A100,true,mig:"})
    world = world_of(VGPU, mig)
    assert "1 node(s) had GPU cards in mig mode" in card_for(world, "a")
    world.apply(annotated(mig, {REGISTER: "a,7,1000,NVIDIA-A100,true,hami-core:"}))
    assert card_for(world, "b", mode="hami-core") == "a"
    assert "cannot honour the pod's annotation volcano.sh/vgpu-mode" in card_for(
        world, "c", mode="mig"
    )


@pytest.mark.parametrize("handshake", [None, "Deleted_2026.01.01 00:00:00"])
@pytest.mark.parametrize("lacking", [None, "vgpu_cores", "vgpu_memory"])
def test_a_node_that_offers_all_three_resources_needs_no_handshake(handshake, lacking):
    offer = {"vgpu_number": 8, "vgpu_cores": 200, "vgpu_memory": 2000}
    marks = {REGISTER: "a,4,1000,NVIDIA,true:"} | ({HANDSHAKE: handshake} if handshake else {})
    world = world_of(VGPU, annotated(node("n", more=limits(vgpu_number=8)), marks))
    assert "no suitable GPU card" in card_for(world, "p")
    offer |= {lacking: 0} if lacking else {}
    world.apply(annotated(node("n", more=limits(**offer)), marks))
    world.decisions()
    assert ("p" in world.bound()) is (lacking is None)


def test_a_pod_waits_for_a_handshake_but_is_not_retried_for_each():
    world = world_of(VGPU, annotated(vgpu_node("n"), {HANDSHAKE: "Deleted_2026.01.01 00:00:00"}))
    assert "no suitable GPU card" in cards_for(world, asking("p", vgpu_number=2), VGPU_IDS)
    world.apply(asking("q", vgpu_number=3), vgpu_node("n"))
    assert world.settle()["p"] == "n"
    world.apply(annotated(vgpu_node("n"), {HANDSHAKE: "Requesting_2026.01.01 00:00:00"}))
    assert world.settle() == {}


@pytest.mark.parametrize(
    ("mode", "marks"),
    [
        (SHARING, {UNHEALTHY_IDS: "first"}),
        (VGPU, {REGISTER: "a,4:"}),
        (VGPU, {REGISTER: "a,4,-1,NVIDIA,true:"}),
        (VGPU, {REGISTER: "a,4,9,NVIDIA,true:a,4,9,NVIDIA,true:"}),
    ],
)
def test_a_bad_annotation_costs_only_its_node(mode, marks):
    make, wish = (gpu_node, "gpu_memory") if mode == SHARING else (vgpu_node, "vgpu_memory")
    world = world_of(mode, annotated(make("bad"), marks), make("good"))
    assert world.feasible(asking("p", **{wish: 1})) == {"good"}
    (notice,) = world.notices
    assert notice.startswith(f"node bad: its cards are not used: annotation {next(iter(marks))}: ")


@pytest.mark.parametrize("assigned", ["n-0,NVIDIA", "n-0,NVIDIA,-900,0:", "", ";"])
def test_a_pod_whose_cards_are_unknown_still_counts(assigned):
    old = asking("old", on="n", marks={VGPU_IDS: assigned}, vgpu_memory=900)
    world = world_of(VGPU, vgpu_node("n", 1), old)
    assert world.feasible(asking("p", vgpu_memory=100)) == {"n"}
    assert world.feasible(asking("p", vgpu_memory=101)) == set()
    assert len(world.notices) == ("NVIDIA" in assigned)


def test_mistakes_in_the_conf():
    world = world_of(VGPU)
    with pytest.raises(UserError, match=f"{SHARING} and deviceshare.{VGPU} .* keep one"):
        world.reload(cards_conf(VGPU, **{SHARING: True}))
    assert "write binpack, spread or" in world.reload(cards_conf(VGPU, SchedulePolicy="pack"))[0]
    assert "it does nothing" in world.reload(helm("deviceshare"))[0]


@pytest.mark.parametrize(("mode", "lock"), [(SHARING, "gpu"), (NUMBER, ""), (VGPU, "hamivgpu")])
def test_each_device_plugin_has_its_own_lock(mode, lock):
    wish = {SHARING: "gpu_memory", NUMBER: "gpu_number", VGPU: "vgpu_number"}[mode]
    host = vgpu_node("n") if mode == VGPU else gpu_node("n")
    world = world_of(mode, host, asking("p", **{wish: 1}), NodeLockEnable=True)
    assert world.decisions()[0].pre_bind_writes[0].lock == lock
