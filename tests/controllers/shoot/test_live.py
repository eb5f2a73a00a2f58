import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from moorage import app
from moorage.api.gardener.profiles import CLOUD_PROFILE, REGION_CONFIG
from moorage.api.gardener.seed import SEED
from moorage.api.gardener.shoot import SHOOT
from moorage.controllers.shoot.monitoring import SyncDeadline
from moorage.runtime.tasks import cancel
from tests.controllers.outages import as_if_lists_were_long, vanish_and_return
from tests.controllers.shoot.cluster import SHOOT_PATH
from tests.controllers.shoot.objects import own_profile, region_config, seed, shoot
from tests.support.controllers import configuration, controllers_alone, running
from tests.support.managers import idle
from tests.support.waiting import eventually


def attempts(manager, result="error"):
    labels = {"controller": "shoot", "result": result}
    return manager.registry.get_sample_value("controller_runtime_reconcile_total", labels)


@pytest.mark.parametrize("binding", [False, True], ids=["update", "binding"])
async def test_both_write_paths_change_only_the_seed(garden, proxy, scheduler, binding):
    if binding:
        proxy.offer_binding()
    unknown = {"future": {"big": 2**53 + 1, "half": 0.5, "text": "é\u2028<", "list": [None, {}]}}
    await garden.create(seed("a"), shoot(meta={"annotations": {"a": "b"}}, **unknown) | unknown)
    before = await garden.shoot("s")
    async with scheduler():
        assert await garden.seed_of("s") == "a"
    after = await garden.shoot("s")
    assert after.pop("metadata")["annotations"] == before.pop("metadata")["annotations"]
    assert after == before | {"spec": before["spec"] | {"seedName": "a"}}
    assert [each.path.endswith("/binding") for each in proxy.seen("PUT")] == [binding]
    [event] = await garden.events("Normal")
    assert [event[key] for key in ("reason", "message", "reportingComponent", "action")] == [
        "SchedulingSuccessful",
        'Scheduled to seed "a"',
        "shoot-scheduler",
        "Reconcile",
    ]


async def test_the_write_path_follows_an_upgrade(garden, proxy, scheduler):
    await garden.create(seed("a"), shoot("early"))
    async with scheduler():
        await garden.seed_of("early")
        proxy.offer_binding()
        await garden.create(shoot("late"))
        await garden.seed_of("late")
    assert [each.status for each in proxy.seen("PUT")] == [200, 403, 200]
    assert await garden.events() == []


async def test_a_burst_is_counted_before_the_watch_shows_it(garden, proxy, scheduler):
    proxy.delay("WATCH", "/shoots$", 600, times=None)
    await garden.create(seed("a", capacity=2), seed("b"), seed("c"), seed("d", "r", capacity=1))
    await garden.create(*(shoot(f"s{n}") for n in range(10)))
    await garden.create(*(shoot(f"t{n}", region="r") for n in range(3)))
    async with scheduler() as manager:
        await eventually(lambda: attempts(manager) + attempts(manager, "success") >= 13)
    assert Counter((await garden.seeds()).values()) == {"a": 2, "b": 4, "c": 4, "d": 1, "": 2}


@pytest.mark.parametrize("rules", ["current", "v1.24"])
async def test_a_migrating_shoot_counts_on_both_seeds_until_it_has_left(garden, scheduler, rules):
    moving = shoot("moving", seedName="b", status={"seedName": "a"})
    await garden.create(seed("a", capacity=1), seed("b", capacity=1), moving, shoot())
    async with scheduler(rules=rules):
        [note] = await eventually(lambda: garden.notes("Warning"))
        assert "{a => it is at its capacity of 1, b => it is at its capacity of 1}" in note
        arrived = {"status": {"seedName": "b"}}
        await garden.client.patch(SHOOT, "moving", arrived, garden.namespace, subresource="status")
        assert await garden.seed_of("s") == "a"


async def test_nothing_is_chosen_from_half_a_cache(garden, proxy, scheduler, monkeypatch):
    as_if_lists_were_long(monkeypatch)
    await garden.create(seed("a", capacity=1), shoot("first"), shoot("held", seedName="a"))
    await garden.create(shoot("last"))
    async with scheduler(rules="v1.24") as manager:
        await eventually(lambda: attempts(manager) == 2)
        await vanish_and_return(proxy, manager.informers.of(SHOOT))
        await idle(manager)
        assert await garden.seeds() == {"first": "", "held": "a", "last": ""}


