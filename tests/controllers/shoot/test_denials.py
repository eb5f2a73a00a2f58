import json

import pytest

from moorage.api.gardener.profiles import CLOUD_PROFILE
from moorage.api.gardener.seed import SEED
from moorage.api.gardener.shoot import SHOOT
from moorage.controllers.shoot import controller
from moorage.controllers.shoot.denials import denial_of
from moorage.kube.errors import api_error
from tests.controllers.shoot.objects import choice, seed, shoot
from tests.support.managers import idle
from tests.support.waiting import eventually

FORBIDDEN = 'shoots.core.gardener.cloud "seed" is forbidden: '  # of a Shoot with that name
OVERLAP = "the ranges overlap those of the seed"
HOSTS = ("h1", "h2", "h3", "h4", "h5")


@pytest.mark.parametrize(
    ("code", "message", "meaning"),
    [
        (403, FORBIDDEN + OVERLAP, "seed"),
        (403, FORBIDDEN + "spec.networking.pods: Required value", "seed"),
        (422, "policy 'p' denied request: h1 is not audited.", "seed"),
        (500, 'could not find "h1"', "seed"),
        (403, FORBIDDEN + "spec.kubernetes.version: Unsupported value", "unknown"),
        (400, 'admission webhook "seed.example.com" denied the request: h10', "unknown"),
        (403, FORBIDDEN + 'User "seed" cannot update resource "shoots/binding"', None),
        (500, 'failed calling webhook "seed-check.example.com"', None),
        *((code, OVERLAP, None) for code in (401, 404, 409, 429)),
    ],
)
def test_what_a_refusal_is_about(code, message, meaning):
    error = api_error(code, json.dumps({"message": message}).encode())
    denial = denial_of(error, "seed", "h1", now=0)
    assert (denial and ("seed" if denial.is_about_seed else "unknown")) == meaning


def test_a_denied_seed_gives_way_even_to_a_farther_one():
    seeds = seed("near"), seed("far", "asia")
    assert choice(shoot(), *seeds, denied={"near": "no"}, strategy="MinimalDistance") == "far"
    assert choice(shoot(), *seeds, denied={"near": "no"}).endswith("cannot take it: {near => no}")


@pytest.mark.parametrize("status", [403, 500])
async def test_it_moves_on_to_the_next_seed_and_says_why(garden, proxy, scheduler, status):
    proxy.deny(lambda _, host: host != "h4" and f"{host} is closed", status)
    await garden.create(*map(seed, HOSTS), shoot())
    async with scheduler():
        assert await garden.seed_of("s") == "h4"
    assert list(dict.fromkeys(proxy.offers())) == ["h1", "h2", "h3", "h4"]
    assert await garden.notes("Warning") == [
        f'Failed to schedule Shoot: seed "{host}" is passed over: '
        f"the binding was refused: {host} is closed"
        for host in HOSTS[:3]
    ]
    assert not await garden.status(SHOOT, "s")


async def test_once_all_have_refused_a_retry_asks_one_more(garden, proxy, scheduler, monkeypatch):
    proxy.deny(lambda *_: OVERLAP)
    await garden.create(*map(seed, HOSTS), shoot())
    async with scheduler() as manager:
        await garden.failure("s", f"h5 => the binding was refused: {OVERLAP}}}")
        await idle(manager)
        assert proxy.offers() == [*HOSTS]

        # An attempt starts over if the watch shows the Shoot's last report in the middle of it.
        await manager.informers.catch_up()
        await garden.client.create(SEED, seed("unready"))
        await manager.informers.catch_up()
        await idle(manager)
        assert proxy.offers()[5:] == ["h1"]
        await manager.informers.catch_up()
        monkeypatch.setattr(controller, "STALE_SECONDS", 0)
        await garden.client.delete(SEED, "unready")
        await manager.informers.catch_up()
        await idle(manager)
        assert proxy.offers()[6:] == [*HOSTS[1:], "h1"]


async def test_a_refusal_of_the_shoot_ends_the_attempt(garden, proxy, scheduler):
    proxy.deny(lambda *_: "the version has expired")
    await garden.create(*map(seed, HOSTS), shoot())
    async with scheduler() as manager:
        await garden.failure("s", "{h1 => the binding was refused: the version has expired}")
        await idle(manager)
    assert proxy.offers() == ["h1"]


async def test_a_refusal_that_passes_leaves_the_shoot_its_best_seed(garden, proxy, scheduler):
    proxy.deny(lambda *_: "not yet ready").times = 5
    await garden.create(seed("near"), *(seed(host, "asia") for host in HOSTS), shoot())
    async with scheduler(strategy="MinimalDistance", initialBackoff="20ms"):
        assert await garden.seed_of("s") == "near"
    assert {"h1", "h2"} <= set(proxy.offers())


async def test_it_gets_past_refusals_that_give_no_cause(garden, proxy, scheduler, monkeypatch):
    monkeypatch.setattr(controller, "_NEXT_SEED_SECONDS", 0.02)
    proxy.deny(lambda _, host: host != "h5" and "denied")
    await garden.create(*map(seed, HOSTS), shoot())
    async with scheduler():
        assert await garden.seed_of("s") == "h5"


@pytest.mark.parametrize("change", ["seed", "shoot", "profile", "room"])
async def test_a_seed_is_asked_again_after_a_change(garden, proxy, scheduler, change):
    closed, client = set(HOSTS[:3]), garden.client
    proxy.deny(lambda _, host: host in closed and OVERLAP)
    await garden.create(*map(seed, HOSTS[:3]), shoot("other", seedName="h3"), shoot())
    async with scheduler() as manager:
        await garden.failure("s", "0/3 seeds can take it")
        await manager.informers.catch_up()
        closed.remove("h3")
        labels = {"metadata": {"labels": {"a": "b"}}}
        if change == "seed":
            await client.patch(SEED, "h3", labels)
        elif change == "shoot":
            await client.patch(SHOOT, "s", labels, garden.namespace)
        elif change == "profile":
            await client.patch(CLOUD_PROFILE, "standard", {"spec": {"seedSelector": {}}})
        else:
            await client.delete(SHOOT, "other", garden.namespace)
        assert await garden.seed_of("s") == "h3"


async def test_shoots_that_a_seed_refuses_do_not_wake_each_other(garden, proxy, scheduler):
    """Under rules that write no status, since a Shoot that changes during an offer is retried."""
    proxy.deny(lambda *_: OVERLAP)
    await garden.create(seed("h1", capacity=1), *(shoot(name) for name in "stu"))

    async def all_were_refused():
        told = [event for event in await garden.events() if OVERLAP in event["message"]]
        return {event["involvedObject"]["name"] for event in told} == set("stu")

    async with scheduler(rules="v1.24") as manager:
        await eventually(all_were_refused)
        await idle(manager)
    assert len(proxy.offers()) == 3