async def test_a_failure_is_reported_and_each_remedy_wakes_the_shoot(garden, scheduler):
    client, reference = garden.client, {"kind": "NamespacedCloudProfile", "name": "own"}
    await garden.create(shoot(cloudProfile=reference))
    async with scheduler(strategy="MinimalDistance"):
        operation = await garden.failure("s", "does not exist")
        assert (operation["type"], operation["state"]) == ("Create", "Pending")
        assert operation["lastUpdateTime"]
        assert operation["description"].startswith("Failed to schedule Shoot: Namespaced")
        assert await eventually(lambda: garden.notes("Warning")) == [operation["description"]]
        await garden.create(own_profile("own"))
        await garden.failure("s", "0/0 seeds are usable")
        await garden.create(seed("a", taints=[{"key": "k"}]))
        await garden.failure("s", "a => its taint k is not tolerated")
        await garden.create(region_config({"eu-west-1": "[]"}, profiles="own"))
        await garden.failure("s", "ConfigMap garden/regions")
        choosy = {"spec": {"seedSelector": {"matchLabels": {"x": "y"}}}}
        await client.patch(CLOUD_PROFILE, "standard", choosy)
        await garden.failure("s", "seedSelector")
        await client.patch(SEED, "a", {"metadata": {"labels": {"x": "y"}}})
        await garden.failure("s", "ConfigMap garden/regions")
        await client.delete(REGION_CONFIG, "regions", "garden")
        await garden.failure("s", "taint")
        await client.patch(SHOOT, "s", {"spec": {"tolerations": [{"key": "k"}]}}, garden.namespace)
        assert await garden.seed_of("s") == "a"

        async def cleared():
            return not await garden.status(SHOOT, "s")

        await eventually(cleared)


async def test_retries_repeat_no_status_write(garden, proxy, scheduler):
    await garden.create(seed("b", capacity=0), seed("a", capacity=0), shoot())
    async with scheduler(initialBackoff="20ms") as manager:
        await eventually(lambda: attempts(manager) >= 4)
    assert [each.status for each in proxy.seen("PATCH", "/shoots/")] == [200]


async def test_neither_its_own_report_nor_a_heartbeat_cuts_the_backoff_short(garden, scheduler):
    await garden.create(seed("a", capacity=0), shoot())
    async with scheduler() as manager:
        await garden.failure("s")
        beat = {"status": {"lastOperation": {"progress": 50}}}
        await garden.client.patch(SEED, "a", beat, subresource="status")
        await manager.informers.of(SEED).catch_up()
        await garden.create(shoot("later"))  # its turn comes after any that s would get
        await garden.failure("later")
    assert attempts(manager) == 2


async def test_a_passing_conflict_is_retried_soon_and_quietly(garden, proxy, scheduler):
    proxy.answer("PUT", SHOOT_PATH, 409, times=2)
    await garden.create(seed("a", capacity=1), shoot())
    async with scheduler():
        assert await garden.seed_of("s") == "a"
    assert (await garden.events(), proxy.seen("PATCH")) == ([], [])


async def test_another_writers_choice_stands(garden, proxy, scheduler):
    await garden.create(shoot())
    async with scheduler(rules="v1.24") as manager:
        await eventually(lambda: attempts(manager) and proxy.silence_watches("/shoots$"))
        await garden.client.patch(SHOOT, "s", {"spec": {"seedName": "theirs"}}, garden.namespace)
        await garden.create(seed("a", capacity=1))
        await eventually(lambda: 409 in [each.status for each in proxy.seen("PUT")])
        proxy.cut_watches("/shoots$")
        await garden.create(shoot("next"))
        await manager.informers.of(SHOOT).catch_up()
        await garden.seed_of("next")
    assert await garden.seeds() == {"s": "theirs", "next": "a"}
    assert await garden.notes("Normal") == ["Scheduled to seed 'a'"]
    assert not any("bound" in note for note in await garden.notes("Warning"))


async def test_a_write_whose_reply_is_lost_keeps_its_room(garden, proxy, scheduler):
    proxy.drop_reply("PUT", "/shoots/s$")
    await garden.create(seed("a", capacity=1), seed("b", capacity=1), shoot(), shoot("t"))
    await garden.create(shoot("u"))
    async with scheduler():
        await garden.failure("u", "capacity")

        async def both_announced():
            return len(await garden.events("Normal")) == 2

        await eventually(both_announced)
    assert await garden.seeds() == {"s": "a", "t": "b", "u": ""}
    assert [each["involvedObject"]["name"] for each in await garden.events()] == ["u"]


async def test_a_write_that_may_still_land_keeps_its_room(garden, proxy, scheduler):
    lost = proxy.drop_request("PUT", "/shoots/s$", times=None)
    await garden.create(seed("a", capacity=1), shoot())
    async with scheduler():
        await eventually(lambda: lost.hits >= 2)
        await garden.create(shoot("t"))
        await garden.failure("t", "capacity")
        lost.remove()
        assert await garden.seed_of("s") == "a"


async def test_a_refused_write_is_reported_and_gives_up_its_room(garden, proxy, scheduler):
    proxy.answer("PUT", "/shoots/s$", 403, times=None)
    await garden.create(seed("a", capacity=1), shoot(), shoot("t"))
    async with scheduler():
        await garden.failure("s", "{a => the binding was refused: ")
        assert await garden.seed_of("t") == "a"


async def test_a_write_that_does_not_stick_is_reported(garden, proxy, scheduler):
    proxy.ignore_updates()
    await garden.create(seed("a"), shoot())
    async with scheduler():
        await garden.failure("s", "spec.seedName was dropped")
    assert await garden.events("Normal") == []


async def test_a_dry_run_counts_its_choices_and_writes_nothing(garden, proxy):
    await garden.create(seed("a", capacity=1), shoot(), shoot("t"))
    settings = replace(controllers_alone(proxy.kubeconfig, run=["shoot"]), dry_run=True)
    async with running(settings) as manager:
        await eventually(lambda: attempts(manager) >= 2)
    assert attempts(manager, "success") == 1
    assert {each.method for each in proxy.seen()} <= {"GET", "WATCH"}


async def test_malformed_objects_affect_only_what_depends_on_them(garden, scheduler):
    await garden.create(seed("a"), seed("b", capacity=1), seed("c"))
    await garden.create(shoot("placed", seedName="b", region=5), shoot("bad", tolerations=5))
    elsewhere = region_config({"eu-west-1": "["}, "a", namespace=garden.namespace)
    await garden.create(region_config({"lost": "["}), elsewhere, shoot("lost", region="lost"))
    async with scheduler(strategy="MinimalDistance") as manager:
        await garden.failure("bad", "spec.tolerations: expected a list")
        await garden.failure("lost", "ConfigMap garden/regions: data.lost")
        await garden.client.patch(SEED, "a", {"spec": {"taints": "spoilt"}})
        await manager.informers.of(SEED).catch_up()
        await garden.create(shoot())
        assert await garden.seed_of("s") == "c"


async def test_beside_the_pod_scheduler_it_takes_only_its_own_shoots(garden, proxy):
    ours = {"schedulerName": "moorage"}
    await garden.create(
        seed("a"),
        shoot("a-default"),
        shoot("b-leaving", meta={"finalizers": ["example.com/keep"]}, **ours),
        shoot("c-self-hosted", provider={"workers": [{"controlPlane": {}}]}, **ours),
        shoot("d-unselected", meta={"labels": {"skip": "yes"}}, **ours),
        shoot("z", **ours),
    )
    await garden.client.delete(SHOOT, "b-leaving", garden.namespace)
    settings = {"shoot": {"workers": 1, "labelSelector": "!skip", "args": ours}}
    controllers = {"run": ["shoot"], "settings": settings}
    client = {"kubeconfig": str(proxy.kubeconfig)}
    async with running(configuration(client=client, controllers=controllers)):
        await garden.seed_of("z")
    written = proxy.seen("PUT") + proxy.seen("PATCH")
    assert [each.path.rpartition("/")[2] for each in written] == ["z"]


async def test_health_fails_when_the_caches_stay_empty(garden, proxy, monkeypatch):
    proxy.answer("GET", "/seeds$", 503, times=None)
    client, controllers = {"kubeconfig": str(proxy.kubeconfig)}, {"run": ["shoot"]}
    manager = app.build(
        configuration(client=client, controllers=controllers, scheduler={"enabled": False})
    )
    task = asyncio.create_task(manager.run())
    try:
        await eventually(lambda: proxy.seen("GET", "/seeds$"))
        assert [manager.health.answer(probe)[0] for probe in ("healthz", "readyz")] == [200, 500]
        monkeypatch.setattr(SyncDeadline, "seconds", 0)
        assert manager.health.answer("healthz")[0] == 500
    finally:
        await cancel(task)


@pytest.mark.parametrize(
    ("program", "path", "status", "why", "readiness"),
    [
        ("gardener-scheduler", "/shoots$", 404, "does not serve shoots.core.gardener.cloud", 500),
        ("moorage", "/shoots$", 404, "does not serve shoots.core.gardener.cloud", 200),
        ("moorage", "/seeds$", 403, "the right to list and watch seeds.core.gardener.cloud", 500),
    ],
)
async def test_without_shoots_or_seeds_it_says_so(
    garden, proxy, program, path, status, why, readiness
):
    proxy.answer("GET", path, status, times=None)
    manager = app.build(controllers_alone(proxy.kubeconfig, run=["shoot"]), program)
    task = asyncio.create_task(manager.run())

    def says_so():
        code, text = manager.health.answer("readyz", verbose=True)
        return why in text and code == readiness

    try:
        await eventually(says_so)
    finally:
        await cancel(task)
